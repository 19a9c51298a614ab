/** Whether the command that a UPS daemon runs gets to the agent. No word of the command goes into the verdict. */
import { basename, dirname } from "node:path";
import type { HostFiles } from "../../host/files.ts";
import { seconds } from "../../text/words.ts";
import { fail, pass, type Verdict, warn } from "../check.ts";
import type { Evidence } from "../evidence.ts";
import { judgeBypass } from "../fallback.ts";
import { describeHolders, readBlockLocks } from "../../host/block-locks.ts";
import { passageIfBlocked, type ShutdownCommand, shutdownCommandsIn, worstOf } from "../readers/shutdown-commands.ts";
import { commandFor, plainPoweroff } from "./lines.ts";

/** systemd's PATH for a service. */
const PROGRAM_FOLDERS = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];

export interface Trigger {
  /** Completes "... runs". */
  readonly subject: string;
  readonly script: string;
  /** How to put this command in its place. */
  fixWith(command: string): string[];
}

/** Undefined if the script has no shutdown command that is known. */
export async function judgeCommand(trigger: Trigger, evidence: Evidence): Promise<Verdict | undefined> {
  const { files, pod } = evidence.probes;
  const version = await evidence.systemdVersion();
  const commands = shutdownCommandsIn(trigger.script, version);
  const command = worstOf(commands);
  if (!command) return undefined;

  const facts = `${trigger.subject} runs ${command.name}`;
  const meant = commands.find(({ declared }) => declared)?.declared;
  const declaring = (): string[] => trigger.fixWith(commandFor(meant ?? { cluster: true }, !pod));
  const fix = meant ? declaring() : trigger.fixWith(plainPoweroff(version, !pod));
  if (command.fault) return fail(`${facts}, but ${command.fault}.`, ...(command.isGone ? fix : declaring()));
  if (command.program !== undefined && !(await isInstalled(files, command.program)))
    return fail(`${facts}, but the host has no such program at that path.`, ...declaring());
  if (command.reboots)
    return warn(`${facts} with --reboot, so the host boots again on an empty battery.`, ...declaring());
  if (command.passage === "logind") {
    const route = `${facts}, which goes through logind on systemd ${version}.`;
    return (await judgeBlocking(route, commands, fix, evidence)) ?? pass(`${route} ${describeDeclared(command)}`);
  }
  if (command.passage === "forced")
    return fail(`${facts}, which takes the host down with no warning to the agent.`, ...fix);
  const { covers, outcome } = await judgeBypass(evidence);
  return (covers ? warn : fail)(`${facts}, which bypasses logind on systemd ${version}. ${outcome}`, ...fix);
}

/** Undefined if the pods stop in order even while another program holds a block lock. */
async function judgeBlocking(
  route: string,
  commands: readonly ShutdownCommand[],
  fix: readonly string[],
  evidence: Evidence,
): Promise<Verdict | undefined> {
  const passage = passageIfBlocked(commands);
  if (passage === "logind") return undefined;
  if (passage === "bypass") {
    const { covers, outcome } = await judgeBypass(evidence);
    if (covers) return undefined;
    return warn(
      `${route} But while another program holds a block lock, it bypasses logind. ${outcome}`,
      'Fix "bypass" first.',
    );
  }
  const locks = await readBlockLocks(evidence.probes.logind).catch(() => []);
  const cause =
    locks.length > 0
      ? `logind would refuse that now, because of the block lock of ${describeHolders(locks)}.`
      : "logind refuses that while another program holds a block lock, as apt does while it installs.";
  const effect =
    passage === "forced"
      ? "The command after || then takes the host down with no warning to the agent."
      : "The host then runs until the battery is empty.";
  return (locks.length > 0 ? fail : warn)(`${route} But ${cause} ${effect}`, ...fix);
}

function describeDeclared({ declared }: ShutdownCommand): string {
  const within = declared?.withinMs === undefined ? "" : ` within ${seconds(declared.withinMs)}`;
  if (declared?.cluster) return `It declares a shutdown of the whole cluster${within}.`;
  return `It shuts down this node alone${within}; if the UPS feeds every node, use poweroff --cluster.`;
}

async function isInstalled(files: HostFiles, program: string): Promise<boolean> {
  for (const folder of program.includes("/") ? [dirname(program)] : PROGRAM_FOLDERS)
    if ((await files.list(folder)).includes(basename(program))) return true;
  return false;
}
