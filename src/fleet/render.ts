import { quote } from "shlex";
import type { ScheduledShutdown } from "../model/status.ts";
import { printable } from "../text/printable.ts";
import type { Style, Tone } from "../text/style.ts";
import { type Cell, formatTable } from "../text/table.ts";
import { counted, someOf, utcTime, wrap } from "../text/words.ts";
import type { PastRun } from "./annotation.ts";
import type { PodRepair } from "./dead-replicas.ts";
import { type NodeView, STILL_CORDONED } from "./judge.ts";
import { DANGER } from "./out-of-service.ts";
import { type ProblemId, PROBLEMS } from "./problems.ts";
import type { Repair } from "./repair.ts";
import { type Counts, describeAbsences, describeCounts, groupedBy } from "./tally.ts";

const COLUMNS = ["NODE", "READY", "AGENT", "VERSION", "SHUTDOWN", "DRILL", "NOTES"];
const OUTCOME_TONES = new Map<string, Tone>([
  ["clean", "good"],
  ["unclean", "bad"],
]);
const REPAIR_TONES = { tainted: "good", cleared: "good", skipped: "warn", failed: "bad" } as const;
const DETAILS: Partial<Record<ProblemId, "note" | "stuckReturn" | "configFault">> = {
  "agent-unarmed": "note",
  "return-stuck": "stuckReturn",
  "config-wrong": "configFault",
};
const TERMINATING =
  "A shutdown has stopped these pods, and they stay listed until their node is back. They do no harm, " +
  "but kubectl drain waits for them. To clear them now, run this command with --repair.";
const CORDONED =
  "After a cluster shutdown a node keeps its cordon until the others are back, or for 3 minutes, so that it does not " +
  "get every pending pod. Its own pods start meanwhile.";
const NEVER_RETURNS =
  "StatefulSet pods and attached volumes stay bound to an unreachable node. If one will never return, free them with:";
const SCHEDULED = "To call one off, run on the node: sudo shutdown -c";
const NO_LEASES =
  "A node that is off may show as up, and a cluster shutdown goes unseen, until these credentials can list the Leases " +
  "in kube-node-lease";
const SHOWN_COMMANDS = 5;
const AGE_UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
] as const;

/** What `nodes -o json` prints. After a repair, `nodes` is what it has left. */
export interface FleetView {
  readonly context: string;
  readonly nodes: readonly NodeView[];
  readonly counts: Counts;
  /** What `--strict` asks. */
  readonly allInService: boolean;
  readonly repair: (Repair & { readonly pods: readonly PodRepair[] }) | null;
  /** Why the pods of nodes that are off were not looked at. */
  readonly podsUnlisted: string | null;
  /** Why it is not known whether they went down with the whole cluster. */
  readonly leasesUnlisted: string | null;
}

export function renderFleet(
  { context, nodes, repair, podsUnlisted, leasesUnlisted }: FleetView,
  nowMs: number,
  style: Style,
): string[] {
  if (nodes.length === 0) return [`There are no nodes in ${printable(context)}.`];
  const rows = nodes.map((node) => rowOf(node, nowMs));
  const unchecked = (what: string, why: string | null): string[] =>
    why ? ["", ...wrap(printable(`${what}: ${why}`), style.columns)] : [];
  return [
    ...formatTable(COLUMNS, rows, style),
    ...(Object.keys(PROBLEMS) as ProblemId[]).flatMap((id) => problemLines(id, nodes, style)),
    ...badShutdownLines(context, nodes, style),
    ...scheduleLines(nodes, style),
    ...cordonedLines(nodes, style),
    ...terminatingLines(nodes, style),
    ...outOfServiceLines(nodes, style),
    ...absenceLines(nodes, style),
    ...unchecked("Not checked for Terminating pods", podsUnlisted),
    ...unchecked(NO_LEASES, leasesUnlisted),
    ...(repair ? repairLines(repair, style) : []),
    "",
    describeCounts(context, nodes),
  ];
}

function rowOf(
  { name, ready, agent, version, lastShutdown, lastDrill, problems, note, cordon, scheduledShutdown }: NodeView,
  nowMs: number,
): Cell[] {
  const isExcused = note !== null && !problems.some((id) => id.startsWith("agent-"));
  const notes = [
    isExcused && note,
    ...problems,
    scheduledShutdown && describeDue(scheduledShutdown, nowMs),
    cordon === "other" && "cordoned by someone else",
    lastShutdown?.reason && `shutdown ${lastShutdown.outcome} (${lastShutdown.reason})`,
    lastDrill?.reason && `drill ${lastDrill.outcome} (${lastDrill.reason})`,
  ].filter(Boolean);
  return [
    name,
    { text: ready ?? "-", tone: ready === "True" || isExcused ? undefined : "bad" },
    { text: agent, tone: agent === "armed" ? "good" : isExcused ? "dim" : "warn" },
    version ?? "-",
    pastRunCell(lastShutdown, nowMs),
    pastRunCell(lastDrill, nowMs),
    { text: notes.join(", "), tone: problems.length > 0 ? "bad" : "dim" },
  ];
}

function pastRunCell(run: PastRun | null, nowMs: number): Cell {
  if (!run) return "-";
  return {
    text: `${run.outcome} ${roughly(Math.max(0, nowMs - Date.parse(run.at)))} ago`,
    tone: OUTCOME_TONES.get(run.outcome) ?? "warn",
  };
}

function problemLines(id: ProblemId, nodes: readonly NodeView[], style: Style): string[] {
  const affected = nodes.filter(({ problems }) => problems.includes(id));
  if (affected.length === 0) return [];
  const detail = DETAILS[id];
  const names = affected.map((node) => (detail ? `${node.name} (${node[detail]})` : node.name));
  return [
    "",
    `${style.paint("bad", id)}: ${counted(affected.length, "node")}`,
    ...indented([someOf(names), PROBLEMS[id]], style),
  ];
}

function indented(texts: readonly string[], style: Style): string[] {
  return texts.flatMap((text) => wrap(printable(text), style.columns - 2)).map((line) => `  ${line}`);
}

function describeDue({ type, at }: ScheduledShutdown, nowMs: number): string {
  const leftMs = Date.parse(at) - nowMs;
  return leftMs > 0 ? `${type} in ${roughly(leftMs)}` : `${type} due`;
}

function roughly(ms: number): string {
  const [unit, unitMs] = AGE_UNITS.find(([, least]) => ms >= least) ?? ["s", 1000];
  return `${Math.floor(ms / unitMs)}${unit}`;
}

function badShutdownLines(context: string, nodes: readonly NodeView[], style: Style): string[] {
  const affected = nodes.filter(({ lastShutdown }) =>
    ["degraded", "interrupted"].includes(lastShutdown?.outcome ?? ""),
  );
  const [first] = affected;
  if (!first) return [];
  const title = `${style.paint("warn", "Last shutdown degraded or interrupted")}: ${counted(affected.length, "node")}`;
  const command = ["kubelet-shutdown-agent", "report", `--context=${context}`, "--node-name", first.name].map((word) =>
    quote(printable(word)),
  );
  return [
    "",
    title,
    ...indented([someOf(affected.map(({ name }) => name)), "To see what went wrong:"], style),
    `    ${command.join(" ")}`,
  ];
}

function scheduleLines(nodes: readonly NodeView[], style: Style): string[] {
  const count = nodes.filter(({ scheduledShutdown }) => scheduledShutdown).length;
  if (count === 0) return [];
  const groups = groupedBy(
    nodes,
    ({ scheduledShutdown: due }) => due && `${due.type} at ${utcTime(Date.parse(due.at))}`,
  );
  const title = `${style.paint("warn", "Shutdown scheduled")}: ${counted(count, "node")}`;
  return ["", title, ...indented([...groups, SCHEDULED], style)];
}

function absenceLines(nodes: readonly NodeView[], style: Style): string[] {
  const count = nodes.filter(({ inService }) => !inService).length;
  if (count === 0) return [];
  const title = `${style.paint("warn", "Not in service")}: ${counted(count, "node")}`;
  return ["", title, ...indented(describeAbsences(nodes), style)];
}

function cordonedLines(nodes: readonly NodeView[], style: Style): string[] {
  const names = nodes.filter(({ note }) => note === STILL_CORDONED).map(({ name }) => name);
  if (names.length === 0) return [];
  return ["", `Back, still cordoned: ${counted(names.length, "node")}`, ...indented([someOf(names), CORDONED], style)];
}

/** Commands are not wrapped, so that they can be pasted. */
function outOfServiceLines(nodes: readonly NodeView[], style: Style): string[] {
  const all = nodes.flatMap(({ outOfService }) => outOfService ?? []);
  const [tainted, untainted] = [all.filter((one) => one.isTainted), all.filter((one) => !one.isTainted)];
  const pasted = (commands: readonly string[]): string[] => [
    ...commands.slice(0, SHOWN_COMMANDS).map((command) => `    ${command}`),
    ...(commands.length > SHOWN_COMMANDS
      ? [`    # and ${commands.length - SHOWN_COMMANDS} more; -o json has all`]
      : []),
  ];
  const offer = [
    "",
    `${style.paint("warn", "Unreachable")}: ${counted(untainted.length, "node")}`,
    ...indented([NEVER_RETURNS], style),
    ...pasted(untainted.map(({ taintCommand }) => taintCommand)),
    ...indented([DANGER], style).map((line) => style.paint("bad", line)),
    ...indented(["Should it return after all, wait until its pods have moved, then remove the taint:"], style),
    ...pasted(untainted.map(({ untaintCommand }) => untaintCommand)),
  ];
  const removal = [
    "",
    `${style.paint("warn", "Tainted out-of-service")}: ${counted(tainted.length, "node")}`,
    ...indented(
      ["Nothing removes the taint by itself. Once the node is back and its former pods have moved, run:"],
      style,
    ),
    ...pasted(tainted.map(({ untaintCommand }) => untaintCommand)),
  ];
  return [...(untainted.length > 0 ? offer : []), ...(tainted.length > 0 ? removal : [])];
}

function terminatingLines(nodes: readonly NodeView[], style: Style): string[] {
  const affected = nodes.filter(({ terminatingPods }) => terminatingPods.length > 0);
  if (affected.length === 0) return [];
  const count = affected.flatMap(({ terminatingPods }) => terminatingPods).length;
  const names = affected.map(({ name, terminatingPods }) => `${name} (${someOf(terminatingPods, 3)})`);
  const title = `${style.paint("warn", "Terminating while their node is off")}: ${counted(count, "pod")}`;
  return ["", title, ...indented([someOf(names), TERMINATING], style)];
}

function repairLines({ refused, nodes, pods }: NonNullable<FleetView["repair"]>, style: Style): string[] {
  const all = [...nodes, ...pods.map((repair) => ({ ...repair, detail: `${repair.pod}: ${repair.detail}` }))];
  if (all.length === 0) return refused === null ? ["", "No node needs a repair."] : [];
  const rows = all.map(({ node, result, detail }) => [node, { text: result, tone: REPAIR_TONES[result] }, detail]);
  return ["", ...formatTable(["NODE", "REPAIR", "DETAIL"], rows, style)];
}
