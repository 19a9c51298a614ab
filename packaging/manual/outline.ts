/** What the man page and the completions are made from: the program's own commands, as plain data. */
import type { Argument, Command, Option } from "commander";
import { formatsOf } from "../../src/config/flags.ts";
import { GUARD_IDS } from "../../src/plan/drill.ts";

/** What a flag or a command takes. */
export interface Value {
  readonly name: string;
  readonly choices: readonly string[];
  readonly isFile: boolean;
  readonly isVariadic: boolean;
}

export interface Flag {
  /** The short one first. */
  readonly names: readonly string[];
  readonly description: string;
  /** The description with the choices, the default and the variable, as in --help. */
  readonly details: string;
  readonly value: Value | undefined;
  readonly variable: string | undefined;
  readonly isInherited: boolean;
}

export interface Operand extends Value {
  readonly description: string;
  readonly isRequired: boolean;
}

export interface Outline {
  /** The words after the program's name; none for the program itself. */
  readonly path: readonly string[];
  readonly name: string;
  readonly description: string;
  readonly flags: readonly Flag[];
  readonly operands: readonly Operand[];
  /** Shell lines and their comments. */
  readonly examples: readonly string[];
  readonly commands: readonly Outline[];
}

/** Redirects the help output of `program`, which is therefore of no further use. */
export function outline(program: Command): Outline {
  return outlineCommand(program, []);
}

/** The command and all below it, parents first. */
export function flatten(command: Outline): Outline[] {
  return [command, ...command.commands.flatMap(flatten)];
}

function outlineCommand(command: Command, path: readonly string[]): Outline {
  const help = Object.assign(command.createHelp(), { showGlobalOptions: true });
  const toFlag = (option: Option, isInherited: boolean): Flag => ({
    names: [option.short, option.long].filter((name) => name !== undefined),
    description: option.description,
    details: help.optionDescription(option),
    value: flagValue(option, path),
    variable: option.envVar,
    isInherited,
  });
  const visible = help.visibleCommands(command);
  const declared = visible.filter((child) => command.commands.includes(child));
  return {
    path,
    name: command.name(),
    description: command.description(),
    flags: [
      ...help.visibleOptions(command).map((option) => toFlag(option, option.long === "--help" && path.length > 0)),
      ...help.visibleGlobalOptions(command).map((option) => toFlag(option, true)),
    ],
    operands: command.registeredArguments.map(toOperand),
    examples: examples(command),
    commands: visible.map((child) =>
      declared.includes(child) ? outlineCommand(child, [...path, child.name()]) : helpCommand(child, path, declared),
    ),
  };
}

function helpCommand(command: Command, parent: readonly string[], topics: readonly Command[]): Outline {
  const choices = topics.map((topic) => topic.name());
  return {
    path: [...parent, command.name()],
    name: command.name(),
    description: command.description(),
    flags: [],
    operands: command.registeredArguments.map((argument) => ({ ...toOperand(argument), choices })),
    examples: [],
    commands: [],
  };
}

function toOperand(argument: Argument): Operand {
  return {
    ...toValue(argument.name(), argument.argChoices ?? [], argument.variadic),
    description: argument.description,
    isRequired: argument.required,
  };
}

function flagValue(option: Option, path: readonly string[]): Value | undefined {
  const name = /[<[](.+?)(?:\.\.\.)?[>\]]/.exec(option.flags)?.[1];
  if (name === undefined) return undefined;
  return toValue(name, option.argChoices ?? unlistedChoices(option, path), option.variadic);
}

function toValue(name: string, choices: readonly string[], isVariadic: boolean): Value {
  return { name, choices, isFile: /\b(file|path)\b/.test(name), isVariadic };
}

/** For the flags that check their values themselves. Ahead of the command, any format may turn out to be right. */
function unlistedChoices({ long }: Option, [command = "report"]: readonly string[]): readonly string[] {
  if (long === "--ignore-guard") return GUARD_IDS;
  if (long === "--output") return formatsOf(command);
  return [];
}

/** Commander gives added help text to nobody but its own output. */
function examples(command: Command): string[] {
  let text = "";
  command.configureOutput({ writeOut: (part) => void (text += part) }).outputHelp();
  const lines = text.split("\nExamples:\n")[1]?.split("\n") ?? [];
  return lines.map((line) => line.trim()).filter(Boolean);
}
