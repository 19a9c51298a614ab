/** The periods that give pods and volumes a certain time, and the keys that set them. */
import { formatDuration } from "../../base/duration.ts";
import type { Settings } from "../../config/settings.ts";
import { toKubeletForm } from "../../config/show.ts";
import { budgetMs, sum } from "../../plan/budget.ts";
import type { Stage } from "../../plan/plan.ts";
import type { Pod } from "../../plan/pod.ts";
import { LATER_TIERS, type Tier } from "../../plan/policy.ts";
import { payingTier, type PlacedPod, schedule } from "../../plan/schedule.ts";

/** A period is 0s or at least this. */
const SHORTEST_PERIOD_MS = 1000;

export interface Demand {
  readonly placed: readonly PlacedPod[];
  /** Never more than the pod asks for. */
  readonly needMs: (pod: Pod) => number;
  /** The part of that need which was measured. It must be met even while other nodes shut down too. */
  readonly measuredMs: (pod: Pod) => number;
  readonly volumesMs: number;
}

/**
 * Lengthens periods until the demand is met even if every earlier pod uses all its grace. Undefined if that would
 * take the budget past `mostMs`. It takes several rounds where the parts of a tier share what it gains.
 */
export function lengthenFor(demand: Demand, settings: Settings, mostMs: number): Settings | undefined {
  for (let mended = settings; budgetMs(mended) <= mostMs;) {
    const { stages } = schedule(demand.placed, mended, Infinity);
    if (stages.every((stage) => lackMs(stage, demand) === 0)) return mended;
    mended = withPeriods(mended, (periodMs, tier, priority) => {
      const paid = stages.filter((stage) => payingTier(stage) === tier && stage.priority === priority);
      // Log shippers get only half of what `volumes` gains.
      const moreMs = sum(paid.map((stage) => lackMs(stage, demand) * (stage.tier === tier ? 1 : 2)));
      return moreMs === 0 ? periodMs : Math.ceil((periodMs + moreMs) / 1000) * 1000;
    });
  }
  return undefined;
}

export function lackMs(stage: Stage, { needMs, measuredMs, volumesMs }: Demand): number {
  if (stage.tier === "volumes") return Math.max(0, volumesMs - (stage.latestEndMs - stage.latestStartMs));
  // From storage on, a wait for other nodes can use up all that a stage would inherit.
  const ownMs = stage.tier === "workloads" ? Infinity : stage.periodMs;
  return stage.pods.reduce(
    (most, { pod, graceMs }) => Math.max(most, needMs(pod) - graceMs, measuredMs(pod) - ownMs),
    0,
  );
}

/** Shortens all alike. None vanishes, since the tier may have pods on another node. */
export function shorten(settings: Settings, share: number): Settings {
  return withPeriods(settings, (periodMs) =>
    Math.min(periodMs, Math.max(SHORTEST_PERIOD_MS, Math.floor((periodMs * share) / 1000) * 1000)),
  );
}

function withPeriods(
  settings: Settings,
  change: (periodMs: number, tier: Tier, priority?: number) => number,
): Settings {
  const priorityGroups = settings.priorityGroups.map(({ priority, periodMs }) => ({
    priority,
    periodMs: change(periodMs, "workloads", priority),
  }));
  const tierPeriodsMs = { ...settings.tierPeriodsMs };
  for (const tier of LATER_TIERS) tierPeriodsMs[tier] = change(tierPeriodsMs[tier], tier);
  const periods = settings.periods && {
    totalMs: sum(priorityGroups.map(({ periodMs }) => periodMs)),
    criticalMs: priorityGroups.at(-1)?.periodMs ?? 0,
  };
  return { ...settings, priorityGroups, periods, tierPeriodsMs };
}

/** The keys of the configuration file that set the periods: all, or those that differ from `before`. */
export function periodKeys(settings: Settings, before?: Settings): Record<string, unknown> {
  const groupsDiffer = settings.priorityGroups.some(
    ({ periodMs }, at) => periodMs !== before?.priorityGroups[at]?.periodMs,
  );
  const tiers = LATER_TIERS.filter((tier) => settings.tierPeriodsMs[tier] !== before?.tierPeriodsMs[tier]).map(
    (tier) => [tier, formatDuration(settings.tierPeriodsMs[tier])] as const,
  );
  return {
    ...(groupsDiffer && toKubeletForm(settings)),
    ...(tiers.length > 0 && { tierGracePeriods: Object.fromEntries(tiers) }),
  };
}
