/** How the host's UPS daemons are set up. Their files hold passwords, so no word of them may go into a finding. */
import { join } from "node:path";
import type { HostFiles } from "../../host/files.ts";
import { decodeText } from "../../config/text.ts";
import type { Probes } from "../probes.ts";
import { type Directive, parseUpsmonConfig } from "../readers/upsmon-config.ts";
import { readUpsmonCommand, type UpsmonCommand } from "./upsmon-command.ts";

const NUT_FOLDERS = ["/etc/nut", "/etc/ups"];
export const APCUPSD_FILE = "/etc/apcupsd/apcupsd.conf";

export interface MonitoredUps {
  /** As upsc takes it. */
  readonly name: string;
  readonly line: number;
  readonly isPrimary: boolean;
}

export interface NutSetup {
  readonly file: string;
  /** Those that power this host. */
  readonly supplies: readonly MonitoredUps[];
  /** The package's own files, which nobody has filled in. */
  readonly isUnused: boolean;
  readonly command: UpsmonCommand | undefined;
  readonly pollMs: number;
  readonly hostSyncMs: number;
  readonly finalDelayMs: number;
  /** For how long SHUTDOWNEXIT keeps upsmon logged in once it has run its command. */
  readonly staysLoggedInMs: number;
}

export async function readNutSetups({ files, shell }: Pick<Probes, "files" | "shell">): Promise<NutSetup[]> {
  const setups: NutSetup[] = [];
  for (const folder of NUT_FOLDERS) {
    const file = `${folder}/upsmon.conf`;
    const text = await files.read(file);
    if (text === undefined) continue;
    const isOff = /^\s*MODE=["']?none\b/m.test((await files.read(`${folder}/nut.conf`)) ?? "");
    const directives = parseUpsmonConfig(text);
    const command = lastOf(directives, "SHUTDOWNCMD");
    setups.push(toNutSetup(file, directives, command && (await readUpsmonCommand(command, shell)), isOff));
  }
  return setups;
}

function lastOf(directives: readonly Directive[], name: string): Directive | undefined {
  return directives.findLast(({ words }) => words[0] === name && words.length > 1);
}

function toNutSetup(
  file: string,
  directives: readonly Directive[],
  command: UpsmonCommand | undefined,
  isOff: boolean,
): NutSetup {
  const msOf = (name: string, usual: number): number => {
    // As atoi reads it.
    const value = parseInt(lastOf(directives, name)?.words[1] ?? `${usual}`, 10) || 0;
    return (value < 0 ? usual : value) * 1000;
  };
  const monitors = directives.filter(({ words }) => words[0] === "MONITOR");
  const exit = lastOf(directives, "SHUTDOWNEXIT")?.words[1] ?? "";
  return {
    file,
    supplies: monitors
      .filter(({ words }) => parseInt(words[2] ?? "", 10) > 0)
      .map(({ line, words }) => ({
        name: words[1] ?? "",
        line,
        isPrimary: /^(primary|master)$/i.test(words[5] ?? ""),
      })),
    isUnused: monitors.length === 0 && (isOff || !command),
    command,
    pollMs: msOf("POLLFREQALERT", 5),
    hostSyncMs: msOf("HOSTSYNC", 15),
    finalDelayMs: msOf("FINALDELAY", 5),
    staysLoggedInMs: /^(no|off|false|-\d+)$/i.test(exit) ? Infinity : msOf("SHUTDOWNEXIT", 0),
  };
}

export interface ApcupsdSetup {
  /** The admin's script for the event, whether or not there is one. */
  readonly scriptFile: string;
  /** All that runs at the event, as one line for the shell. */
  readonly script: string;
  /** MINUTES. Undefined if it is unset or off. */
  readonly reserveMs: number | undefined;
  /** From the event to the cut. 0 leaves the cut to the end of the halt. */
  readonly killDelayMs: number;
}

export async function readApcupsdSetup(files: HostFiles): Promise<ApcupsdSetup | undefined> {
  const text = await files.read(APCUPSD_FILE);
  if (text === undefined) return undefined;
  const lines = decodeText(Buffer.from(text));
  const valueOf = (key: string): string | undefined =>
    [...lines.matchAll(new RegExp(`^ *${key}[ \\t]+(\\S+)`, "gim"))].at(-1)?.[1];
  const numberOf = (key: string): number => Math.max(0, parseInt(valueOf(key) ?? "", 10) || 0);

  const scriptFile = join(valueOf("SCRIPTDIR") ?? "/etc/apcupsd", "doshutdown");
  const own = ((await files.read(scriptFile)) ?? "").replace(/(^|[ \t])#.*/gm, "").replaceAll("\\\n", "");
  // Unless the script exits with 99, apccontrol goes on to a shutdown of its own.
  const script = /\bexit +99\b/.test(own) ? own : `${own}\nshutdown -h now`;
  return {
    scriptFile,
    script,
    reserveMs: numberOf("MINUTES") * 60_000 || undefined,
    killDelayMs: numberOf("KILLDELAY") * 1000,
  };
}
