import { systemClock } from "../base/clock.ts";
import { CONTROL_SOCKET, STATE_DIR } from "../base/paths.ts";
import { ConfigError } from "../config/errors.ts";
import type { NodeSummary } from "../fleet/last-shutdown.ts";
import { viewOfSummary } from "../fleet/summary-view.ts";
import { askWhatIsUnderWay } from "../host/control.ts";
import type { KubeconfigChoice } from "../kube/kubectl-config.ts";
import type { Report } from "../model/report.ts";
import { reportId } from "../model/summary.ts";
import { renderHtml } from "../report/render/html.ts";
import { renderJson, storedForm } from "../report/render/json.ts";
import { listEntries, listTable } from "../report/render/list.ts";
import { renderMarkdown } from "../report/render/markdown.ts";
import { pipeTable } from "../report/render/markdown-syntax.ts";
import { renderText } from "../report/render/text.ts";
import { layOutTable } from "../report/render/text-table.ts";
import type { Shown } from "../report/render/view.ts";
import { FileStore, type KeptReports } from "../state/store.ts";
import { printable } from "../text/printable.ts";
import { printData, type ReportFormat } from "./options.ts";
import { isRoot, requireRoot } from "./root.ts";
import { readSaved } from "./saved-report.ts";
import { exitWith, printLines, terminalStyle } from "./terminal.ts";

const ID = /\d{8}T\d{9}Z/;
const NONE_YET = "this node has no report yet; each shutdown and each drill leaves one";

const RENDERERS = {
  text: (shown: Shown): string[] => renderText(shown, terminalStyle()),
  html: renderHtml,
  markdown: renderMarkdown,
};

interface ReportOptions extends KubeconfigChoice {
  readonly output: ReportFormat;
  readonly list?: boolean;
  readonly nodeName?: string;
}

interface Shelf extends KeptReports {
  /** The start of the shutdown or drill whose report is not final yet. */
  readonly underWaySince: string | undefined;
}

export async function report(subject: string | undefined, options: ReportOptions): Promise<void> {
  const { output, list, nodeName } = options;
  if (list) {
    if (subject !== undefined) throw new ConfigError("--list takes no id or file; leave out one of the two");
    if (output === "html") throw new ConfigError("--list has no html form; write text, json, yaml or markdown");
    return printList(await readOwnShelf(nodeName), output);
  }
  if (subject !== undefined) {
    const isId = ID.exec(subject)?.[0] === subject;
    return print(isId ? chooseReport(await readOwnShelf(nodeName), subject) : await readSaved(subject), output);
  }
  if (!nodeName) return print(chooseReport(await readOwnShelf(nodeName), undefined), output);
  const shelf = isRoot() ? await readShelf() : undefined;
  if (shelf && isShelfOf(nodeName, shelf)) return print(chooseReport(shelf, undefined), output);
  print(await askCluster(nodeName, options, shelf), output);
  // The connection to the API would keep the process alive.
  await exitWith(0);
}

/** A file that is damaged, or a first report that is not saved yet, names no node, and is taken to be this one's. */
export function isShelfOf(name: string, { reports, damaged, underWaySince }: Shelf): boolean {
  if (reports.length === 0) return damaged.length > 0 || underWaySince !== undefined;
  return reports.some(({ node }) => node === name);
}

/** `shelf` is undefined if this user may not look. */
async function askCluster(node: string, choice: KubeconfigChoice, shelf: Shelf | undefined): Promise<NodeSummary> {
  const { connect } = await import("../fleet/connect.ts");
  const { findSummary } = await import("../fleet/find-summary.ts");
  const connection = await connect(choice, process.env, systemClock).catch((error: unknown) => {
    if (!(error instanceof ConfigError) || choice.kubeconfig || choice.context) throw error;
    const [name, why] = [printable(node), `the cluster cannot be asked: ${error.message}`];
    if (!shelf) throw new ConfigError(`report needs root on ${name} itself, and ${why}`);
    const other = shelf.reports[0]?.node;
    if (other === undefined) throw new Error(`this machine has no report yet, and ${why}`);
    throw new ConfigError(`this machine's reports are of ${printable(other)}, not of ${name}, and ${why}`);
  });
  return { isSummary: true, node, ...(await findSummary(connection, node)) };
}

function print(shown: Report | NodeSummary, output: ReportFormat): void {
  const isSummary = "isSummary" in shown;
  if (output === "json" && !isSummary) return printLines(renderJson(shown));
  if (output === "json" || output === "yaml") return printData(output, isSummary ? shown : storedForm(shown));
  printLines(RENDERERS[output](isSummary ? viewOfSummary(shown.node, shown) : shown));
}

/** Without an id, the last one. An older report never stands in for one that is damaged or not final. */
export function chooseReport({ reports, damaged, lastId, underWaySince }: Shelf, id: string | undefined): Report {
  const underWayId = underWaySince && reportId({ startedAt: underWaySince });
  if (underWayId && (id === undefined || id === underWayId)) {
    throw new Error(`the shutdown or drill ${underWayId} is still under way; ask again when it has ended`);
  }
  const damagedId = ({ message }: Error): string => ID.exec(message)?.[0] ?? "";
  const wanted = id ?? lastId;
  if (wanted === undefined) throw new Error(NONE_YET);
  const found = reports.find((report) => reportId(report) === wanted);
  if (found) return found;
  const fault = damaged.find((error) => damagedId(error) === wanted);
  if (fault) throw new Error(`${printable(fault.message)}; report --list shows the others`);
  throw new ConfigError(`no report ${wanted} is kept; report --list shows those that are`);
}

/** For what the cluster cannot answer. */
async function readOwnShelf(nodeName: string | undefined): Promise<Shelf> {
  const elsewhere = "report --node-name NAME, with no id or --list, shows a summary of a node's last shutdown";
  requireRoot("report", `run it with sudo on the node. From elsewhere, ${elsewhere}`);
  const shelf = await readShelf();
  if (nodeName && nodeName !== process.env["KSA_NODE_NAME"] && !isShelfOf(nodeName, shelf))
    printLines(
      [`Only this machine's reports are read, and none is of ${printable(nodeName)}; ${elsewhere}.`],
      process.stderr,
    );
  return shelf;
}

async function readShelf(): Promise<Shelf> {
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
