/** A report in words. The formats differ only in how they lay these out and escape them. */
import { whyDegraded } from "../../model/concerns.ts";
import type { ApiLoss, Declaration, DrillReport, Outcome, Report, Trigger } from "../../model/report.ts";
import { countPods, type PodCounts, reportId } from "../../model/summary.ts";
import { groupBy } from "../../plan/group.ts";
import { podName } from "../../plan/pod.ts";
import { counted, seconds, someOf, utcTime } from "../../text/words.ts";
import { type ConcernView, concernViews } from "./concerns.ts";
import { endTimeMs, wasWitnessed } from "./extent.ts";
import { type HookView, hookViews } from "./hooks.ts";
import { foreign, NOTHING, OUTCOME_TONES, type Phrase, type Table, type Verdict } from "./parts.ts";
import { acknowledgement, duration, podTable } from "./pods.ts";
import { type Timeline, timelineOf } from "./timeline.ts";
import { describeWait } from "./waits.ts";

export interface Fact {
  readonly label: string;
  readonly value: Phrase;
}

export interface ReportView {
  readonly kind: "Shutdown" | "Drill";
  /** May hold anything. */
  readonly node: string;
  readonly outcome: Phrase;
  /** Why it is degraded, in brackets after a space; or empty. */
  readonly why: string;
  readonly summary: string;
  readonly facts: readonly Fact[];
  readonly concerns: readonly ConcernView[];
  readonly timeline: Timeline;
  readonly pods: Table;
  readonly volumes: Table;
  readonly hooks: readonly HookView[];
}

const TRIGGER_WORDS: Readonly<Record<Trigger, string>> = {
  logind: "logind announced a shutdown",
  "already-preparing": "logind was already shutting down when the agent started",
  "bypassed-logind": "systemd stopped the system without logind",
  drill: "a drill; the host stayed up",
  none: "none was seen",
};

const OUTCOME_WORDS: Readonly<Partial<Record<Outcome, string>>> = {
  interrupted: "It did not finish; this is what was last saved.",
  cancelled: "It was cancelled before it finished.",
};

const API_LOSS_WORDS: Readonly<Record<ApiLoss, string>> = {
  "lone-server": "the only API server stopped with this node's kubelet, as expected, so the pods have no marks",
  "all-servers":
    "each API server stopped with its node's kubelet, as expected in a cluster shutdown, so pods may lack their marks",
};

/** The declared time counts from the declaration, which is usually a moment before the shutdown. */
const USUAL_HEAD_START_MS = 5000;

export const NO_CONCERNS = "No problems were recorded.";

/** A report, or something less that has been put in its words. */
export type Shown = Report | ReportView;

export function viewOf(report: Shown): ReportView {
  if ("facts" in report) return report;
  const why = whyDegraded(report);
  return {
    kind: report.trigger === "drill" ? "Drill" : "Shutdown",
    node: report.node,
    outcome: { text: report.outcome, tone: OUTCOME_TONES[report.outcome] },
    why: why === undefined ? "" : ` (${why})`,
    summary: summaryOf(report),
    facts: factsOf(report),
    concerns: concernViews(report),
    timeline: timelineOf(report),
    pods: podTable(report),
    volumes: volumeTable(report),
    hooks: hookViews(report),
  };
}

function summaryOf(report: Report): string {
  if (report.observeOnly && wasWitnessed(report))
    return `Observed only: ${counted(report.pods.length, "pod")} planned for, none touched.`;
  const { volumes = [] } = report;
  const released = volumes.filter(({ result }) => result === "released").length;
  const ofVolumes = volumes.length > 0 && `${released} of ${counted(volumes.length, "volume")} released`;
  return describeStops(report, countPods(report), ofVolumes);
}

export function describeStops(
  { outcome, durationMs }: Pick<Report, "outcome" | "durationMs">,
  { stopped, killed, rejected }: PodCounts,
  lastClause: string | false = false,
): string {
  if (outcome === "unclean")
    return "The host went down without a shutdown that the agent saw, so no pod was stopped in order.";
  const clauses = [
    `${counted(stopped, "pod")} stopped in ${seconds(durationMs)}`,
    killed > 0 && `${killed} of them by SIGKILL`,
    rejected > 0 && `${rejected} rejected`,
    lastClause,
  ];
  return [OUTCOME_WORDS[outcome], `${clauses.filter(Boolean).join(", ")}.`].filter(Boolean).join(" ");
}

function factsOf(report: Report): Fact[] {
  const { drill, declared, apiLoss, waits = [] } = report;
  return [
    fact("Trigger", TRIGGER_WORDS[report.trigger]),
    ...(drill ? drillFacts(drill) : []),
    ...(declared ? declaredFacts(declared) : []),
    ...timeFacts(report),
    ...(apiLoss ? [fact("API", API_LOSS_WORDS[apiLoss])] : []),
    ...waits.map((wait) => ({ label: "Waited", value: describeWait(wait) })),
    ...inPlaceFacts(report),
    { label: "Version", value: foreign(report.agentVersion) },
    { label: "Boot", value: foreign(report.bootId) },
    fact("Report", reportId(report)),
  ];
}

function timeFacts(report: Report): Fact[] {
  const { durationMs, budgetMs, windowMs } = report;
  const startMs = Date.parse(report.startedAt);
  if (!wasWitnessed(report)) return [fact("Noticed", `${utcTime(startMs)}, at the next boot`)];
  const endMs = endTimeMs(report);
  const allowed = `${seconds(budgetMs)}, of which ${whoCutTheBudget(report)} allowed only ${seconds(windowMs)}`;
  return [
    fact("Started", utcTime(startMs)),
    endMs === undefined
      ? fact("Ended", `unknown; last saved after ${seconds(durationMs)}`, "bad")
      : fact("Ended", `${utcTime(endMs)}, after ${seconds(durationMs)}`),
    windowMs < budgetMs ? fact("Budget", allowed, "warn") : fact("Budget", seconds(budgetMs)),
  ];
}

/** A report has only the lower of the two. */
function whoCutTheBudget({ declared, windowMs }: Report): string {
  if (declared?.withinMs === undefined) return "logind";
  return declared.withinMs - windowMs <= USUAL_HEAD_START_MS ? "poweroff --within" : "logind or poweroff --within";
}

function declaredFacts({ cluster, withinMs, reason }: Declaration): Fact[] {
  const scope = cluster ? "a shutdown of the whole cluster" : "a shutdown of this node";
  return [
    fact("Requested", withinMs === undefined ? scope : `${scope}, within ${seconds(withinMs)}`),
    ...(reason ? [{ label: "Reason", value: foreign(reason) }] : []),
  ];
}

/** One for each reason. */
function inPlaceFacts({ pods }: Report): Fact[] {
  const staying = pods.filter(({ result, restartInPlace }) => result !== "rejected" && restartInPlace !== undefined);
  return [...groupBy(staying, ({ restartInPlace }) => restartInPlace)].map(([reason, alike]) => {
    const verb = alike.length > 1 ? "each restarts" : "restarts";
    return { label: "In place", value: foreign(`${alike.map(podName).join(", ")}: ${verb} here, as it ${reason}`) };
  });
}

function drillFacts({ through, selector, noApi, holdMs, reason, ignoredGuards, returnMs }: DrillReport): Fact[] {
  return [
    reason ? { label: "Reason", value: foreign(reason) } : [],
    fact("Through", `the ${through} tier`),
    selector ? { label: "Selector", value: foreign(selector) } : [],
    noApi ? fact("API", "left out, to rehearse a dead control plane") : [],
    ignoredGuards.length > 0 ? fact("Ignored", ignoredGuards.join(", "), "warn") : [],
    holdMs > 0 ? fact("Hold", seconds(holdMs)) : [],
    returnMs === undefined
      ? fact("Return", "not confirmed; run restore if the node is still cordoned", "warn")
      : fact("Return", `back in service after ${seconds(returnMs)}`),
  ].flat();
}

function fact(label: string, text: string, tone?: Verdict): Fact {
  return { label, value: { text, tone } };
}

function volumeTable(report: Report): Table {
  const { volumes = [] } = report;
  const explains = volumes.some(({ reason }) => reason !== undefined);
  const showsDetach = volumes.some(({ detachedMs }) => detachedMs !== undefined);
  return {
    columns: [
      { title: "Volume" },
      { title: "Result" },
      { title: "At", alignRight: true },
      { title: "API ack" },
      ...(showsDetach ? [{ title: "Detached", alignRight: true }] : []),
      { title: "Pods" },
      ...(explains ? [{ title: "Kept because" }] : []),
    ],
    rows: volumes.map(({ name, result, endMs, api, detachedMs, pods, reason }) => {
      const tone = result === "kept" ? "warn" : undefined;
      const cells: Phrase[] = [
        foreign(name),
        { text: result, tone },
        duration(endMs),
        acknowledgement(report, api),
        ...(showsDetach ? [duration(detachedMs)] : []),
        pods.length > 0 ? foreign(someOf(pods)) : NOTHING,
        ...(explains ? [reason === undefined ? NOTHING : foreign(reason)] : []),
      ];
      return { cells, tone };
    }),
  };
}
