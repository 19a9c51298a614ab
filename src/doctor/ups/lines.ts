/** What to put into a UPS daemon's files. */
import { formatDuration } from "../../base/duration.ts";
import { DECLARATION_FILE } from "../../base/paths.ts";
import type { Declaration } from "../../model/report.ts";
import { toPaste } from "../check.ts";
import { AGENT } from "../remedies.ts";

export const RESTART_UPSMON = `Then restart upsmon, as its reload keeps the old command:\n${toPaste("systemctl restart nut-monitor")}`;

/** A host that has only the DaemonSet lacks the program. */
export function commandFor({ cluster, withinMs }: Declaration, hasProgram: boolean): string {
  const within = withinMs === undefined ? undefined : formatDuration(withinMs);
  if (hasProgram)
    return [`/usr/bin/${AGENT} poweroff`, cluster && "--cluster", within && `--within ${within}`]
      .filter(Boolean)
      .join(" ");
  const keys = [`cluster: ${cluster}`, within && `within: ${within}`].filter(Boolean).join(", ");
  return `echo '{${keys}}' > ${DECLARATION_FILE}; systemctl poweroff -i`;
}

export const upsmonLine = (command: string): string => toPaste(`SHUTDOWNCMD "${command}"`);

/** If the command fails, apccontrol goes on to its own shutdown. */
export const apcupsdScript = (command: string): string => toPaste("#!/bin/sh", `${command} && exit 99`);
