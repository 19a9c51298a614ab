import { stringify } from "yaml";
import { formatDuration } from "../../base/duration.ts";
import { MAX_PERIOD_SECONDS } from "../../config/fields.ts";
import type { Settings } from "../../config/settings.ts";
import { toKubeletForm } from "../../config/show.ts";
import { budgetMs, sum } from "../../plan/budget.ts";
import { planShutdown, type Stage } from "../../plan/plan.ts";
import type { Pod } from "../../plan/pod.ts";
import type { Site } from "../../plan/policy.ts";
import type { Style } from "../../text/style.ts";
import { wrap } from "../../text/words.ts";

/** What gives every pod its whole grace. */
export interface Remedy {
  /** Keys for the configuration file. Empty if only logind's limit is at fault, and null if no period can be so long. */
  readonly settings: Readonly<Record<string, unknown>> | null;
  /** The budget under those settings, and so the limit that logind must allow. */
  readonly budgetMs: number;
}

/** A stage with a cut pod passes no time on, and neither does one lengthened to just fit it, so each is mended alone. */
export function findRemedy(pods: readonly Pod[], settings: Settings, site: Site): Remedy {
  const { stages } = planShutdown(pods, settings, site, Infinity);
  const short = stages.filter((stage) => neededMs(stage) > stage.periodMs);
  const shortTiers = short.filter(({ tier }) => tier !== "workloads");
  const tiers = (format: (ms: number) => unknown): object =>
    Object.fromEntries(shortTiers.map((stage) => [stage.tier, format(neededMs(stage))]));

  const priorityGroups = stages
    .filter(({ tier }) => tier === "workloads")
    .map((stage) => ({ priority: stage.priority ?? 0, periodMs: neededMs(stage) }));
  const groupsMs = priorityGroups.map(({ periodMs }) => periodMs);
  const periods = settings.periods && { totalMs: sum(groupsMs), criticalMs: groupsMs.at(-1) ?? 0 };
  const tierPeriodsMs = { ...settings.tierPeriodsMs, ...tiers((ms) => ms) };
  const mended: Settings = { ...settings, priorityGroups, periods, tierPeriodsMs };

  const keys = {
    ...(short.length > shortTiers.length && toKubeletForm(mended)),
    ...(shortTiers.length > 0 && { tierGracePeriods: tiers(formatDuration) }),
  };
  const isAllowed = Math.max(periods?.totalMs ?? 0, ...stages.map(neededMs)) <= MAX_PERIOD_SECONDS * 1000;
  return { settings: isAllowed ? keys : null, budgetMs: budgetMs(mended) };
}

function neededMs({ periodMs, pods }: Stage): number {
  const lackMs = pods.reduce((most, { pod, graceMs }) => Math.max(most, (pod.graceMs ?? 0) - graceMs), 0);
  // A period is 0s or at least 1s.
  return lackMs > 0 ? Math.max(1000, periodMs + lackMs) : periodMs;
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
