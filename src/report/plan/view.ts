/** A plan as plain data: what `plan -o json` prints, and all that the rendering needs. */
import { type Hint, hintsFor } from "../../plan/hints.ts";
import { type Plan, type PlannedPod, type Stage, whyLeftPending } from "../../plan/plan.ts";
import { isDeletedByOthers, type Pod, podName } from "../../plan/pod.ts";
import type { Tier } from "../../plan/policy.ts";
import { type Advice, adviceFor } from "./advice.ts";
import { type HookView, viewOfHooks } from "./hooks.ts";

export interface PodView {
  readonly namespace: string;
  readonly name: string;
  /** Null if the pod's own grace is not known. */
  readonly wantedGraceMs: number | null;
  /** What it gets even if every earlier pod uses all of its own. */
  readonly graceMs: number;
  /** What it gets if every earlier pod stops at once. */
  readonly bestGraceMs: number;
  readonly cut: boolean;
  readonly withdrawal: PlannedPod["withdrawal"];
  readonly reason: string;
  /** Why it restarts in place. Null if it does not. */
  readonly restartInPlace: string | null;
  /** The emptyDir volumes whose files end with it. */
  readonly losesEmptyDirs: readonly string[];
}

export interface StageView {
  readonly tier: Tier;
  readonly priority: number | null;
  /** Null for a priority group, and for the main part of a tier. */
  readonly part: string | null;
  readonly periodMs: number;
  readonly latestStartMs: number;
  readonly latestEndMs: number;
  readonly pods: readonly PodView[];
}

/** A pod that has nothing to stop. */
export interface IdlePodView {
  readonly namespace: string;
  readonly name: string;
  readonly action: "reject" | "leave" | "delete";
  readonly reason: string;
}

export interface PlanView {
  readonly budgetMs: number;
  /** Null if no limit was assumed. */
  readonly limitMs: number | null;
  /** The time that is declared, as with `poweroff --within`. Null if none is. */
  readonly withinMs: number | null;
  readonly windowMs: number;
  /** In a cluster shutdown, the longest wait for the other nodes to begin. Else 0. */
  readonly joinMs: number;
  readonly reserveMs: number;
  readonly scale: number;
  /** The whole shutdown, reserve included, if every pod uses all its grace and the volumes all their time. */
  readonly worstCaseMs: number;
  readonly cutPods: number;
  readonly podsWithVolumes: number;
  readonly stages: readonly StageView[];
  readonly hooks: readonly HookView[];
  readonly idlePods: readonly IdlePodView[];
  readonly hints: readonly Hint[];
  readonly advice: readonly Advice[];
}

/** The plan was made for the lower of the two times. Pods are sorted by name, so the order of the input does not show. */
export function viewOfPlan(plan: Plan, limitMs: number | undefined, withinMs?: number): PlanView {
  const { budgetMs, windowMs, joinMs, reserveMs, scale } = plan;
  const stages = plan.stages.map(viewOfStage);
  const podsWithVolumes = plan.stages.flatMap(({ pods }) => pods).filter(({ pod }) => pod.externalStorage).length;
  const workEndsMs = stages.flatMap(({ tier, latestStartMs, latestEndMs, pods }) =>
    tier === "volumes" && podsWithVolumes > 0 ? [latestEndMs] : pods.map(({ graceMs }) => latestStartMs + graceMs),
  );
  const hookEndsMs = plan.hooks.map(({ latestStartMs, allowedMs }) => latestStartMs + allowedMs);
  return {
    budgetMs,
    limitMs: limitMs !== undefined && Number.isFinite(limitMs) ? limitMs : null,
    withinMs: withinMs ?? null,
    windowMs,
    joinMs,
    reserveMs,
    scale,
    worstCaseMs: [...workEndsMs, ...hookEndsMs].reduce((latest, endMs) => Math.max(latest, endMs), joinMs) + reserveMs,
    cutPods: stages.flatMap(({ pods }) => pods).filter(({ cut }) => cut).length,
    podsWithVolumes,
    stages,
    hooks: viewOfHooks(plan),
    idlePods: [...plan.unstarted.toSorted(byName), ...plan.finished.toSorted(byName)].map((pod) => ({
      namespace: pod.namespace,
      name: pod.name,
      ...fateOf(pod, plan),
    })),
    hints: hintsFor(plan),
    advice: adviceFor(plan),
  };
}

function viewOfStage({ tier, priority, part, periodMs, latestStartMs, latestEndMs, pods }: Stage): StageView {
  const viewOfPod = ({ pod, graceMs, withdrawal, reason, inPlace }: PlannedPod): PodView => ({
    namespace: pod.namespace,
    name: pod.name,
    wantedGraceMs: pod.graceMs ?? null,
    graceMs,
    bestGraceMs: Math.min(pod.graceMs ?? Infinity, latestEndMs),
    cut: graceMs < (pod.graceMs ?? 0),
    withdrawal,
    reason,
    restartInPlace: inPlace ?? null,
    losesEmptyDirs: inPlace === undefined && pod.source === "api" ? (pod.emptyDirs ?? []) : [],
  });
  const sorted = pods.toSorted((a, b) => byName(a.pod, b.pod));
  const times = { periodMs, latestStartMs, latestEndMs };
  return { tier, priority: priority ?? null, part: part ?? null, ...times, pods: sorted.map(viewOfPod) };
}

function byName(a: Pod, b: Pod): number {
  return Number(podName(a) > podName(b)) - Number(podName(a) < podName(b));
}

function fateOf(pod: Pod, plan: Plan): Pick<IdlePodView, "action" | "reason"> {
  if (pod.terminal) {
    return isDeletedByOthers(pod)
      ? { action: "delete", reason: "has finished, and its delete has begun" }
      : { action: "leave", reason: "has finished" };
  }
  const reason = whyLeftPending(pod, plan);
  return reason === undefined ? { action: "reject", reason: "has no container yet" } : { action: "leave", reason };
}
