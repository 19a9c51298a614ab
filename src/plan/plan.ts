import { budgetMs, reserveMs, sum } from "./budget.ts";
import { type ClusterView, decideInPlace, type InPlaceOf, NOTHING_SEEN, wishFor } from "./in-place.ts";
import { place } from "./placement.ts";
import { isDeletedByOthers, isOfDaemonSet, type Pod } from "./pod.ts";
import { LATER_TIERS, type Policy, type Site, type Tier } from "./policy.ts";

export interface PlannedPod {
  readonly pod: Pod;
  readonly reason: string;
  /** How the pod is taken out of traffic. */
  readonly withdrawal: "delete" | "unready" | "none";
  /** Why it restarts in place, if it does. */
  readonly inPlace?: string | undefined;
  /** The grace that is certain, even if every earlier pod uses all of its own. */
  readonly graceMs: number;
}

/** A tier, or one priority group of `workloads`. Times count from the end of the fence. */
export interface Stage {
  readonly tier: Tier;
  readonly priority?: number | undefined;
  /** Set for a part of the tier that stops before or after the rest of it. */
  readonly part?: string | undefined;
  readonly periodMs: number;
  readonly latestStartMs: number;
  readonly latestEndMs: number;
  readonly pods: readonly PlannedPod[];
}

export interface Plan {
  readonly stages: readonly Stage[];
  /** Bound to the node, but with no container yet. */
  readonly unstarted: readonly Pod[];
  /** Already terminal, with nothing running. */
  readonly finished: readonly Pod[];
  /** Also answers for the unstarted pods, and for those that arrive later. */
  readonly inPlaceOf: InPlaceOf;
  /** Those that a drill leaves alone. */
  readonly spared?: readonly Pod[];
  readonly budgetMs: number;
  /** The budget, or logind's limit if that is lower. */
  readonly windowMs: number;
  readonly reserveMs: number;
  /** The share of their configured time that the stages with work get: 1, or less under a low limit. */
  readonly scale: number;
}

interface Slot {
  readonly tier: Tier;
  readonly priority?: number;
  readonly periodMs: number;
  readonly pods: Omit<PlannedPod, "graceMs">[];
}

/**
 * Orders a shutdown. Pure. Every pod but the agent's own lands in exactly one of `stages`, `unstarted` and `finished`.
 * A terminal pod counts as `started` only while a container of it still runs.
 */
export function planShutdown(
  pods: readonly Pod[],
  policy: Policy,
  site: Site,
  limitMs: number,
  cluster: ClusterView = NOTHING_SEEN,
): Plan {
  const others = pods.filter((pod) => pod.uid !== site.agentPodUid);
  const toStop = others.filter((pod) => pod.started);
  const inPlaceOf = decideInPlace(others, policy, site, cluster);
  const slots = fillSlots(toStop, policy, site, inPlaceOf);
  const hasWork = (slot: Slot): boolean =>
    slot.tier === "volumes" ? toStop.some((pod) => pod.externalStorage) : slot.pods.length > 0;

  const budget = budgetMs(policy);
  const windowMs = Math.min(budget, limitMs);
  const reserve = reserveMs(policy, windowMs);
  // Under a low limit the empty stages give up their time first, and only then is the rest scaled.
  const wantedMs = slots.map((slot) => (windowMs === budget || hasWork(slot) ? slot.periodMs : 0));
  const scale = sum(wantedMs) > windowMs - reserve ? (windowMs - reserve) / sum(wantedMs) : 1;

  let latestEndMs = 0;
  let nextStartMs = 0;
  const stages = slots.map((slot, index): Stage => {
    const periodMs = Math.floor((wantedMs[index] ?? 0) * scale);
    const latestStartMs = nextStartMs;
    latestEndMs += periodMs;
    const availableMs = latestEndMs - latestStartMs;
    const planned = slot.pods.map((entry) => ({
      ...entry,
      graceMs: Math.min(entry.pod.graceMs ?? Infinity, availableMs),
    }));
    const longestMs = planned.reduce((longest, { graceMs }) => Math.max(longest, graceMs), 0);
    nextStartMs += slot.tier === "volumes" && hasWork(slot) ? availableMs : longestMs;
    return { ...slot, periodMs, latestStartMs, latestEndMs, pods: planned };
  });

  return {
    stages,
    unstarted: others.filter((pod) => !pod.started && !pod.terminal),
    finished: others.filter((pod) => !pod.started && pod.terminal),
    inPlaceOf,
    budgetMs: budget,
    windowMs,
    reserveMs: reserve,
    scale,
  };
}

function fillSlots(pods: readonly Pod[], policy: Policy, site: Site, inPlaceOf: InPlaceOf): Slot[] {
  const groups = policy.priorityGroups.map((group): Slot => ({ tier: "workloads", ...group, pods: [] }));
  const later = LATER_TIERS.map((tier): Slot => ({ tier, periodMs: policy.tierPeriodsMs[tier], pods: [] }));
  for (const pod of pods) {
    const { tier, reason } = place(pod, policy.rules, site);
    const slot =
      later.find((candidate) => candidate.tier === tier) ??
      groups.findLast((group) => (group.priority ?? 0) <= pod.priority) ??
      groups[0];
    const inPlace = inPlaceOf(pod);
    if (inPlace) {
      slot?.pods.push({ pod, reason, withdrawal: inPlace.staysReady ? "none" : "unready", inPlace: inPlace.reason });
      continue;
    }
    const deletable = tier === "workloads" && !policy.keepTerminatedPods && isStatelessReplica(pod);
    slot?.pods.push({ pod, reason: reason + unmetWish(pod, policy), withdrawal: deletable ? "delete" : "unready" });
  }
  return [...groups, ...later];
}

function unmetWish(pod: Pod, { rules }: Policy): string {
  if (pod.source !== "api" || pod.terminal || !wishFor(pod, rules)?.wanted) return "";
  return `; it cannot restart in place, as ${pod.deleting ? "it is being deleted" : "that takes restartPolicy: Always"}`;
}

/** Pods with volumes never count: a storage system may detach the live disk of a pod that is being deleted. */
function isStatelessReplica(pod: Pod): boolean {
  const stateless = !pod.externalStorage && pod.hostPaths.length === 0;
  return pod.source === "api" && pod.owner?.kind === "ReplicaSet" && stateless && !pod.keep;
}

/** The API server, or the way to it, may be among the pods of these tiers. */
export function mayCarryApi({ tier }: Stage): boolean {
  return tier === "static" || tier === "etcd";
}

export function stageName({ tier, priority, part }: Pick<Stage, "tier" | "priority" | "part">): string {
  return [tier, part ?? priority].filter((name) => name !== undefined).join("/");
}

/** The pods that get a turn, in their order. */
export function stagedPods({ stages }: Plan): Pod[] {
  return stages.flatMap(({ pods }) => pods.map(({ pod }) => pod));
}

/** Why a pod with no container is not rejected, if it is not. The kubelet then starts it at the return. */
export function whyLeftPending(pod: Pod, { inPlaceOf }: Pick<Plan, "inPlaceOf">): string | undefined {
  if (pod.source !== "api") return "is a static pod with no container yet";
  // Each failure doubles the DaemonSet controller's back-off, which would keep the pod away after the boot.
  if (isOfDaemonSet(pod) && !isDeletedByOthers(pod)) return "is a DaemonSet's pod with no container yet";
  const inPlace = inPlaceOf(pod);
  return inPlace && `has no container yet, and ${inPlace.reason}`;
}
