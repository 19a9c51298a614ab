/** When each wait of a shutdown ends at the latest, on the monotonic clock. None is waited out past `deadline`. */
import { sum } from "../plan/budget.ts";
import type { Plan } from "../plan/plan.ts";
import { payingTier } from "../plan/schedule.ts";
import { SHORT_CAP_MS } from "./api-writes.ts";
import type { ShutdownContext } from "./context.ts";
import type { PlannedContext, TierContext } from "./planned-context.ts";
import { MIN_PRE_STOP_MS, MIN_STOP_MS } from "./stop-containers.ts";

/** The end of the window that is kept for the report and the release. */
export const RELEASE_MS = 300;
/** A pod killed at its tier's end takes a moment to die. The next tier waits that long for it, and no longer. */
const KILL_SETTLE_MS = 500;
/** How far the kubelet's floors for a preStop hook and a stop can carry a sound turn past its tier's end. */
const OVERRUN_MS = MIN_PRE_STOP_MS + MIN_STOP_MS + KILL_SETTLE_MS;

export interface Timetable {
  /** The moment from which the plan's times count. */
  readonly originMs: number;
  readonly lastKillMs: number;
  readonly lastWriteMs: number;
}

export function timetableOf(context: ShutdownContext, { reserveMs }: Plan): Timetable {
  const lastWriteMs = deadline(context) - 50;
  return {
    originMs: Math.min(context.ports.clock.nowMs(), context.record.startMs + reserveMs / 5),
    lastKillMs: lastWriteMs - reserveMs / 4,
    lastWriteMs,
  };
}

export function deadline({ record }: ShutdownContext): number {
  return record.deadlineMs - RELEASE_MS;
}

export function oneSecond({ ports }: ShutdownContext): number {
  return ports.clock.nowMs() + SHORT_CAP_MS;
}

export function oneSecondFromAsking({ answers }: ShutdownContext): number {
  return (answers?.askedAtMs ?? -Infinity) + SHORT_CAP_MS;
}

export function quarterOfTimeLeft({ ports, record }: ShutdownContext): number {
  const nowMs = ports.clock.nowMs();
  return nowMs + (record.deadlineMs - nowMs) / 4;
}

/** Until then, the time is what the earlier tiers have left over. */
export function tierIsDue({ times, stage }: TierContext): number {
  return times.originMs + stage.latestEndMs - stage.periodMs;
}

/** A second, or a quarter of the tier's period if that is less. */
export function aMoment({ ports, stage }: TierContext): number {
  return ports.clock.nowMs() + Math.min(SHORT_CAP_MS, stage.periodMs / 4);
}

export function tierIsDueOrAMoment(context: TierContext): number {
  return Math.max(tierIsDue(context), aMoment(context));
}

export function halfIntoTier(context: TierContext): number {
  return Math.max(tierIsDue(context) + context.stage.periodMs / 2, aMoment(context));
}

/** Time lost to the kubelet's stop or to a dying pod is not taken from the tier's own period, as the kubelet would not. */
export function tierEnd({ ports, times, stage }: TierContext): number {
  const latestEndMs = times.originMs + stage.latestEndMs;
  return Math.max(latestEndMs, Math.min(ports.clock.nowMs() + stage.periodMs, latestEndMs + KILL_SETTLE_MS));
}

export function tierEndAndKill(context: TierContext): number {
  return tierEnd(context) + KILL_SETTLE_MS;
}

export function plannedTierEnd({ times, stage }: TierContext): number {
  return Math.min(times.originMs + stage.latestEndMs, times.lastKillMs);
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
  return Math.min(Math.max(periodEndMs, oneSecond(context)), times.lastWriteMs);
}

export function lastWrite({ times }: PlannedContext): number {
  return times.lastWriteMs;
}

export function oneLastSecond(context: PlannedContext): number {
  return Math.min(oneSecond(context), lastWrite(context));
}
