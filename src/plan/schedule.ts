/** Puts placed pods into stages, and gives each stage its time. */
import { budgetMs, reserveMs, sum } from "./budget.ts";
import { groupBy } from "./group.ts";
import { allowedMsOf, allowHooks, type PlannedHook } from "./hook-times.ts";
import { type Hook, type HookMoment, momentBefore, returnHooks } from "./hooks.ts";
import type { Placement } from "./placement.ts";
import type { Pod } from "./pod.ts";
import { LATER_TIERS, type Policy, type Tier } from "./policy.ts";
import { divide } from "./shares.ts";
import { joinMs, type WholeCluster } from "./whole-cluster.ts";

export interface PlacedPod {
  readonly pod: Pod;
  readonly placement: Placement;
  /** The placement's reason, and what the planner adds to it. */
  readonly reason: string;
  /** How the pod is taken out of traffic. */
  readonly withdrawal: "delete" | "unready" | "none";
  /** Why it restarts in place, if it does. */
  readonly inPlace?: string | undefined;
}

export interface PlannedPod extends PlacedPod {
  /** The grace that is certain, even if every earlier pod uses all of its own. */
  readonly graceMs: number;
}

/** A tier, a part of one, or a priority group of `workloads`. Times count from the end of the fence, or from the hooks before it. */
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

export interface Schedule {
  readonly stages: readonly Stage[];
  /** Those of the way down, in their order. */
  readonly hooks: readonly PlannedHook[];
  readonly returnHooks: readonly Hook[];
  readonly budgetMs: number;
  /** The budget, or the limit if that is lower: logind's, or the time that was declared. */
  readonly windowMs: number;
  readonly reserveMs: number;
  /** In a cluster shutdown, the longest wait for the peers to begin. Else 0. */
  readonly joinMs: number;
  /** What the stages without work have given up under a low limit, and no stage has got. Waits for peers may use it. */
  readonly spareMs: number;
  /** The share of their configured time that the stages with work get: 1, or less under a low limit or with a join. */
  readonly scale: number;
}

interface Slot extends Pick<Stage, "tier" | "priority" | "part" | "periodMs"> {
  readonly pods: readonly PlacedPod[];
}

/** They are the only part that `workloads` has. */
export function isLogShipper({ tier, part }: Placement): boolean {
  return tier === "workloads" && part !== undefined;
}

/** The tier whose configured period pays for the stage. */
export function payingTier({ tier, part }: Pick<Stage, "tier" | "part">): Tier {
  return tier === "workloads" && part !== undefined ? "volumes" : tier;
}

/**
 * Log shippers stop after the priority groups. Where `volumes` may have no time to lend them, they do so only if no
 * pod gets less grace for it.
 */
export function schedule(pods: readonly PlacedPod[], policy: Policy, limitMs: number, whole?: WholeCluster): Schedule {
  const shippers = pods.filter(({ placement }) => isLogShipper(placement));
  const others = pods.filter(({ placement }) => !isLogShipper(placement));
  const apart = layOut(others, shippers, policy, limitMs, whole);
  if (shippers.length === 0 || (policy.tierPeriodsMs.volumes > 0 && apart.windowMs === apart.budgetMs)) return apart;

  const note = "; for lack of time it stops with its priority group";
  const grouped = shippers.map((entry) => ({ ...entry, reason: entry.reason + note }));
  const together = layOut([...others, ...grouped], [], policy, limitMs, whole);
  const gracesMs = new Map(apart.stages.flatMap((stage) => stage.pods.map(({ pod, graceMs }) => [pod, graceMs])));
  const gains = ({ pod, graceMs }: PlannedPod): boolean => graceMs > (gracesMs.get(pod) ?? 0);
  return together.stages.some((stage) => stage.pods.some(gains)) ? together : apart;
}

/**
 * In a cluster shutdown every tier keeps its period, with or without pods, so that it begins at the same offset on all
 * nodes. The join comes first, less what the first peer has had of it. A node that does not see its peers may be the
 * last to begin, so it stops its workloads at once and lets the join's time pass before storage.
 */
function layOut(
  pods: readonly PlacedPod[],
  shippers: readonly PlacedPod[],
  policy: Policy,
  limitMs: number,
  whole: WholeCluster | undefined,
): Schedule {
  const hasVolumes = [...pods, ...shippers].some(({ pod }) => pod.externalStorage);
  const hasWork = (slot: Slot): boolean => (slot.tier === "volumes" ? hasVolumes : slot.pods.length > 0);

  const budget = budgetMs(policy);
  const windowMs = Math.min(budget, limitMs);
  const join = whole ? joinMs(windowMs) : 0;
  // The full reserve may be most of a short budget.
  const reserve = Math.min(reserveMs(policy, windowMs), whole ? 2 * join : Infinity);
  const allowed = allowHooks(policy, windowMs - reserve - join, join > 0);
  const roomMs = windowMs - reserve - join - allowedMsOf(allowed);
  // Under a low limit the empty stages give up their time first, and only then is the rest scaled.
  const wanted = fillSlots(pods, policy).map((slot) =>
    windowMs === budget || whole || hasWork(slot) ? slot : { ...slot, periodMs: 0 },
  );
  const wantedMs = sum(wanted.map(({ periodMs }) => periodMs));
  const scale = wantedMs > roomMs ? roomMs / wantedMs : 1;
  const freedMs = Math.max(0, Math.floor(roomMs - wantedMs));
  const slots = wanted
    .map((slot) => ({ ...slot, periodMs: Math.floor(slot.periodMs * scale) }))
    .flatMap((slot) => (slot.tier === "volumes" ? lendToShippers(slot, shippers, freedMs) : splitIntoParts(slot)));

  const isBlind = whole?.lagMs === undefined;
  const firstStorage = slots.find(({ tier }) => tier === "storage");
  let [latestEndMs, nextStartMs] = [0, 0];
  const hooks: PlannedHook[] = [];
  const placeHooks = (when: HookMoment | undefined): void => {
    for (const hook of allowed.filter((other) => other.when === when)) {
      hooks.push({ ...hook, latestStartMs: nextStartMs, latestEndMs: (latestEndMs += hook.allowedMs) });
      nextStartMs += hook.allowedMs;
    }
  };
  placeHooks("before-workloads");
  nextStartMs = latestEndMs += isBlind ? 0 : Math.max(0, join - whole.lagMs);
  const stages = slots.map((slot): Stage => {
    if (isBlind && slot === firstStorage) latestEndMs += join;
    const waitsForPeers = whole && slot.tier !== "workloads" && slot.tier !== "volumes";
    if (waitsForPeers) nextStartMs = latestEndMs;
    if (slot === slots.find(({ tier }) => tier === slot.tier)) placeHooks(momentBefore(slot.tier));
    const latestStartMs = nextStartMs;
    latestEndMs += slot.periodMs;
    const availableMs = latestEndMs - latestStartMs;
    const planned = slot.pods.map((entry) => ({
      ...entry,
      graceMs: Math.min(entry.pod.graceMs ?? Infinity, availableMs),
    }));
    nextStartMs += slot.tier === "volumes" && hasVolumes ? availableMs : Math.min(wantMs(slot.pods), availableMs);
    return { ...slot, latestStartMs, latestEndMs, pods: planned };
  });
  placeHooks("after-pods");
  const spareMs = Math.min(freedMs, Math.max(0, Math.floor(roomMs - sum(slots.map(({ periodMs }) => periodMs)))));
  const times = { budgetMs: budget, windowMs, reserveMs: reserve, joinMs: join, spareMs, scale };
  return { stages, hooks, returnHooks: returnHooks(policy), ...times };
}

/** A slot for each configured period. */
function fillSlots(pods: readonly PlacedPod[], { priorityGroups, tierPeriodsMs }: Policy): Slot[] {
  const podsIn = (tier: Tier): PlacedPod[] => pods.filter(({ placement }) => placement.tier === tier);
  const groupOf = ({ pod }: PlacedPod): unknown =>
    priorityGroups.findLast(({ priority }) => priority <= pod.priority) ?? priorityGroups[0];
  const byGroup = groupBy(podsIn("workloads"), groupOf);
  return [
    ...priorityGroups.map((group): Slot => ({ tier: "workloads", ...group, pods: byGroup.get(group) ?? [] })),
    ...LATER_TIERS.map((tier): Slot => ({ tier, periodMs: tierPeriodsMs[tier], pods: podsIn(tier) })),
  ];
}

/** Volumes are released while the shippers stop. `spareMs` is what a low limit has freed and no stage has got. */
function lendToShippers(volumes: Slot, shippers: readonly PlacedPod[], spareMs: number): Slot[] {
  const part = shippers[0]?.placement.part?.name;
  if (part === undefined) return [volumes];
  const ownMs = Math.min(spareMs, wantMs(shippers));
  const lentMs = Math.min(Math.floor(volumes.periodMs / 2), wantMs(shippers) - ownMs);
  return [
    { tier: "workloads", part, periodMs: ownMs + lentMs, pods: shippers },
    { ...volumes, periodMs: volumes.periodMs - lentMs },
  ];
}

function splitIntoParts(slot: Slot): Slot[] {
  if (slot.tier === "workloads" || slot.pods.every(({ placement }) => !placement.part)) return [slot];
  const inOrder = slot.pods.toSorted(byPart);
  const parts = [...new Set(inOrder.map(({ placement }) => placement.part?.name))].map((part) => ({
    part,
    pods: inOrder.filter(({ placement }) => placement.part?.name === part),
  }));
  const wantsMs = parts.map(({ pods }) => wantMs(pods));
  const sharesMs = divide(slot.periodMs, wantsMs);
  return parts.map((part, index) => ({ ...slot, ...part, periodMs: sharesMs[index] ?? 0 }));
}

/** The name settles a tie, so that the order of the pods does not. */
function byPart({ placement: { part: a } }: PlacedPod, { placement: { part: b } }: PlacedPod): number {
  const [first, second] = [a?.name ?? "", b?.name ?? ""];
  return (a?.order ?? 0) - (b?.order ?? 0) || Number(first > second) - Number(first < second);
}

/** A pod whose grace is not known may use any amount. */
function wantMs(pods: readonly PlacedPod[]): number {
  return pods.reduce((longest, { pod }) => Math.max(longest, pod.graceMs ?? Infinity), 0);
}
