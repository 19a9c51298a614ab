import { MAX_PERIOD_SECONDS } from "../config/fields.ts";
import type { Settings } from "../config/settings.ts";
import { toFileForm, toKubeletForm } from "../config/show.ts";
import type { PodReport, Report, StageReport } from "../model/report.ts";
import { wasKilled } from "../model/summary.ts";
import { budgetMs, sum } from "../plan/budget.ts";
import type { DrillOrder } from "../plan/drill.ts";
import { podName } from "../plan/pod.ts";
import { LATER_TIERS, type Tier, TIERS } from "../plan/policy.ts";
import { payingTier } from "../plan/schedule.ts";
import { periodThatGives } from "../plan/shares.ts";

const MARGIN = 1.5;
const SHORTEST_PERIOD_MS = 5000;
/** Beside a pod's own grace, its tier spends a moment on taking it out of traffic. */
const TURN_OVERHEAD_MS = 2000;

export interface Suggestion {
  readonly budgetMs: number;
  /** Keys of the configuration file. */
  readonly config: Record<string, unknown>;
}

export interface Verdict {
  readonly passed: boolean;
  /** Absent if the drill did not get far enough to measure. */
  readonly suggestion?: Suggestion | undefined;
  readonly notProven: readonly string[];
}

/** A stage's claim on a period that it may share with others. */
interface Claim {
  /** Undefined if the drill did not measure it. */
  readonly neededMs: number | undefined;
  /** The longest grace among its pods. */
  readonly askedMs: number;
  /** The most that the planner gives it while another stage lacks time. */
  readonly mayTakeMs: number;
}

/** Stands for `volumes` in a drill that ended with the log shippers. */
const UNTESTED: Claim = { neededMs: undefined, askedMs: 0, mayTakeMs: Infinity };

export function judgeDrill(report: Report, order: DrillOrder, settings: Settings): Verdict {
  const ranItsCourse = report.outcome === "clean" || report.outcome === "degraded";
  const measured = ranItsCourse && report.pods.some(({ startMs }) => startMs !== undefined);
  return {
    passed: report.outcome === "clean",
    suggestion: measured ? suggestBudget(report, order, settings) : undefined,
    notProven: notProvenBy(order),
  };
}

/**
 * A period that the drill did not put to the test stays as it is. One measurement is no reason to cut a grace that is
 * whole today, nor to shorten a period that other pods share.
 */
function suggestBudget(report: Report, order: DrillOrder, settings: Settings): Suggestion {
  const periodMs = (configuredMs: number, tier: Tier, priority?: number): number => {
    const paid = report.stages.filter((stage) => payingTier(stage) === tier && stage.priority === priority);
    const claims = paid.map((stage) => claimOf(stage, report));
    if (!paid.some((stage) => stage.tier === tier)) claims.push(UNTESTED);
    if (claims.every(({ neededMs }) => neededMs === undefined)) return configuredMs;
    const periodFor = (amount: (claim: Claim) => number): number =>
      periodThatGives(
        claims.map(amount),
        claims.map(({ mayTakeMs }) => mayTakeMs),
      );
    const neededMs = periodFor((claim) => claim.neededMs ?? 0);
    const isTested = order.selector === undefined && claims.every((claim) => claim.neededMs !== undefined);
    const wantedMs = isTested
      ? Math.max(
          SHORTEST_PERIOD_MS,
          periodFor(({ askedMs }) => askedMs),
        )
      : Infinity;
    const floorMs = Math.min(configuredMs, wantedMs);
    // Halved, as the file takes the sum of two groups under one key.
    return Math.max(floorMs, Math.min(Math.ceil(neededMs / 1000), MAX_PERIOD_SECONDS / 2) * 1000);
  };
  const priorityGroups = settings.priorityGroups.map((group) => ({
    ...group,
    periodMs: periodMs(group.periodMs, "workloads", group.priority),
  }));
  const tierPeriodsMs = { ...settings.tierPeriodsMs };
  for (const tier of LATER_TIERS) tierPeriodsMs[tier] = periodMs(tierPeriodsMs[tier], tier);
  const periods = settings.periods && {
    totalMs: sum(priorityGroups.map((group) => group.periodMs)),
    criticalMs: priorityGroups.at(-1)?.periodMs ?? 0,
  };
  const suggested = { ...settings, priorityGroups, tierPeriodsMs, periods };
  const { tierGracePeriods } = toFileForm(suggested);
  return { budgetMs: budgetMs(suggested), config: { ...toKubeletForm(suggested), tierGracePeriods } };
}

function claimOf(stage: StageReport, report: Report): Claim {
  const gracesMs = podsOf(stage, report).map(({ wantedGraceMs = Infinity }) => wantedGraceMs);
  const askedMs = Math.max(0, ...gracesMs);
  return { neededMs: timeNeeded(stage, report), askedMs, mayTakeMs: gracesMs.length > 0 ? askedMs : Infinity };
}

function timeNeeded(stage: StageReport, report: Report): number | undefined {
  const { startMs, endMs } = stage;
  if (startMs === undefined || endMs === undefined) return undefined;
  if (stage.tier === "volumes") {
    // Time spent on a volume that could not be released says nothing of how long one takes.
    const { volumes = [] } = report;
    const allReleased = volumes.length > 0 && volumes.every(({ result }) => result === "released");
    return allReleased ? Math.max((endMs - startMs) * MARGIN, longestReleaseMs(report) * MARGIN) : undefined;
  }
  const needs = podsOf(stage, report).map((pod) => {
    if (pod.endMs !== undefined && !wasKilled(pod)) return (pod.endMs - startMs) * MARGIN;
    // How long it would have taken is unknown, so it is given all that it asks for.
    return (pod.wantedGraceMs ?? pod.graceMs ?? 0) + TURN_OVERHEAD_MS;
  });
  return needs.length > 0 ? Math.max(...needs) : undefined;
}

/** Another time, the pod with the slowest volume may be the last to stop. */
function longestReleaseMs({ volumes = [], pods }: Report): number {
  const endOf = (name: string): number => pods.find((pod) => podName(pod) === name)?.endMs ?? 0;
  return Math.max(0, ...volumes.map(({ endMs = 0, pods: users }) => endMs - Math.max(0, ...users.map(endOf))));
}

function podsOf(stage: StageReport, report: Report): PodReport[] {
  return report.pods.filter((pod) => stageOf(pod, report) === stage);
}

function stageOf({ tier, startMs = -1 }: PodReport, { stages }: Report): StageReport | undefined {
  return stages.findLast((stage) => stage.tier === tier && stage.pods > 0 && (stage.startMs ?? Infinity) <= startMs);
}

function notProvenBy({ through, selector, noApi }: DrillOrder): string[] {
  const skipped = TIERS.slice(TIERS.indexOf(through) + 1);
  return [
    "that your way of shutting down reaches logind and waits for the lock; doctor checks what it can",
    "what happens once the lock is gone: systemd's stop order, NoExecute taints, the boot and taintsOnReturn",
    "how long the pods take under another load, or while other nodes shut down too",
    ...(skipped.length > 0 ? [`the tiers that did not run: ${skipped.join(", ")}`] : []),
    ...(selector === undefined ? [] : ["the pods that the selector left out, and the node's turning not Ready"]),
    noApi ? "that the API takes the agent's writes in time" : "a shutdown without the API; --no-api rehearses that",
  ];
}
