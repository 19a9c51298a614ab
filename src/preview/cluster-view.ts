/** The nodes' plans side by side, as plain data: what `plan --cluster -o json` prints. Times count from a common start. */
import { stepOf, STOPPING_STEPS, type StoppingStep } from "../plan/node-steps.ts";
import type { PlannedPod, Stage } from "../plan/plan.ts";
import { podName } from "../plan/pod.ts";
import { TIERS } from "../plan/policy.ts";
import { type Cut, cutsOf } from "../report/plan/cuts.ts";
import { viewOfPlan } from "../report/plan/view.ts";
import type { NodePlan } from "./cluster-plan.ts";
import type { Bounds } from "./node-plan.ts";

/** The tiers that wait for the earlier ones of other nodes. etcd does not, since the API may be gone by then. */
const WAITING_TIERS = ["storage", "network", "static"] as const;

export interface StepView {
  readonly step: StoppingStep;
  /** Those that have pods to stop in it. */
  readonly nodes: readonly string[];
  readonly pods: number;
  /** The step before it that has pods, and so has waited for all earlier ones. Null for the first. */
  readonly waitsFor: { readonly step: StoppingStep; readonly nodes: readonly string[] } | null;
  readonly latestStartMs: number;
  readonly latestEndMs: number;
}

/** Nodes whose time runs out while others may still be at an earlier tier, so that they go on without them. */
export interface Overtaking {
  readonly tier: (typeof WAITING_TIERS)[number];
  readonly nodes: readonly string[];
  readonly aheadOf: readonly string[];
}

export interface NodeSummary {
  readonly name: string;
  readonly budgetMs: number;
  /** False if the budget is that of the local configuration. */
  readonly isBudgetOwn: boolean;
  readonly windowMs: number;
  readonly joinMs: number;
  readonly scale: number;
  readonly worstCaseMs: number;
  readonly pods: number;
  /** Static pods count, as the kubelet starts them from their files. */
  readonly podsInPlace: number;
  /** These two are as namespace/name. Those that may move have a volume to detach; the others cannot restart in place. */
  readonly podsThatMayMove: readonly string[];
  readonly podsThatEnd: readonly string[];
  readonly cut: readonly Cut[];
}

export interface ClusterPlanView {
  readonly limitMs: number | null;
  readonly withinMs: number | null;
  readonly worstCaseMs: number;
  /** When the last node lets its host go, whatever hangs. */
  readonly deadlineMs: number;
  readonly cutPods: number;
  readonly steps: readonly StepView[];
  readonly overtaking: readonly Overtaking[];
  readonly nodes: readonly NodeSummary[];
}

/** A stage that has pods to stop, or volumes to release. */
interface Work {
  readonly node: string;
  readonly stage: Stage;
  readonly endMs: number;
}

export function viewOfCluster(plans: readonly NodePlan[], { limitMs, withinMs }: Bounds): ClusterPlanView {
  const nodes = plans.map(summarise);
  const work = plans.flatMap(workOf);
  return {
    limitMs: limitMs ?? null,
    withinMs: withinMs ?? null,
    worstCaseMs: latest(nodes.map(({ worstCaseMs }) => worstCaseMs)),
    deadlineMs: latest(nodes.map(({ windowMs }) => windowMs)),
    cutPods: nodes.reduce((count, { cut }) => count + cut.length, 0),
    steps: stepsOf(work),
    overtaking: WAITING_TIERS.flatMap((tier) => overtakingAt(tier, work)),
    nodes,
  };
}

function summarise({ name, plan, isBudgetOwn, mustDetach }: NodePlan): NodeSummary {
  const { budgetMs, windowMs, joinMs, scale, worstCaseMs } = viewOfPlan(plan, undefined);
  const planned = plan.stages.flatMap(({ pods }) => pods);
  const ending = planned.filter(({ pod, inPlace }) => pod.source === "api" && inPlace === undefined);
  const detaching = new Set(mustDetach);
  const names = (some: readonly PlannedPod[]): string[] => some.map(({ pod }) => podName(pod)).sort();
  return {
    ...{ name, budgetMs, isBudgetOwn, windowMs, joinMs, scale, worstCaseMs },
    pods: planned.length,
    podsInPlace: planned.length - ending.length,
    podsThatMayMove: names(ending.filter(({ pod }) => detaching.has(pod.runtimeUid))),
    podsThatEnd: names(ending.filter(({ pod }) => !detaching.has(pod.runtimeUid))),
    cut: cutsOf(plan).sort((a, b) => (a.pod < b.pod ? -1 : 1)),
  };
}

function workOf({ name: node, plan }: NodePlan): Work[] {
  const hasVolumes = plan.stages.some(({ pods }) => pods.some(({ pod }) => pod.externalStorage));
  return plan.stages.flatMap((stage) => {
    if (stage.tier === "volumes") return hasVolumes ? { node, stage, endMs: stage.latestEndMs } : [];
    const endMs = stage.latestStartMs + latest(stage.pods.map(({ graceMs }) => graceMs));
    return stage.pods.length > 0 ? { node, stage, endMs } : [];
  });
}

function stepsOf(work: readonly Work[]): StepView[] {
  const busy = STOPPING_STEPS.map((step) => {
    const own = work.filter(({ stage }) => stepOf(stage) === step);
    return { step, own, nodes: nodesOf(own) };
  }).filter(({ own }) => own.length > 0);
  return busy.map(({ step, own, nodes }, at) => {
    const before = busy[at - 1];
    const firsts = own.filter(({ node }, index) => own[index - 1]?.node !== node);
    return {
      step,
      nodes,
      pods: own.reduce((count, { stage }) => count + stage.pods.length, 0),
      waitsFor: before ? { step: before.step, nodes: before.nodes } : null,
      latestStartMs: latest(firsts.map(({ stage }) => stage.latestStartMs)),
      latestEndMs: latest(own.map(({ endMs }) => endMs)),
    };
  });
}

function overtakingAt(tier: Overtaking["tier"], work: readonly Work[]): Overtaking[] {
  const own = work.filter(({ stage }) => stage.tier === tier);
  const earlier = work.filter(({ stage }) => TIERS.indexOf(stage.tier) < TIERS.indexOf(tier));
  const lastEndMs = latest(earlier.map(({ endMs }) => endMs));
  const hasty = own.filter(({ stage }) => stage.latestStartMs < lastEndMs);
  const firstStartMs = hasty.reduce((first, { stage }) => Math.min(first, stage.latestStartMs), Infinity);
  const aheadOf = nodesOf(earlier.filter(({ endMs }) => endMs > firstStartMs));
  return hasty.length > 0 ? [{ tier, nodes: nodesOf(hasty), aheadOf }] : [];
}

function nodesOf(work: readonly Work[]): string[] {
  return [...new Set(work.map(({ node }) => node))];
}

function latest(timesMs: readonly number[]): number {
  return timesMs.reduce((most, ms) => Math.max(most, ms), 0);
}
