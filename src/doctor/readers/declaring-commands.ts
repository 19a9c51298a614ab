/** What a command for the shell tells the agent, read by the very code that will read it in a power cut. */
import { basename } from "node:path";
import { DECLARATION_FILE } from "../../base/paths.ts";
import { readPoweroffFlags } from "../../config/flags.ts";
import type { Declaration } from "../../model/report.ts";
import { parseDeclaration } from "../../state/declaration.ts";

/** Stands for a $. Only the shell knows what a word with it comes to. */
export const EXPANSION = "\ufffd";

export interface Declaring {
  /** Without its reason. */
  readonly declared?: Declaration;
  /** Completes "it runs this, but ...". In this file's own words: the command may hold a password. */
  readonly fault?: string;
  /** How the agent's program is named, if this runs it. Not for a finding. */
  readonly program?: string;
  readonly reboots?: boolean;
}

const isUnknowable = (words: readonly string[]): boolean => words.some((word) => word.includes(EXPANSION));

/** Undefined unless this is meant to be the agent's poweroff. */
export function ofAgent(program: string, args: readonly string[]): Declaring | undefined {
  if (basename(program) !== "kubelet-shutdown-agent") return undefined;
  const flags = readPoweroffFlags(args);
  if (!flags) {
    const isMeant = args.length === 0 || args.some((word) => /^(pow|shut|halt|reboot)/.test(word));
    if (!isMeant || isUnknowable(args)) return undefined;
    return { program, fault: "its arguments are missing or wrong, so it would exit 2 and do nothing" };
  }
  const declared = { cluster: flags.cluster === true, withinMs: flags.within };
  if (flags.dryRun) return { program, declared, fault: "with --dry-run, so it would do nothing" };
  return { program, declared, reboots: flags.reboot === true };
}

/** Undefined unless this is an echo or printf that is meant to write the declaration. `words` has > for each redirection. */
export function ofWrite(words: readonly string[]): Declaring | undefined {
  const at = words.findIndex(
    (word, index) => words[index - 1] === ">" && /poweroff\.ya?ml$|shutdown-agent\//.test(word),
  );
  const [program = "", ...args] = words.slice(0, words.indexOf(">"));
  if (at < 0 || !/^(echo|printf)$/.test(basename(program)) || isUnknowable(words)) return undefined;
  if (words[at]?.replace(/^\/var/, "") !== DECLARATION_FILE)
    return { fault: `the agent reads only ${DECLARATION_FILE}, and that is not the file that it writes first` };

  const text = textOf(basename(program), args).replaceAll("\\n", "\n");
  const { declared, faults } = parseDeclaration(Buffer.from(text), DECLARATION_FILE);
  const understood = declared && { declared: { cluster: declared.cluster, withinMs: declared.withinMs } };
  if (faults.length === 0) return understood;
  return {
    fault: "the declaration that it writes first is wrong. NUT drops a single backslash, so keep it on one line",
  };
}

function textOf(program: string, args: readonly string[]): string {
  if (program === "echo") return args.filter((word) => !/^-[neE]+$/.test(word)).join(" ");
  const [format = "", ...values] = args;
  let text = "";
  // printf uses its format again for as long as values are left.
  do text += format.replace(/%s/g, () => values.shift() ?? "");
  while (values.length > 0 && format.includes("%s"));
  return text;
}
