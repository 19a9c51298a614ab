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

export function mayTakeApiDown({ stage, cancelled }: TierContext): boolean {
  return mayCarryApi(stage) && !cancelled.aborted;
}

export function mayMarkNotReady({ mode, cancelled }: ShutdownContext): boolean {
  return mode.marksNotReady && !cancelled.aborted;
}

export function mayAddNoExecute({ mode, cancelled }: ShutdownContext): boolean {
  return mode.addsNoExecuteTaints && !cancelled.aborted;
}
