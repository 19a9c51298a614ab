import { quote } from "shlex";
import { flatten, type Outline, type Value } from "./outline.ts";
import { functionName } from "./shell-words.ts";

/** A completion script that needs no help from the bash-completion package. */
export function bashCompletion(program: Outline): string {
  const main = functionName(program.name);
  const commands = flatten(program);
  return `# bash completion for ${program.name}

# Sets what may follow the command $1.
${main}_command() {
  case $1 in
${commands.map(commandCase).join("\n")}
  esac
}

# Sets what the flag $2 of the command $1 takes, or with no $2 the command itself. Fails if that is nothing.
${main}_value() {
  case $1:$2 in
${commands.flatMap(valueCases).join("\n")}
    *) return 1 ;;
  esac
}

${main}() {
  local current=$2 path='' flag='' has_operand='' variadic='' commands flags choices file word
  for word in "\${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    ${main}_command "$path"
    if [[ $word == [=:] ]]; then
      # bash splits words here, so what follows is a flag's value or the rest of one.
      flag=\${flag:-=}
    elif [[ $flag && ! ($variadic && $word == -*) ]]; then
      [[ $variadic ]] || flag=''
    elif [[ $word == -?* ]]; then
      flag='' variadic=''
      ${main}_value "$path" "$word" && flag=$word
    elif [[ " $commands " == *" $word "* ]]; then
      path=\${path:+$path }$word
    else
      has_operand=1
    fi
  done

  ${main}_command "$path"
  choices='' file=''
  if [[ $flag && ! ($variadic && $current == -*) ]]; then
    ${main}_value "$path" "$flag"
  elif [[ $current == -* ]]; then
    choices=$flags
  elif [[ ! $has_operand ]]; then
    ${main}_value "$path" '' || choices=\${commands:-$flags}
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current")
  if [[ $file ]]; then compopt -o default; fi
}

complete -F ${main} ${program.name}
`;
}

function commandCase({ path, commands, flags }: Outline): string {
  const names = commands.map(({ name }) => name).join(" ");
  const flagNames = flags.flatMap((flag) => flag.names).join(" ");
  return `    ${quote(path.join(" "))}) commands=${quote(names)} flags=${quote(flagNames)} ;;`;
}

function valueCases({ path, flags, operands: [operand] }: Outline): string[] {
  const valueCase = (names: readonly string[], { choices, isFile, isVariadic }: Value): string => {
    const patterns = names.map((name) => quote(`${path.join(" ")}:${name}`)).join(" | ");
    const settings = `choices=${quote(choices.join(" "))} file=${isFile ? 1 : "''"} variadic=${isVariadic ? 1 : "''"}`;
    return `    ${patterns}) ${settings} ;;`;
  };
  return [
    ...flags.flatMap(({ names, value }) => (value ? [valueCase(names, value)] : [])),
    ...(operand ? [valueCase([""], operand)] : []),
  ];
}
