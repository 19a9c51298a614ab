import type { PodReport, Report, StageReport, WaitReport } from "../../model/report.ts";
import { wasKilled } from "../../model/summary.ts";
import { groupBy } from "../../plan/group.ts";
import type { HookMoment } from "../../plan/hooks.ts";
import { stageName } from "../../plan/plan.ts";
import { podName } from "../../plan/pod.ts";
import { seconds } from "../../text/words.ts";
import { endTimeMs } from "./extent.ts";
import { toneOfHook } from "./hooks.ts";
import type { Verdict } from "./parts.ts";
import { arrangePods, type JudgedPod, resultOf } from "./pods.ts";
import { captionOf } from "./waits.ts";

/** "open": its end was not seen. "moment": a point in time, or the range of many. */
export type Shape = "stage" | "pod" | "killed" | "open" | "moment";

export interface Lane {
  /** May hold anything. */
  readonly label: string;
  readonly nested: boolean;
  readonly shape: Shape;
  readonly startMs: number;
  readonly endMs: number;
  readonly note: string;
  readonly tone?: Verdict | undefined;
}

/** Every lane lies within 0 and `spanMs`, and none ends before it starts. */
export interface Timeline {
  readonly spanMs: number;
  readonly lanes: readonly Lane[];
}

type BegunStage = StageReport & { readonly startMs: number };

const SHORTEST_WAIT_MS = 500;
const SHORTEST_SPAN_MS = 100;
const LONGEST_SPAN_MS = 1e12;

/** The stages that began, each followed by its pods. What never began has no lane. */
export function timelineOf(report: Report): Timeline {
  const stages = report.stages.filter((stage): stage is BegunStage => stage.startMs !== undefined);
  const { shown, folded } = arrangePods(report);
  const podsByStage = groupBy(shown, ({ pod }) => stageOf(pod, stages));
  const lanesIn = (stage: BegunStage | undefined): Lane[] => [
    ...(podsByStage.get(stage) ?? []).flatMap((pod) => podLane(report, pod)),
    ...(stage === stages.find(({ tier }) => tier === "volumes") ? volumeLanes(report) : []),
  ];
  const last = stages.at(-1);
  const lanes = [
    ...stages.flatMap((stage, index) => [
      ...leadUpTo(report, stage, stages[index - 1]),
      stageLane(report, stageName(stage), stage.startMs, stage.endMs),
      ...lanesIn(stage),
    ]),
    ...closingLanes(report, last),
    ...lanesIn(undefined).map((lane) => ({ ...lane, nested: false })),
    ...foldedLane(folded),
  ];
  const latestMs = lanes.reduce((latest, { endMs }) => Math.max(latest, endMs), report.durationMs);
  const spanMs = clamp(latestMs, SHORTEST_SPAN_MS, LONGEST_SPAN_MS);
  return {
    spanMs,
    lanes: lanes.map((lane) => {
      const startMs = clamp(lane.startMs, 0, spanMs);
      return { ...lane, startMs, endMs: clamp(lane.endMs, startMs, spanMs) };
    }),
  };
}

/** Round times from 0 to the span, with at most `most` steps between them. */
export function ticksMs({ spanMs }: Timeline, most: number): number[] {
  const leastMs = Math.max(SHORTEST_SPAN_MS, spanMs / most);
  const decade = 10 ** Math.floor(Math.log10(leastMs));
  const stepMs = decade * ([1, 2, 5].find((factor) => decade * factor >= leastMs) ?? 10);
  return Array.from({ length: Math.floor(spanMs / stepMs) + 1 }, (_, index) => index * stepMs);
}

/** A report names a pod's tier but not its priority group or part, so that is told by when the pod's turn began. */
function stageOf({ tier, startMs }: PodReport, stages: readonly BegunStage[]): BegunStage | undefined {
  return stages.findLast((stage) => stage.tier === tier && startMs !== undefined && stage.startMs <= startMs);
}

/** Some tiers first wait for the earlier pods' sandboxes or for the API. That time would be a gap with no name. */
function leadUpTo(report: Report, { startMs }: BegunStage, previous: BegunStage | undefined): Lane[] {
  const waits = waitsBetween(report, previous?.startMs ?? -Infinity, startMs);
  const untilMs = waits[0]?.startMs ?? startMs;
  if (!previous) {
    const hooksEndMs = hookLanes(report, "before-workloads").at(-1)?.endMs ?? 0;
    const nextMs = waits.find((wait) => wait.startMs >= hooksEndMs)?.startMs ?? startMs;
    return [stageLane(report, "stop kubelet", hooksEndMs, nextMs), ...waits].sort(byStart);
  }
  const sinceMs = previous.endMs ?? startMs;
  return untilMs - sinceMs < SHORTEST_WAIT_MS ? waits : [stageLane(report, "wait", sinceMs, untilMs), ...waits];
}

function closingLanes(report: Report, last: BegunStage | undefined): Lane[] {
  const waits = waitsBetween(report, last?.startMs ?? -Infinity, Infinity);
  const lastHooks = hookLanes(report, "after-pods");
  if (last?.endMs === undefined || endTimeMs(report) === undefined) return [...waits, ...lastHooks].sort(byStart);
  const untilMs = lastHooks[0]?.startMs ?? Infinity;
  const [before, after] = [
    waits.filter(({ startMs }) => startMs < untilMs),
    waits.filter(({ startMs }) => startMs >= untilMs),
  ];
  const sinceMs = before.reduce((latest, { endMs }) => Math.max(latest, endMs), last.endMs);
  return [
    ...before,
    stageLane(report, "API updates", sinceMs, Math.min(untilMs, report.durationMs)),
    ...lastHooks,
    ...after,
  ];
}

/** The waits for other nodes and for hooks that ended after one stage began, and no later than the next. */
function waitsBetween(report: Report, afterMs: number, untilMs: number): Lane[] {
  const hooks = hookLanes(report, "before-workloads", "before-storage", "before-network");
  const all = [...(report.waits ?? []).map(waitLane), ...hooks].sort(byStart);
  return all.filter(({ endMs }) => afterMs < endMs && endMs <= untilMs);
}

function hookLanes(report: Report, ...moments: readonly HookMoment[]): Lane[] {
  return (report.hooks ?? []).flatMap((hook) => {
    if (hook.startMs === undefined || !moments.includes(hook.when)) return [];
    return { ...stageLane(report, `hook ${hook.name}`, hook.startMs, hook.endMs), tone: toneOfHook(hook) };
  });
}

function byStart(a: Lane, b: Lane): number {
  return a.startMs - b.startMs;
}

function waitLane(wait: WaitReport): Lane {
  return { ...captionOf(wait), nested: false, shape: "stage", startMs: wait.startMs, endMs: wait.endMs };
}

function stageLane({ durationMs }: Report, label: string, startMs: number, endMs: number | undefined): Lane {
  const note = endMs === undefined ? "no end" : seconds(Math.max(0, endMs - startMs));
  return { label, nested: false, shape: "stage", startMs, endMs: endMs ?? durationMs, note };
}

function podLane(report: Report, { pod, concern }: JudgedPod): Lane[] {
  const { startMs, endMs } = pod;
  const lane = { label: podName(pod), nested: true, tone: concern };
  if (startMs === undefined) {
    if (endMs === undefined) return [];
    return [{ ...lane, shape: "moment", startMs: endMs, endMs, note: resultOf(report, pod).text }];
  }
  if (endMs === undefined) return [{ ...lane, shape: "open", startMs, endMs: report.durationMs, note: "no end" }];
  const took = seconds(endMs - startMs);
  if (wasKilled(pod)) return [{ ...lane, shape: "killed", startMs, endMs, note: `${took} SIGKILL` }];
  return [{ ...lane, shape: "pod", startMs, endMs, note: lane.tone ? `${took} !` : took }];
}

function foldedLane(pods: readonly PodReport[]): Lane[] {
  const times = pods.flatMap(({ endMs }) => endMs ?? []).sort((a, b) => a - b);
  const [startMs, endMs] = [times[0], times.at(-1)];
  if (startMs === undefined || endMs === undefined) return [];
  return [{ label: `and ${pods.length} more`, nested: false, shape: "moment", startMs, endMs, note: "rejected" }];
}

/** From the release to the detach, if that was seen. */
function volumeLanes({ volumes = [] }: Report): Lane[] {
  return volumes.flatMap(({ name, endMs, detachedMs }): Lane[] => {
    if (endMs === undefined) return [];
    const note = detachedMs === undefined ? "released" : "detached";
    return [{ label: name, nested: true, shape: "moment", startMs: endMs, endMs: detachedMs ?? endMs, note }];
  });
}

function clamp(value: number, least: number, most: number): number {
  return Math.min(most, Math.max(least, value));
}
