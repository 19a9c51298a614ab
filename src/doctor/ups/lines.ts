/** What to put into a UPS daemon's files. */
import { formatDuration } from "../../base/duration.ts";
import { DECLARATION_FILE } from "../../base/paths.ts";
import type { Declaration } from "../../model/report.ts";
import { toPaste } from "../check.ts";
import { LOCKS_BLOCK_ROOT_SINCE } from "../readers/shutdown-commands.ts";
import { AGENT } from "../remedies.ts";

export const RESTART_UPSMON = `Then restart upsmon, as its reload keeps the old command:\n${toPaste("systemctl restart nut-monitor")}`;

/** The second half is for a block lock. With another job mode, the start of any service would cancel the shutdown. */
export const SURE_POWEROFF =
  "systemctl poweroff -i || systemctl start --no-block --job-mode=replace-irreversibly poweroff.target";

/** The shortest command that goes through logind, and that no lock of another program stops. */
export function plainPoweroff(systemdVersion: number, hasProgram: boolean): string {
  if (systemdVersion < LOCKS_BLOCK_ROOT_SINCE) return "/bin/systemctl poweroff";
  return hasProgram ? commandFor({ cluster: false }, true) : SURE_POWEROFF;
}

/** A host that has only the DaemonSet lacks the program. */
export function commandFor({ cluster, withinMs }: Declaration, hasProgram: boolean): string {
  const within = withinMs === undefined ? undefined : formatDuration(withinMs);
  if (hasProgram)
    return [`/usr/bin/${AGENT} poweroff`, cluster && "--cluster", within && `--within ${within}`]
      .filter(Boolean)
      .join(" ");
  const keys = [`cluster: ${cluster}`, within && `within: ${within}`].filter(Boolean).join(", ");
  return `echo '{${keys}}' > ${DECLARATION_FILE}; ${SURE_POWEROFF}`;
}

export const upsmonLine = (command: string): string => toPaste(`SHUTDOWNCMD "${command}"`);

/** If the command fails, apccontrol goes on to its own shutdown. */
export const apcupsdScript = (command: string): string => toPaste("#!/bin/sh", `${command} && exit 99`);
