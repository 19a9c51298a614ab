/** Which hooks a shutdown has at each of its moments. */
import type { PlannedHook } from "../plan/hook-times.ts";
import { type HookMoment, momentBefore } from "../plan/hooks.ts";
import { schedule, type Schedule } from "../plan/schedule.ts";
import { ALL_AT_ONCE } from "../plan/whole-cluster.ts";
import type { ShutdownContext } from "./context.ts";
import type { TierContext } from "./planned-context.ts";

export function hooksAt({ hooks }: Schedule, when: HookMoment | undefined): PlannedHook[] {
  return hooks.filter((hook) => hook.when === when);
}

/** The first hooks run before the pods are listed. Their times, and the reserve, do not depend on those. */
export function scheduleWithoutPods({ ports, mode, record }: ShutdownContext): Schedule {
  return schedule([], ports.settings, mode.limitMs, record.declared?.cluster ? ALL_AT_ONCE : undefined);
}

export function firstHooks(context: ShutdownContext): PlannedHook[] {
  return hooksAt(scheduleWithoutPods(context), "before-workloads");
}

/** None for a later part of a tier. */
export function hooksBeforeTier({ plan, stage }: TierContext): PlannedHook[] {
  const isFirst = stage === plan.stages.find(({ tier }) => tier === stage.tier);
  return isFirst ? hooksAt(plan, momentBefore(stage.tier)) : [];
}
