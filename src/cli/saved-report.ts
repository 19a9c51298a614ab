/** Reads what `report` has printed as JSON or YAML. */
import { createReadStream } from "node:fs";
import { fieldsOf, textOf } from "../base/untrusted.ts";
import { ConfigError } from "../config/errors.ts";
import { decodeLongText } from "../config/text.ts";
import { type NodeSummary, parseSummary } from "../fleet/last-shutdown.ts";
import { reportFile } from "../model/formats.ts";
import type { Report } from "../model/report.ts";
import { asJson } from "../report/saved-yaml.ts";
import { parseStored } from "../state/stored-file.ts";
import { printable } from "../text/printable.ts";

const MAX_FILE_MIB = 64;

const READ_ADVICE: Readonly<Record<string, string>> = {
  ENOENT: "is neither a file nor an id; report --list shows the ids",
  EISDIR: "is a folder; name a report in it",
  EACCES: "may not be read by this user; use sudo, or a copy",
};

export async function readSaved(file: string): Promise<Report | NodeSummary> {
  const name = file === "-" ? "standard input" : printable(file);
  const text = decodeLongText(await readBytes(file, name));
  try {
    const json = asJson(text);
    return savedSummary(json) ?? parseStored(json, name, reportFile);
  } catch (cause) {
    const problem = printable((cause as Error).message);
    throw new ConfigError(`${problem}; it must be one report, as report -o json or -o yaml writes it`, { cause });
  }
}

function savedSummary(text: string): NodeSummary | undefined {
  const summary = parseSummary(text);
  const node = summary && textOf(fieldsOf(JSON.parse(text))["node"]);
  return summary && node ? { isSummary: true, node, ...summary } : undefined;
}

async function readBytes(file: string, name: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let length = 0;
  try {
    for await (const chunk of (file === "-" ? process.stdin : createReadStream(file)) as AsyncIterable<Buffer>) {
      length += chunk.length;
      if (length > MAX_FILE_MIB * 2 ** 20) throw new Error(`it is larger than ${MAX_FILE_MIB} MiB, which no report is`);
      chunks.push(chunk);
    }
  } catch (cause) {
    const { code = "", message } = cause as NodeJS.ErrnoException;
    throw new ConfigError(`${name} ${READ_ADVICE[code] ?? `cannot be read: ${printable(message)}`}`, { cause });
  }
  return Buffer.concat(chunks);
}
