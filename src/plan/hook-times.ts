/** The time that a shutdown gives its hooks. It depends on no pod, so nodes with one configuration agree on it. */
import { hooksMs, periodsMs, sum } from "./budget.ts";
import { type Hook, HOOK_MOMENTS, type HookMoment } from "./hooks.ts";
import type { Policy } from "./policy.ts";
import { JOIN_SHARE } from "./whole-cluster.ts";

/** A command that is cut short is often of no use at all, where a pod's grace still is. */
const PROTECTED_SHARE = 1 / 4;

export interface AllowedHook extends Hook {
  /** Its time-out, or less in a short shutdown. */
  readonly allowedMs: number;
}

/** Its times count as a stage's do. */
export interface PlannedHook extends AllowedHook {
  readonly latestStartMs: number;
  readonly latestEndMs: number;
}

/** The hooks of the way down, in their order. They share what the periods leave of `roomMs`, or else a quarter of it. */
export function allowHooks(policy: Policy, roomMs: number, hasJoin: boolean): AllowedHook[] {
  const wantedMs = hooksMs(policy);
  // The periods pay for the join, as they do without hooks.
  const keptMs = periodsMs(policy) * (hasJoin ? 1 - JOIN_SHARE : 1);
  const shareMs = Math.max(roomMs - keptMs, roomMs * PROTECTED_SHARE, 0);
  return HOOK_MOMENTS.filter((when) => when !== "after-return")
    .flatMap((when) => policy.hooks.filter((hook) => hook.when === when))
    .map((hook) => ({ ...hook, allowedMs: Math.floor((hook.timeoutMs * Math.min(wantedMs, shareMs)) / wantedMs) }));
}

export function allowedMsOf(hooks: readonly AllowedHook[], when?: HookMoment): number {
  return sum(hooks.filter((hook) => when === undefined || hook.when === when).map(({ allowedMs }) => allowedMs));
}
