/** The one budget that `plan`, `doctor` and `drill` suggest. */
import { MAX_PERIOD_SECONDS } from "../../config/fields.ts";
import type { Settings } from "../../config/settings.ts";
import type { Report } from "../../model/report.ts";
import { budgetMs } from "../../plan/budget.ts";
import { planShutdown, type Stage } from "../../plan/plan.ts";
import { type Pod, podName } from "../../plan/pod.ts";
import type { Site } from "../../plan/policy.ts";
import { schedule } from "../../plan/schedule.ts";
import { ALL_AT_ONCE } from "../../plan/whole-cluster.ts";
import { type Need, needsOf, volumesTookMs, withMargin } from "./needs.ts";
import { type Demand, lackMs, lengthenFor, periodKeys, shorten } from "./periods.ts";

/** The most that is suggested on a pod's word alone, where the battery's time is not known. */
export const CEILING_MS = 300_000;
/** Under this, every period is a valid one. */
const LONGEST_BUDGET_MS = MAX_PERIOD_SECONDS * 1000;
const SHARE_STEPS = 1000;

/** What is known beside the pods and the settings. */
export interface Knowledge {
  readonly reports: readonly Report[];
  /** How long a shutdown may take on battery. */
  readonly batteryMs?: number | undefined;
}

export interface PodBasis {
  /** As namespace/name. */
  readonly pod: string;
  readonly basis: Need["basis"];
  /** The longest that it took, or the grace after which it was killed. Null if it is unmeasured. */
  readonly seenMs: number | null;
  readonly wantedGraceMs: number | null;
  /** What is certain for it under the suggested periods. */
  readonly graceMs: number;
}

export interface Recommendation {
  /** The keys of the configuration file to change. Empty if the periods can stay. */
  readonly settings: Readonly<Record<string, unknown>>;
  /** The keys of all periods, changed or not. */
  readonly config: Readonly<Record<string, unknown>>;
  /** The budget under those keys, and so the limit that logind must allow. */
  readonly budgetMs: number;
  readonly presentBudgetMs: number;
  readonly batteryMs: number | null;
  /** Under the present periods a pod or the volumes may get less than the reports show a need for. */
  readonly isShortOfMeasured: boolean;
  /** The suggested periods meet every such need. */
  readonly coversMeasured: boolean;
  /** Those that are short of time or whose grace is cut, now or under the suggested periods, and those that were killed. */
  readonly pods: readonly PodBasis[];
  /** What the volumes took, if that calls for more than they have. */
  readonly volumesTookMs: number | null;
}

/** Each pod needs `amount`, and nothing needs more than `mostMs`. */
type DemandOf = (amount: (need: Need) => number, mostMs?: number) => Demand;

/** Pure. Periods are shortened only to fit the battery, since time that no pod uses costs nothing. */
export function recommend(pods: readonly Pod[], settings: Settings, site: Site, knowledge: Knowledge): Recommendation {
  const { reports, batteryMs } = knowledge;
  const { stages } = planShutdown(pods, settings, site, Infinity);
  const placed = stages.flatMap((stage) => stage.pods);
  const needs = needsOf(
    placed.map(({ pod }) => pod),
    reports,
  );
  const tookMs = placed.some(({ pod }) => pod.externalStorage) ? (volumesTookMs(reports) ?? 0) : 0;
  const demandOf: DemandOf = (amount, mostMs = Infinity) => {
    const needOf = new Map(needs.map((need) => [need.pod, need]));
    const capped = (measure: (need: Need) => number) => (pod: Pod) => {
      const need = needOf.get(pod);
      return need ? Math.min(mostMs, measure(need)) : 0;
    };
    const volumesMs = Math.min(mostMs, withMargin(tookMs));
    return { placed, needMs: capped(amount), measuredMs: capped(provenMs), volumesMs };
  };
  const suggested = choosePeriods(settings, gracesIn(stages), batteryMs, demandOf) ?? settings;
  const suggestedStages = schedule(placed, suggested, Infinity).stages;

  const measured = demandOf(provenMs);
  // In a power cut the margin pays for the wait until all nodes have begun.
  const seenMs = demandOf((need) => Math.min(need.seenMs, need.provenMs)).needMs;
  const bare = { placed, needMs: seenMs, measuredMs: seenMs, volumesMs: tookMs };
  const inPowerCut = schedule(placed, settings, batteryMs ?? Infinity, ALL_AT_ONCE).stages;
  const shortNow = [...shortOf(stages, measured), ...(batteryMs === undefined ? [] : shortOf(inPowerCut, bare))];
  const graces = {
    now: gracesIn(schedule(placed, settings, batteryMs ?? Infinity).stages),
    then: gracesIn(suggestedStages),
  };
  return {
    settings: periodKeys(suggested, settings),
    config: periodKeys(suggested),
    budgetMs: budgetMs(suggested),
    presentBudgetMs: budgetMs(settings),
    batteryMs: batteryMs ?? null,
    isShortOfMeasured: shortNow.length > 0,
    coversMeasured: shortOf(suggestedStages, measured).length === 0,
    pods: basesOf(needs, new Set(shortNow), graces),
    volumesTookMs: shortNow.includes("volumes") ? tookMs : null,
  };
}

function provenMs(need: Need): number {
  return need.provenMs;
}

function shortOf(stages: readonly Stage[], demand: Demand): (Pod | "volumes")[] {
  return stages.flatMap((stage): (Pod | "volumes")[] => {
    if (stage.tier === "volumes") return lackMs(stage, demand) > 0 ? ["volumes"] : [];
    return stage.pods.filter((entry) => lackMs({ ...stage, pods: [entry] }, demand) > 0).map(({ pod }) => pod);
  });
}

/**
 * What does not fit is given up in this order: more time for pods that merely ask for it, what the periods have to
 * spare, the grace that such pods have today, and last what was measured. Undefined if no periods are short enough.
 */
function choosePeriods(
  settings: Settings,
  todayMs: ReadonlyMap<Pod, number>,
  batteryMs: number | undefined,
  demandOf: DemandOf,
): Settings | undefined {
  const mostMs = Math.min(batteryMs ?? CEILING_MS, LONGEST_BUDGET_MS);
  const mostSeconds = Math.floor(mostMs / 1000);
  const askingUpTo = (seconds: number): Demand =>
    demandOf((need) => Math.max(need.leastMs, Math.min(need.mostMs, seconds * 1000)));
  const least = askingUpTo(0);

  /** Repeats until nothing changes, so that whoever follows the advice gets no other. */
  const generous = (from: Settings): Settings | undefined => {
    const longer = greatest(mostSeconds, (seconds) => lengthenFor(askingUpTo(seconds), from, mostMs));
    return longer && longer !== from ? generous(longer) : longer;
  };
  if (batteryMs === undefined) return generous(settings) ?? lengthenFor(least, settings, LONGEST_BUDGET_MS);

  const shortened = (demand: Demand, leastShare: number): Settings | undefined =>
    greatest(SHARE_STEPS, (steps) =>
      lengthenFor(demand, shorten(settings, Math.max(leastShare, steps / SHARE_STEPS)), mostMs),
    );
  const asToday = demandOf((need) => Math.max(need.leastMs, Math.min(need.mostMs, todayMs.get(need.pod) ?? 0)));
  const leastUpTo = (seconds: number): Demand => demandOf(({ leastMs }) => leastMs, seconds * 1000);
  const fitting =
    generous(settings) ??
    // A tier that is idle here may have pods on another node, so a mere wish leaves it half its share.
    shortened(asToday, Math.min(1, mostMs / budgetMs(settings)) / 2) ??
    shortened(least, 0) ??
    greatest(mostSeconds, (seconds) => lengthenFor(leastUpTo(seconds), shorten(settings, 0), mostMs));
  return fitting && (generous(fitting) ?? fitting);
}

/** The result for the greatest whole number up to `most` that has one, found by halving. */
function greatest<T>(most: number, attempt: (value: number) => T | undefined): T | undefined {
  let best = attempt(most);
  if (best !== undefined) return best;
  for (let [low, high] = [0, most - 1]; low <= high;) {
    const middle = Math.floor((low + high) / 2);
    const result = attempt(middle);
    if (result === undefined) high = middle - 1;
    else [best, low] = [result, middle + 1];
  }
  return best;
}

function gracesIn(stages: readonly Stage[]): Map<Pod, number> {
  return new Map(stages.flatMap(({ pods }) => pods.map(({ pod, graceMs }) => [pod, graceMs])));
}

/** Those that ask for most come first. */
function basesOf(
  needs: readonly Need[],
  short: ReadonlySet<unknown>,
  { now, then }: Record<"now" | "then", ReadonlyMap<Pod, number>>,
): PodBasis[] {
  const isCut = (pod: Pod): boolean => Math.min(now.get(pod) ?? 0, then.get(pod) ?? 0) < (pod.graceMs ?? 0);
  return needs
    .filter(({ pod, basis }) => basis === "killed" || isCut(pod) || short.has(pod))
    .map(({ pod, basis, seenMs }) => ({
      pod: podName(pod),
      basis,
      seenMs: basis === "unmeasured" ? null : seenMs,
      wantedGraceMs: pod.graceMs ?? null,
      graceMs: then.get(pod) ?? 0,
    }))
    .sort((a, b) => (b.wantedGraceMs ?? 0) - (a.wantedGraceMs ?? 0) || (a.pod < b.pod ? -1 : 1));
}
