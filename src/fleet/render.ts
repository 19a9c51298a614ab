import { printable } from "../text/printable.ts";
import type { Style, Tone } from "../text/style.ts";
import { type Cell, formatTable } from "../text/table.ts";
import { counted, someOf, wrap } from "../text/words.ts";
import type { PastRun } from "./annotation.ts";
import type { PodRepair } from "./dead-replicas.ts";
import type { NodeView } from "./judge.ts";
import { type ProblemId, PROBLEMS } from "./problems.ts";
import type { Repair } from "./repair.ts";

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
  "A shutdown has stopped these replicas, and only their node's kubelet would finish their delete. They hold nothing, " +
  "but kubectl drain waits for them. --repair clears them, and so does the node's return.";
const AGE_UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
] as const;

/** What `nodes -o json` prints. After a repair, `nodes` is what it has left. */
export interface FleetView {
  readonly context: string;
  readonly nodes: readonly NodeView[];
  readonly repair: (Repair & { readonly pods: readonly PodRepair[] }) | null;
  /** Why the pods of nodes that are off were not looked at. */
  readonly podsUnlisted: string | null;
}

export function renderFleet(
  { context, nodes, repair, podsUnlisted }: FleetView,
  nowMs: number,
  style: Style,
): string[] {
  if (nodes.length === 0) return [`There are no nodes in ${printable(context)}.`];
  const rows = nodes.map((node) => rowOf(node, nowMs));
  return [
    ...formatTable(COLUMNS, rows, style),
    ...(Object.keys(PROBLEMS) as ProblemId[]).flatMap((id) => problemLines(id, nodes, style)),
    ...terminatingLines(nodes, style),
    ...(podsUnlisted
      ? ["", ...wrap(printable(`Not checked for Terminating pods: ${podsUnlisted}`), style.columns)]
      : []),
    ...(repair ? repairLines(repair, style) : []),
    "",
    ...wrap(summary(context, nodes), style.columns),
  ];
}

function rowOf(
  { name, ready, agent, version, lastShutdown, lastDrill, problems, note }: NodeView,
  nowMs: number,
): Cell[] {
  const isExcused = note !== null && !problems.some((id) => id.startsWith("agent-"));
  return [
    name,
    { text: ready ?? "-", tone: ready === "True" || isExcused ? undefined : "bad" },
    { text: agent, tone: agent === "armed" ? "good" : isExcused ? "dim" : "warn" },
    version ?? "-",
    pastRunCell(lastShutdown, nowMs),
    pastRunCell(lastDrill, nowMs),
    { text: [...(isExcused ? [note] : []), ...problems].join(", "), tone: problems.length > 0 ? "bad" : "dim" },
  ];
}

function pastRunCell(run: PastRun | null, nowMs: number): Cell {
  if (!run) return "-";
  const ageMs = Math.max(0, nowMs - Date.parse(run.at));
  const [unit, unitMs] = AGE_UNITS.find(([, ms]) => ageMs >= ms) ?? ["s", 1000];
  return {
    text: `${run.outcome} ${Math.floor(ageMs / unitMs)}${unit}`,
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

function summary(context: string, nodes: readonly NodeView[]): string {
  const states = ["armed", "stale", "absent"].map(
    (state) => `${nodes.filter(({ agent }) => agent === state).length} ${state}`,
  );
  const troubled = nodes.filter(({ problems }) => problems.length > 0).length;
  const verdict = troubled === 0 ? "No problems." : `Problems on ${counted(troubled, "node")}.`;
  return `${counted(nodes.length, "node")} in ${printable(context)}: ${states.join(", ")}. ${verdict}`;
}
