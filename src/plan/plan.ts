import { type ClusterView, decideInPlace, type InPlace, type InPlaceOf, NOTHING_SEEN, wishFor } from "./in-place.ts";
import { place, type Placement } from "./placement.ts";
import { isDeletedByOthers, isOfDaemonSet, type Pod } from "./pod.ts";
import type { Policy, Site } from "./policy.ts";
import { isLogShipper, type PlacedPod, schedule, type Schedule, type Stage } from "./schedule.ts";

export type { PlannedPod, Stage } from "./schedule.ts";

export interface Plan extends Schedule {
  /** Bound to the node, but with no container yet. */
  readonly unstarted: readonly Pod[];
  /** Already terminal, with nothing running. */
  readonly finished: readonly Pod[];
  /** Also answers for the unstarted pods, and for those that arrive later. */
  readonly inPlaceOf: InPlaceOf;
  /** Those that a drill leaves alone. */
  readonly spared?: readonly Pod[];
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
  const inPlaceOf = decideInPlace(others, policy, site, cluster);
  const placed = others
    .filter((pod) => pod.started)
    .map((pod) => withWayOut(pod, place(pod, policy.rules, site, others), inPlaceOf(pod), policy));
  return {
    ...schedule(placed, policy, limitMs, cluster.whole),
    unstarted: others.filter((pod) => !pod.started && !pod.terminal),
    finished: others.filter((pod) => !pod.started && pod.terminal),
    inPlaceOf,
  };
}

function withWayOut(pod: Pod, placement: Placement, inPlace: InPlace | undefined, policy: Policy): PlacedPod {
  const { tier, servesDisks, reason } = placement;
  if (inPlace)
    return { pod, placement, reason, withdrawal: inPlace.staysReady ? "none" : "unready", inPlace: inPlace.reason };
  const isOrdinary = tier === "workloads" && !servesDisks && !isLogShipper(placement);
  const deletable = isOrdinary && !policy.keepTerminatedPods && isStatelessReplica(pod);
  return {
    pod,
    placement,
    reason: reason + unmetWish(pod, policy) + shortGrace(pod),
    withdrawal: deletable ? "delete" : "unready",
  };
}

function shortGrace({ idlesAfterGrace }: Pod): string {
  return idlesAfterGrace ? "; as an API server, it is not left waiting for its clients to hang up" : "";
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
