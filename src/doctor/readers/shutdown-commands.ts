/** Which of root's commands reach logind, and so wait for its locks. */
import { basename } from "node:path";
import { parse } from "shell-quote";
import { type Declaring, EXPANSION, ofAgent, ofWrite } from "./declaring-commands.ts";

/** "bypass": systemd stops its units in order, but no lock counts. "forced": not even that. */
export type Passage = "logind" | "bypass" | "forced";

export interface ShutdownCommand extends Declaring {
  /** Made of this file's own words only: the script around the command may hold a password. */
  readonly name: string;
  readonly passage: Passage;
  /** This systemd no longer has the command. */
  readonly isGone?: boolean;
  /**
   * Set if another program's block lock makes logind refuse it: how the host then goes down, by what follows `||`.
   * -i is no cure: logind leaves that to polkit, which by default refuses root too, as does a host without polkit.
   */
  readonly ifBlocked?: Passage | "refused";
}

/** The first systemd versions in which these ask logind. */
const OLD_NAMES_ASK_SINCE = 251;
const KEXEC_ASKS_SINCE = 249;
/** Before it, root overrules every block lock. From it on, only one of the mode block-weak. */
export const LOCKS_BLOCK_ROOT_SINCE = 257;
const NO_RUNLEVELS_SINCE = 258;

const ACTIONS = ["poweroff", "reboot", "halt"];
const VERBS = [...ACTIONS, "kexec", "soft-reboot"];
const TARGETS = [...VERBS, "ctrl-alt-del", "runlevel0", "runlevel6"];
/** Words after which the real command follows. */
const LEAD_IN = /^(\w+=.*|-.*|[\d.]+[smh]?|sudo|exec|env|nohup|nice|setsid|timeout|command|if|then|else|do|[{!])$/;

/** The everyday commands that bypass logind on this version. */
export function everydayBypasses(systemdVersion: number): string[] {
  return [...ACTIONS, "shutdown now", "systemctl kexec"].filter(
    (command) => shutdownCommandsIn(command, systemdVersion)[0]?.passage === "bypass",
  );
}

/** The one to tell the operator about. */
export function worstOf(commands: readonly ShutdownCommand[]): ShutdownCommand | undefined {
  return (
    commands.find(({ fault }) => fault) ??
    commands.find(({ passage }) => passage === "forced") ??
    commands.find(({ passage }) => passage === "bypass") ??
    commands[0]
  );
}

/** How the host goes down by these commands, run one after another, while another program holds a block lock. */
export function passageIfBlocked(commands: readonly ShutdownCommand[]): Passage | "refused" {
  const ways = commands.filter(({ fault }) => !fault).map(({ passage, ifBlocked }) => ifBlocked ?? passage);
  return ways.find((way) => way !== "refused") ?? "refused";
}

/**
 * The shutdown commands of a line for the shell. One after `||` is left out if it only stands in for an earlier one,
 * and one that systemd no longer has if another does the job.
 */
export function shutdownCommandsIn(script: string, systemdVersion: number): ShutdownCommand[] {
  const found: ShutdownCommand[] = [];
  let last: ShutdownCommand | undefined;
  let written: Declaring | undefined;
  for (const { words, after } of splitCommands(script)) {
    if (last?.isGone && after === "&&") continue;
    const commands = recognise(words, systemdVersion);
    if (last && !last.isGone && after === "||") {
      if (last.ifBlocked === "refused")
        found.splice(-1, 1, (last = { ...last, ifBlocked: passageIfBlocked(commands) }));
      continue;
    }
    const needsLast = after === "&&" && last?.ifBlocked === "refused" && { ifBlocked: last.ifBlocked };
    // The agent's own command replaces the file.
    found.push(...commands.map((command) => ({ ...(!command.program && written), ...command, ...needsLast })));
    last = commands.length > 0 ? found.at(-1) : undefined;
    written = ofWrite(words) ?? written;
  }
  return found.every(({ isGone }) => isGone) ? found : found.filter(({ isGone }) => !isGone);
}

/** `after` is the operator before a command. */
function splitCommands(script: string): { words: string[]; after: string }[] {
  const commands = [{ words: [] as string[], after: ";" }];
  for (const token of parse(forParser(script))) {
    const words = commands.at(-1)?.words;
    if (typeof token === "string") words?.push(token);
    else if ("comment" in token) break;
    else if (token.op === "glob") words?.push(token.pattern);
    else if (/^[<>](?!\()/.test(token.op)) words?.push(">");
    else commands.push({ words: [], after: token.op });
  }
  return commands.filter(({ words }) => words.length > 0);
}

/** Rewrites what the library would read otherwise than /bin/sh does. */
function forParser(script: string): string {
  const rewrites: [RegExp, string][] = [
    // It knows neither of these as a separator, and takes bash's &> for one operator.
    [/[`\n]/g, ";"],
    [/&>/g, "& >"],
    // It takes a descriptor's number for a word.
    [/(?<=^|[\s;&|(])\d+(?=[<>])/g, ""],
    // It takes a # within a word for a comment, and quotes a bad ${ in an error. Both may be part of a password.
    [/(?<=[^\s;&|()])#/g, "_"],
    [/\$/g, EXPANSION],
  ];
  return rewrites.reduce((text, [from, to]) => text.replace(from, to), script);
}

function recognise(words: readonly string[], version: number): ShutdownCommand[] {
  if (words.some((word, at) => word === "/proc/sysrq-trigger" && words[at - 1] === ">")) {
    return words.some((word) => /^[bo]$/.test(word))
      ? [{ name: "a write to /proc/sysrq-trigger", passage: "forced" }]
      : [];
  }
  const plain = words.filter((word, at) => word !== ">" && words[at - 1] !== ">");
  const start = plain.findIndex((word) => !LEAD_IN.test(word.replace(/^(\/usr)?\/bin\//, "")));
  const [path = "", ...args] = start < 0 ? [] : plain.slice(start);
  const program = basename(path);
  const operands = args.filter((word, at) => !word.startsWith("-") && args[at - 1] !== "-t");
  const has = (letters: string, ...long: string[]): boolean =>
    args.some((word) => new RegExp(`^-[a-zA-Z]*[${letters}]`).test(word) || long.includes(word));
  const oldName = (name: string): ShutdownCommand[] => [asking(name, version, OLD_NAMES_ASK_SINCE)];

  if (/^(ba|da)?sh$/.test(program)) return has("c") ? shutdownCommandsIn(operands[0] ?? "", version) : [];
  const agent = ofAgent(path, args);
  if (agent)
    return [
      {
        name: "the agent's poweroff",
        passage: "logind",
        ...(version >= LOCKS_BLOCK_ROOT_SINCE && { ifBlocked: "bypass" }),
        ...agent,
      },
    ];
  // A script of the admin's that merely has one of these names may do anything.
  if (!/^((\/usr)?\/s?bin\/)?[^/]+$/.test(path)) return [];
  if (ACTIONS.includes(program)) {
    if (has("w", "--wtmp-only")) return [];
    return has("f", "--force") ? [{ name: `${program} --force`, passage: "forced" }] : oldName(program);
  }
  if (program === "shutdown") {
    if (has("kc", "--show")) return [];
    // Any other time, +0 too, is handed to logind as a schedule. Its -f means nothing.
    return operands[0] === "now" ? oldName("shutdown now") : [asking("a scheduled shutdown", version)];
  }
  if (/^(tel)?init$/.test(program) && /^[06]$/.test(operands[0] ?? ""))
    return [ofRunlevel(asking(`${program} ${operands[0]}`, version, OLD_NAMES_ASK_SINCE), version)];
  return program === "systemctl" && !has("HM", "--dry-run") ? ofSystemctl(operands, has("f", "--force"), version) : [];
}

function ofSystemctl(operands: readonly string[], forced: boolean, version: number): ShutdownCommand[] {
  const target = TARGETS.find((name) => operands.includes(`${name}.target`));
  if (target && operands.some((word) => word === "start" || word === "isolate")) {
    const command = { name: `systemctl start ${target}.target`, passage: "bypass" } as const;
    return [target.startsWith("runlevel") ? ofRunlevel(command, version) : command];
  }
  const verb = VERBS.find((action) => operands.includes(action));
  if (verb === undefined) return [];
  if (forced) return [{ name: `systemctl ${verb} --force`, passage: "forced" }];
  return [asking(`systemctl ${verb}`, version, verb === "kexec" ? KEXEC_ASKS_SINCE : 0)];
}

/** A command of systemd's own that asks logind, from version `since` on. */
function asking(name: string, version: number, since = 0): ShutdownCommand {
  if (version < since) return { name, passage: "bypass" };
  return { name, passage: "logind", ...(version >= LOCKS_BLOCK_ROOT_SINCE && { ifBlocked: "refused" }) };
}

function ofRunlevel(command: ShutdownCommand, version: number): ShutdownCommand {
  if (version < NO_RUNLEVELS_SINCE) return command;
  // From version 260 a distribution may build their targets in again.
  const verb = command.name.endsWith(".target") ? "may" : "would";
  const fault = `systemd has had no runlevels since version ${NO_RUNLEVELS_SINCE}, so the host ${verb} stay up`;
  return { ...command, isGone: true, fault };
}
