/** When the hooks of a moment end at the latest: at fixed offsets, so that the pods after them keep their time. */
import { scaledToWindow } from "../plan/budget.ts";
import type { PlannedHook } from "../plan/hook-times.ts";
import { aMoment, lastWriteOfAll, latestOriginMs } from "./bounds.ts";
import type { ShutdownContext } from "./context.ts";
import { HOOK_SETTLE_MS } from "./hook-watch.ts";
import { hooksAt, hooksBeforeTier, scheduleWithoutPods } from "./hooks-at.ts";
import type { TierContext } from "./planned-context.ts";

export function hookSettleMs({ record }: ShutdownContext): number {
  return scaledToWindow(HOOK_SETTLE_MS, record.deadlineMs - record.startMs);
}

export function firstHooksEnd(context: ShutdownContext): number {
  const frame = scheduleWithoutPods(context);
  return endOf(context, latestOriginMs(context, frame), hooksAt(frame, "before-workloads"));
}

/** Until then, the time is what the earlier tiers have left over. */
export function tierHooksAreDue(context: TierContext): number {
  const [{ latestEndMs = 0, allowedMs = 0 } = {}] = hooksBeforeTier(context);
  return context.times.originMs + latestEndMs - allowedMs;
}

export function tierHooksAreDueOrAMoment(context: TierContext): number {
  return Math.max(tierHooksAreDue(context), aMoment(context));
}

export function tierHooksEnd(context: TierContext): number {
  return Math.min(endOf(context, context.times.originMs, hooksBeforeTier(context)), context.times.lastKillMs);
}

/** All else ends earlier by their time. */
export function lastHooksEnd(context: ShutdownContext): number {
  return lastWriteOfAll(context) - hookSettleMs(context);
}

/** A hook that begins a moment late still gets all of its time, as a tier does. */
function endOf(context: ShutdownContext, originMs: number, hooks: readonly PlannedHook[]): number {
  return originMs + (hooks.at(-1)?.latestEndMs ?? 0) + hookSettleMs(context);
}
