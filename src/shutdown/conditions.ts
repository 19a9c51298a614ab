/** What the list of a shutdown's steps asks. */
import { mayCarryApi } from "../plan/plan.ts";
import type { Tier } from "../plan/policy.ts";
import type { ShutdownContext } from "./context.ts";
import type { TierContext } from "./planned-context.ts";

export function isCalledOff({ cancelled, ended }: ShutdownContext): boolean {
  return cancelled.aborted || ended.aborted;
}

export function goesDown({ cancelled }: ShutdownContext): boolean {
  return !cancelled.aborted;
}

export function hasPods({ stage }: TierContext): boolean {
  return stage.pods.length > 0;
}

export function isTier(name: Tier): (context: TierContext) => boolean {
  return ({ stage }) => stage.tier === name;
}

/** A storage pod can have a volume of its own, which a later part of the tier serves. */
export function followsStoragePods({ plan, stage }: TierContext): boolean {
  const earlier = plan.stages.slice(0, plan.stages.indexOf(stage)).filter(({ tier }) => tier === "storage");
  return stage.tier === "storage" && earlier.some(({ pods }) => pods.some(({ pod }) => pod.externalStorage));
}

export function mayTakeApiDown({ stage, cancelled }: TierContext): boolean {
  return mayCarryApi(stage) && !cancelled.aborted;
}

export function mayMarkNotReady({ mode, cancelled }: ShutdownContext): boolean {
  return mode.marksNotReady && !cancelled.aborted;
}

export function mayAddNoExecute({ mode, cancelled }: ShutdownContext): boolean {
  return mode.addsNoExecuteTaints && !cancelled.aborted;
}
