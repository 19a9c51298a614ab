/** When each wait of a shutdown ends at the latest, on the monotonic clock. None is waited out past `deadline`. */
import { ORDINARY_WINDOW_MS, scaledToWindow, sum } from "../plan/budget.ts";
import type { Plan } from "../plan/plan.ts";
import { payingTier, type Schedule } from "../plan/schedule.ts";
import { shortCapMs } from "./api-writes.ts";
import type { ShutdownContext } from "./context.ts";
import type { PlannedContext, TierContext } from "./planned-context.ts";
import { MIN_PRE_STOP_MS, MIN_STOP_MS } from "./stop-containers.ts";

/** The end of the window that is kept for the report and the release. */
export const RELEASE_MS = 300;
/** A pod killed at its tier's end takes a moment to die. The next tier waits that long for it, and no longer. */
const KILL_SETTLE_MS = 500;
/** How far the kubelet's floors for a preStop hook and a stop can carry a sound turn past its tier's end. */
export const FLOORS_MS = MIN_PRE_STOP_MS + MIN_STOP_MS;
const OVERRUN_MS = FLOORS_MS + KILL_SETTLE_MS;
/** How long the kubelet has to exit before it is killed. */
const KUBELET_PATIENCE_MS = 2000;

export interface Timetable {
  /** The moment from which the plan's times count. */
  readonly originMs: number;
  readonly lastKillMs: number;
  readonly lastWriteMs: number;
}

export function timetableOf(context: ShutdownContext, plan: Plan): Timetable {
  const lastWriteMs = deadline(context) - 50;
  return {
    originMs: Math.min(context.ports.clock.nowMs(), latestOriginMs(context, plan)),
    lastKillMs: lastWriteMs - plan.reserveMs / 4,
    lastWriteMs,
  };
}

export function latestOriginMs({ record }: ShutdownContext, { reserveMs }: Schedule): number {
  return record.startMs + reserveMs / 5;
}

export function deadline({ record }: ShutdownContext): number {
  return record.deadlineMs - Math.min(RELEASE_MS, (record.deadlineMs - record.startMs) / 8);
}

export function kubeletPatienceMs({ ports, record }: ShutdownContext): number {
  return scaledToWindow(KUBELET_PATIENCE_MS, record.deadlineMs - ports.clock.nowMs());
}

/** Here and below, the second is less in a short window. */
function shortCap({ ports, record }: ShutdownContext): number {
  return ports.clock.nowMs() + shortCapMs(record);
}

/** A process that takes over may find little of the window left. */
export function oneSecond(context: ShutdownContext): number {
  return Math.min(shortCap(context), quarterOfTimeLeft(context));
}

export function oneSecondFromAsking(context: ShutdownContext): number {
  return Math.min((context.answers?.askedAtMs ?? -Infinity) + shortCapMs(context.record), quarterOfTimeLeft(context));
}

export function quarterOfTimeLeft(context: ShutdownContext): number {
  const nowMs = context.ports.clock.nowMs();
  return nowMs + (deadline(context) - nowMs) / 4;
}

/** Until then, the time is what the earlier tiers have left over. */
export function tierIsDue({ times, stage }: TierContext): number {
  return times.originMs + stage.latestEndMs - stage.periodMs;
}

/** A second, or a quarter of the tier's period if that is less. */
export function aMoment(context: TierContext): number {
  const { ports, record, plan, stage } = context;
  return ports.clock.nowMs() + Math.min(shortCapMs(record), (isTight(plan) ? shareMs(context) : stage.periodMs) / 4);
}

/** Of what a tight plan leaves the tier, the API gets a quarter at most. */
export function quarterOfTightTier(context: TierContext): number {
  const nowMs = context.ports.clock.nowMs();
  return isTight(context.plan) ? nowMs + (tierEnd(context) - nowMs) / 4 : Infinity;
}

/**
 * In a tight plan a tier may be shorter than the waits and floors around its pods. So time that is lost is taken from
 * all tiers that are left, and no pod is left running into the next tier's time.
 */
function isTight({ scale, windowMs, budgetMs }: Plan): boolean {
  return scale < 1 || windowMs < Math.max(budgetMs, ORDINARY_WINDOW_MS);
}

/** In a cluster shutdown the peers' next tier begins at this one's planned end. A tier with no period has only the floors. */
function isOnSharedTimetable({ plan, stage }: TierContext): boolean {
  return plan.joinMs > 0 && stage.periodMs > 0;
}

function laterPeriodsMs({ plan, stage }: TierContext): number {
  return (plan.stages.at(-1) ?? stage).latestEndMs - stage.latestEndMs;
}

/** Divides `ms` evenly among this tier and the later ones that have pods. */
function evenShareMs({ plan, stage }: TierContext, ms: number): number {
  const later = plan.stages.slice(plan.stages.indexOf(stage) + 1).filter(({ pods }) => pods.length > 0);
  return Math.max(0, ms) / (1 + later.length);
}

/** The tier's period, or its proportion of the time left if that no longer holds all periods. */
function shareMs(context: TierContext): number {
  const { ports, times, stage } = context;
  const leftMs = Math.max(0, times.lastKillMs - ports.clock.nowMs());
  const wantedMs = stage.periodMs + laterPeriodsMs(context);
  return leftMs >= wantedMs ? stage.periodMs : (stage.periodMs * leftMs) / wantedMs;
}

export function tierIsDueOrAMoment(context: TierContext): number {
  return Math.max(tierIsDue(context), aMoment(context));
}

export function halfIntoTier(context: TierContext): number {
  return Math.max(tierIsDue(context) + context.stage.periodMs / 2, aMoment(context));
}

/** Time lost to the kubelet's stop or to a dying pod is not taken from the tier's own period, as the kubelet would not. */
export function tierEnd(context: TierContext): number {
  const { ports, plan, times, stage } = context;
  const latestEndMs = times.originMs + stage.latestEndMs;
  const leastMs = Math.min(shareMs(context) / (isOnSharedTimetable(context) ? 2 : 1), FLOORS_MS);
  if (isTight(plan)) return Math.max(latestEndMs, ports.clock.nowMs() + leastMs);
  return Math.max(latestEndMs, Math.min(ports.clock.nowMs() + stage.periodMs, latestEndMs + KILL_SETTLE_MS));
}

/** In a tight plan, the floors reach past the tier's end only by its share of the time that no later tier needs. */
export function lastKillOfTier(context: TierContext): number {
  const { plan, times } = context;
  if (!isTight(plan)) return times.lastKillMs;
  const endMs = tierEnd(context);
  if (isOnSharedTimetable(context)) return Math.min(endMs, times.lastKillMs);
  const spareMs = evenShareMs(context, times.lastKillMs - endMs - laterPeriodsMs(context));
  return Math.min(endMs + Math.min(spareMs, FLOORS_MS), times.lastKillMs);
}

export function tierEndAndKill(context: TierContext): number {
  if (!isTight(context.plan)) return tierEnd(context) + KILL_SETTLE_MS;
  const killMs = lastKillOfTier(context);
  return killMs + Math.min(KILL_SETTLE_MS, evenShareMs(context, context.times.lastWriteMs - killMs));
}

export function plannedTierEnd(context: TierContext): number {
  const { plan, times, stage } = context;
  return Math.min(isTight(plan) ? tierEnd(context) : times.originMs + stage.latestEndMs, times.lastKillMs);
}

export function lastTierOverrun({ times, turns }: PlannedContext): number {
  return Math.min(times.lastWriteMs, turns.tierEndMs + OVERRUN_MS);
}

/** Later tiers' volumes get a second. The workloads' get their tier's period, if the run ends before that tier. */
export function oneSecondOrVolumesPeriod(context: PlannedContext): number {
  const { ports, plan, times, cancelled } = context;
  const stage = plan.stages.find(({ tier }) => tier === "volumes");
  const shares = plan.stages.filter((other) => payingTier(other) === "volumes").map(({ periodMs }) => periodMs);
  const periodMs = stage ? sum(shares) : ports.settings.tierPeriodsMs.volumes;
  const latestEndMs = times.originMs + (stage?.latestEndMs ?? Infinity);
  const periodEndMs = cancelled.aborted || !stage ? Math.min(ports.clock.nowMs() + periodMs, latestEndMs) : 0;
  return Math.min(Math.max(periodEndMs, shortCap(context)), times.lastWriteMs);
}

export function lastWrite({ times }: PlannedContext): number {
  return times.lastWriteMs;
}

export function oneLastSecond(context: PlannedContext): number {
  return Math.min(shortCap(context), lastWrite(context));
}
