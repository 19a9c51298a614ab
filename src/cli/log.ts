import pino from "pino";
import type { Log } from "../base/log.ts";
import { yamlLine } from "../text/yaml.ts";
import type { CommonOptions } from "./options.ts";

const SYSLOG_PRIORITY: Readonly<Record<string, number>> = { error: 3, warn: 4, info: 6 };

export interface Entry {
  readonly level: string;
  readonly time: string;
  readonly msg: string;
  readonly [field: string]: unknown;
}

/**
 * A sentence, then key=value fields. The journal has its own clock, and takes the level from the prefix. Values are
 * quoted where needed, so that text from a pod cannot forge a line.
 */
export function formatEntry({ level, time, msg, ...fields }: Entry, toJournal: boolean): string {
  const pairs = Object.entries(fields).map(([key, value]) =>
    typeof value === "string" && /^[\w./:,@+-]+$/.test(value) ? `${key}=${value}` : `${key}=${JSON.stringify(value)}`,
  );
  const prefix = toJournal ? `<${SYSLOG_PRIORITY[level] ?? 6}>` : `${time} ${level.toUpperCase().padEnd(5)} `;
  return `${prefix}${[msg.replace(/\s+/g, " "), ...pairs].join(" ")}\n`;
}

export function createLog(output: CommonOptions["output"], stream: NodeJS.WriteStream): Log {
  const toJournal = process.env["JOURNAL_STREAM"] !== undefined && !stream.isTTY;
  const format = (entry: Entry): string => (output === "yaml" ? `${yamlLine(entry)}\n` : formatEntry(entry, toJournal));
  // A log that cannot be written must not end a shutdown.
  stream.on("error", () => undefined);
  return pino(
    { base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (level) => ({ level }) } },
    { write: (line) => stream.write(output === "json" ? line : format(JSON.parse(line) as Entry)) },
  );
}
