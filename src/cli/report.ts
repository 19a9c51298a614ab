import { createReadStream } from "node:fs";
import { CONTROL_SOCKET, STATE_DIR } from "../base/paths.ts";
import { ConfigError } from "../config/errors.ts";
import { decodeText } from "../config/text.ts";
import { askWhatIsUnderWay } from "../host/control.ts";
import { reportFile } from "../model/formats.ts";
import type { Report } from "../model/report.ts";
import { reportId } from "../model/summary.ts";
import { renderHtml } from "../report/render/html.ts";
import { renderJson, storedForm } from "../report/render/json.ts";
import { listEntries, listTable } from "../report/render/list.ts";
import { renderMarkdown } from "../report/render/markdown.ts";
import { pipeTable } from "../report/render/markdown-syntax.ts";
import { renderText } from "../report/render/text.ts";
import { layOutTable } from "../report/render/text-table.ts";
import { asJson } from "../report/saved-yaml.ts";
import { FileStore, type KeptReports } from "../state/store.ts";
import { parseStored } from "../state/stored-file.ts";
import { printable } from "../text/printable.ts";
import { yamlLines } from "../text/yaml.ts";
import { printData, type ReportFormat } from "./options.ts";
import { requireRoot } from "./root.ts";
import { printLines, terminalStyle } from "./terminal.ts";

const ID = /\d{8}T\d{9}Z/;
const MAX_FILE_MIB = 64;
const NONE_YET = "this node has no report yet; each shutdown and each drill leaves one";

const RENDERERS: Readonly<Record<ReportFormat, (report: Report) => string[]>> = {
  text: (report) => renderText(report, terminalStyle()),
  json: renderJson,
  yaml: (report) => yamlLines(storedForm(report)),
  html: renderHtml,
  markdown: renderMarkdown,
};

const READ_ADVICE: Readonly<Record<string, string>> = {
  ENOENT: "is neither a file nor an id; report --list shows the ids",
  EISDIR: "is a folder; name a report in it",
  EACCES: "may not be read by this user; use sudo, or a copy",
};

interface ReportOptions {
  readonly output: ReportFormat;
  readonly list?: boolean;
}

interface Shelf extends KeptReports {
  /** The start of the shutdown or drill whose report is not final yet. */
  readonly underWaySince: string | undefined;
}

export async function report(subject: string | undefined, { output, list }: ReportOptions): Promise<void> {
  if (list) {
    if (subject !== undefined) throw new ConfigError("--list takes no id or file; leave out one of the two");
    if (output === "html") throw new ConfigError("--list has no html form; write text, json, yaml or markdown");
    return printList(await readShelf(), output);
  }
  const isKept = subject === undefined || ID.exec(subject)?.[0] === subject;
  printLines(RENDERERS[output](isKept ? chooseReport(await readShelf(), subject) : await readSaved(subject)));
}

/** Without an id, the last one. An older report never stands in for one that is damaged or not final. */
export function chooseReport({ reports, damaged, underWaySince }: Shelf, id: string | undefined): Report {
  const underWayId = underWaySince && reportId({ startedAt: underWaySince });
  if (underWayId && (id === undefined || id === underWayId)) {
    throw new Error(`the shutdown or drill ${underWayId} is still under way; ask again when it has ended`);
  }
  const damagedId = ({ message }: Error): string => ID.exec(message)?.[0] ?? "";
  const wanted = id ?? [...reports.map(reportId), ...damaged.map(damagedId)].sort().at(-1);
  if (wanted === undefined) throw new Error(NONE_YET);
  const found = reports.find((report) => reportId(report) === wanted);
  if (found) return found;
  const fault = damaged.find((error) => damagedId(error) === wanted);
  if (fault) throw new Error(`${printable(fault.message)}; report --list shows the others`);
  throw new ConfigError(`no report ${wanted} is kept; report --list shows those that are`);
}

async function readShelf(): Promise<Shelf> {
  requireRoot("report", "run it with sudo on the node, or name a file that was saved there with -o json");
  // Asked on both sides, since a drill may begin or end while the files are read.
  const before = await askWhatIsUnderWay(CONTROL_SOCKET);
  const kept = await new FileStore(STATE_DIR).readReports();
  return { ...kept, underWaySince: (await askWhatIsUnderWay(CONTROL_SOCKET)) ?? before };
}

function printList({ reports, damaged, underWaySince }: Shelf, output: Exclude<ReportFormat, "html">): void {
  const entries = listEntries(reports, underWaySince);
  const faults = damaged.map(({ message }) => printable(message));
  if (output === "json" || output === "yaml") printData(output, { reports: entries, damaged: faults });
  else if (entries.length === 0) printLines(faults.length > 0 ? [] : ["No report is kept yet."]);
  else if (output === "markdown") printLines(pipeTable(listTable(entries)));
  else printLines(layOutTable(listTable(entries), terminalStyle()));
  if (faults.length > 0) throw new Error(faults.join("; "));
}

async function readSaved(file: string): Promise<Report> {
  const name = file === "-" ? "standard input" : printable(file);
  const text = decodeText(await readBytes(file, name));
  try {
    return parseStored(asJson(text, name), name, reportFile);
  } catch (cause) {
    const problem = printable((cause as Error).message);
    throw new ConfigError(`${problem}; it must be one report, as report -o json or -o yaml writes it`, { cause });
  }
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
