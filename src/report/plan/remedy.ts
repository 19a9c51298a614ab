import { stringify } from "yaml";
import { formatDuration } from "../../base/duration.ts";
import { MAX_PERIOD_SECONDS } from "../../config/fields.ts";
import type { Settings } from "../../config/settings.ts";
import { toKubeletForm } from "../../config/show.ts";
import { budgetMs, sum } from "../../plan/budget.ts";
import { planShutdown, type Stage } from "../../plan/plan.ts";
import type { Pod } from "../../plan/pod.ts";
import { LATER_TIERS, type Site, type Tier } from "../../plan/policy.ts";
import { payingTier, schedule } from "../../plan/schedule.ts";
import type { Style } from "../../text/style.ts";
import { wrap } from "../../text/words.ts";

/** What gives every pod its whole grace. */
export interface Remedy {
  /** Keys for the configuration file. Empty if only logind's limit is at fault, and null if no period can be so long. */
  readonly settings: Readonly<Record<string, unknown>> | null;
  /** The budget under those settings, and so the limit that logind must allow. */
  readonly budgetMs: number;
}

/** One round mends every stage, unless a part of a tier has a pod of unknown grace, which takes a share of any gain. */
export function findRemedy(pods: readonly Pod[], settings: Settings, site: Site): Remedy {
  let { stages } = planShutdown(pods, settings, site, Infinity);
  const placed = stages.flatMap((stage) => stage.pods);
  let mended = settings;
  while (stages.some((stage) => lackMs(stage) > 0)) {
    mended = lengthen(mended, stages);
    if (!isAllowed(mended)) return { settings: null, budgetMs: budgetMs(mended) };
    ({ stages } = schedule(placed, mended, Infinity));
  }

  const longerTiers = LATER_TIERS.filter((tier) => mended.tierPeriodsMs[tier] > settings.tierPeriodsMs[tier]);
  const tierGracePeriods = longerTiers.map((tier) => [tier, formatDuration(mended.tierPeriodsMs[tier])] as const);
  const keys = {
    ...(workloadsMs(mended) > workloadsMs(settings) && toKubeletForm(mended)),
    ...(longerTiers.length > 0 && { tierGracePeriods: Object.fromEntries(tierGracePeriods) }),
  };
  return { settings: keys, budgetMs: budgetMs(mended) };
}

/** A stage with a cut pod passes no time on, and neither does one lengthened to just fit it, so each is mended alone. */
function lengthen(settings: Settings, stages: readonly Stage[]): Settings {
  const neededMs = (periodMs: number, tier: Tier, priority?: number): number => {
    const paid = stages.filter((stage) => payingTier(stage) === tier && stage.priority === priority);
    // Log shippers get only half of what `volumes` gains.
    const moreMs = sum(paid.map(lackMs)) * (tier === "volumes" ? 2 : 1);
    if (moreMs === 0) return periodMs;
    // A period is 0s or at least 1s.
    return paid.length > 1 ? Math.ceil((periodMs + moreMs) / 1000) * 1000 : Math.max(1000, periodMs + moreMs);
  };
  const priorityGroups = settings.priorityGroups.map(({ priority, periodMs }) => ({
    priority,
    periodMs: neededMs(periodMs, "workloads", priority),
  }));
  const tierPeriodsMs = { ...settings.tierPeriodsMs };
  for (const tier of LATER_TIERS) tierPeriodsMs[tier] = neededMs(tierPeriodsMs[tier], tier);
  const periods = settings.periods && {
    totalMs: workloadsMs({ priorityGroups }),
    criticalMs: priorityGroups.at(-1)?.periodMs ?? 0,
  };
  return { ...settings, priorityGroups, periods, tierPeriodsMs };
}

function lackMs({ pods }: Stage): number {
  return pods.reduce((most, { pod, graceMs }) => Math.max(most, (pod.graceMs ?? 0) - graceMs), 0);
}

function workloadsMs({ priorityGroups }: Pick<Settings, "priorityGroups">): number {
  return sum(priorityGroups.map(({ periodMs }) => periodMs));
}

function isAllowed({ periods, priorityGroups, tierPeriodsMs }: Settings): boolean {
  const groupsMs = priorityGroups.map(({ periodMs }) => periodMs);
  return Math.max(periods?.totalMs ?? 0, ...groupsMs, ...Object.values(tierPeriodsMs)) <= MAX_PERIOD_SECONDS * 1000;
}

export function renderRemedy({ settings, budgetMs }: Remedy, limitMs: number | null, style: Style): string[] {
  const prose = (text: string): string[] => wrap(text, style.columns);
  const lower = "To cut nothing, lower terminationGracePeriodSeconds of the pods marked *";
  if (settings === null) return prose(`${lower}: no period may be longer than 24h.`);
  const raise =
    `raise logind's limit to ${formatDuration(budgetMs)}. The agent does that when it starts, unless ` +
    "manageLogindLimit is off or a later file sets InhibitDelayMaxSec (systemd-analyze cat-config systemd/logind.conf).";
  if (Object.keys(settings).length === 0) return prose(`${lower}, or ${raise}`);
  return [
    ...prose(`${lower}, or set these keys, for a budget of ${formatDuration(budgetMs)}:`),
    ...stringify(settings)
      .trimEnd()
      .split("\n")
      .map((line) => `  ${line}`),
    ...(limitMs !== null && limitMs < budgetMs ? prose(`Then ${raise}`) : []),
  ];
}
