import { quote } from "shlex";
import { type Flag, flatten, type Outline, type Value } from "./outline.ts";
import { functionName } from "./shell-words.ts";

/** The body of the autoloaded function `_NAME`. */
export function zshCompletion(program: Outline): string {
  const functions = flatten(program).map((command) => commandFunction(program.name, command));
  return [`#compdef ${program.name}\n`, ...functions, `${functionName(program.name)} "$@"\n`].join("\n");
}

function commandFunction(program: string, { path, flags, operands, commands }: Outline): string {
  const specs = [
    ...flags.flatMap(flagSpecs),
    ...operands.map((operand) => `${operand.isVariadic ? "*" : ""}${valueSpec(operand)}`),
    ...(commands.length > 0 ? ["(-): :->command", "(-)*:: :->rest"] : operands.length > 0 ? [] : furtherValues(flags)),
  ];
  const lines = [
    "local curcontext=$curcontext state state_descr line ret=1",
    "local -A opt_args",
    `${["_arguments -C -S", ...specs.map(quote)].join(" \\\n    ")} && ret=0`,
    ...(commands.length > 0 ? dispatch(program, commands) : []),
    "return ret",
  ];
  return `${functionName(program, ...path)}() {\n${lines.map((line) => `  ${line}\n`).join("")}}\n`;
}

function dispatch(program: string, commands: readonly Outline[]): string[] {
  return [
    "local -a subcommands=(",
    ...commands.map(({ name, description }) => `  ${quote(`${name}:${description}`)}`),
    ")",
    "case $state:$words[1] in",
    "  command:*) _describe command subcommands && ret=0 ;;",
    ...commands.map(({ name, path }) => `  rest:${name}) ${functionName(program, ...path)} && ret=0 ;;`),
    "esac",
  ];
}

function flagSpecs({ names, description, value }: Flag): string[] {
  const repetition = value?.isVariadic ? "*" : `(${names.join(" ")})`;
  const explanation = `[${description.replace(/[\\[\]]/g, "\\$&")}]`;
  return names.map((name) =>
    value
      ? `${repetition}${name}${name.startsWith("--") ? "=" : "+"}${explanation}${valueSpec(value)}`
      : `${repetition}${name}${explanation}`,
  );
}

function valueSpec({ name, choices, isFile }: Value): string {
  return `:${name}:${isFile ? "_files" : choices.length > 0 ? `(${choices.join(" ")})` : " "}`;
}

/** _arguments has no flag that takes words up to the next flag, so it sees all but the first as operands. */
function furtherValues(flags: readonly Flag[]): string[] {
  const cases = flags.flatMap(({ names, value }) =>
    value?.isVariadic ? [`(${names.join("|")}) compadd -- ${value.choices.join(" ")} ;;`] : [],
  );
  const lastFlag = "${words[1,CURRENT-1][(R)-*]}";
  return cases.length > 0 ? [`*: :{case ${lastFlag} in ${cases.join(" ")} (*) false ;; esac}`] : [];
}
