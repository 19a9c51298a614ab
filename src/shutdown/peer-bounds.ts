/** When the waits for other nodes end: at fixed offsets of this node's own plan, so that its later pods keep their time. */
import { sum } from "../plan/budget.ts";
import { allowedMsOf } from "../plan/hook-times.ts";
import { isBefore, type NodeStep, stepOf, type StoppingStep, STORAGE_STEPS } from "../plan/node-steps.ts";
import type { Stage } from "../plan/plan.ts";
import type { Tier } from "../plan/policy.ts";
import { joinMs } from "../plan/whole-cluster.ts";
import { oneSecond, tierIsDue } from "./bounds.ts";
import type { ShutdownContext } from "./context.ts";
import { tierHooksAreDue } from "./hook-bounds.ts";
import { firstHooks, hooksBeforeTier } from "./hooks-at.ts";
import type { PlannedContext, TierContext } from "./planned-context.ts";

export interface PeerWait {
  /** Its name in the report. */
  readonly step: StoppingStep;
  /** Until when a peer at that step is waited for. */
  readonly untilMs: (peer: NodeStep) => number;
  /** When a cluster shutdown goes on if it cannot see the peers. */
  readonly blindUntilMs: number;
  /** Neither of them reaches past this. */
  readonly latestMs: number;
}

/** A peer's pod that is killed at the same offset takes a moment to die. */
const OVERLAP_MS = 500;

/** What the API gets to tell of a peer that has only just begun: a tenth of the short cap. */
export function aGlance(context: ShutdownContext): number {
  const nowMs = context.ports.clock.nowMs();
  return context.writes.isSilent ? nowMs : nowMs + (oneSecond(context) - nowMs) / 10;
}

/** A peer that begins at the last moment still has its first hooks to run. */
export function joinEnd(context: ShutdownContext): number {
  const { startMs, deadlineMs } = context.record;
  return startMs + joinMs(deadlineMs - startMs) + allowedMsOf(firstHooks(context));
}

/** For the peers at an earlier part of the same tier. Those at an earlier tier get less. */
export function halfIntoStage(context: TierContext): number {
  return tierIsDue(context) + context.times.spareMs + context.stage.periodMs / 2;
}

export function staticTierIsDue(context: PlannedContext): number {
  return Math.min(tierStart(context, "static"), context.times.lastKillMs);
}

export function waitOfStage(context: TierContext, latestMs: number): PeerWait {
  const { plan, stage } = context;
  const step = stepOf(stage);
  const startMs = tierStart(context, stage.tier);
  const untilMs = (peer: NodeStep): number =>
    isBefore(peer, firstStepOf(stage)) ? startMs + Math.min(OVERLAP_MS, stage.periodMs / 4) : latestMs;
  // By the clock, the parts of the storage tier begin one after another in its first half.
  const storageMs = sum(plan.stages.filter(({ tier }) => tier === "storage").map(({ periodMs }) => periodMs));
  const partsBefore = stage.tier === "storage" ? STORAGE_STEPS.filter((other) => isBefore(other, step)).length : 0;
  const partStartMs = startMs + (storageMs / 2) * (partsBefore / STORAGE_STEPS.length);
  return { step, untilMs, blindUntilMs: partStartMs, latestMs };
}

export function justIntoHooks(context: TierContext): number {
  const allowedMs = allowedMsOf(hooksBeforeTier(context));
  return tierHooksAreDue(context) + context.times.spareMs + Math.min(OVERLAP_MS, allowedMs / 4);
}

/** A hook may stop a service of the host that the peers' pods use, so it waits as the tier's first pods would. */
export function waitOfHooks(context: TierContext, latestMs: number): PeerWait {
  const blindUntilMs = tierHooksAreDue(context) + context.times.spareMs;
  return { step: firstStepOf(context.stage), untilMs: () => latestMs, blindUntilMs, latestMs };
}

function firstStepOf({ tier }: Stage): StoppingStep {
  return tier === "storage" ? STORAGE_STEPS[0] : stepOf({ tier });
}

/** What the waits have taken of the plan's spare time, since `dueMs`, moves the rest of the plan back. */
export function spendSpareTime({ ports, times }: TierContext, dueMs: number): void {
  const spentMs = Math.max(0, Math.min(times.spareMs, ports.clock.nowMs() - dueMs));
  times.originMs += spentMs;
  times.spareMs -= spentMs;
}

function tierStart({ plan, times }: PlannedContext, tier: Tier): number {
  const startOf = ({ latestEndMs, periodMs }: Stage): number => latestEndMs - periodMs;
  const starts = plan.stages.filter((stage) => stage.tier === tier).map(startOf);
  return times.originMs + times.spareMs + Math.min(...starts);
}
