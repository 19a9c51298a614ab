/** When the hooks of a moment end at the latest: at fixed offsets, so that the pods after them keep their time. */
import { scaledToWindow } from "../plan/budget.ts";
import type { PlannedHook } from "../plan/hook-times.ts";
import { latestOriginMs } from "./bounds.ts";
import type { ShutdownContext } from "./context.ts";
import { HOOK_SETTLE_MS } from "./hook-watch.ts";
import { hooksAt, hooksBeforeTier, scheduleWithoutPods } from "./hooks-at.ts";
import type { PlannedContext, TierContext } from "./planned-context.ts";

export function hookSettleMs({ record }: ShutdownContext): number {
  return scaledToWindow(HOOK_SETTLE_MS, record.deadlineMs - record.startMs);
}

export function firstHooksEnd(context: ShutdownContext): number {
  const frame = scheduleWithoutPods(context);
  return endOf(context, latestOriginMs(context, frame), hooksAt(frame, "before-workloads"));
}

/** Until then, the time is what the earlier tiers have left over. */
export function tierHooksAreDue(context: TierContext): number {
  return dueOf(context.times.originMs, hooksBeforeTier(context));
}

export function tierHooksEnd(context: TierContext): number {
  return Math.min(endOf(context, context.times.originMs, hooksBeforeTier(context)), context.times.lastKillMs);
}

/** Only a pod that hangs gives way to them. Other pods, and the statuses, come first. */
export function lastHooksAreDue({ plan, times }: PlannedContext): number {
  return Math.min(times.lastWriteMs, dueOf(times.originMs, hooksAt(plan, "after-pods")));
}

export function lastHooksEnd(context: PlannedContext): number {
  return context.times.lastWriteMs - hookSettleMs(context);
}

function dueOf(originMs: number, [first]: readonly PlannedHook[]): number {
  return first ? originMs + first.latestEndMs - first.allowedMs : Infinity;
}

/** A hook that begins a moment late still gets all of its time, as a tier does. */
function endOf(context: ShutdownContext, originMs: number, hooks: readonly PlannedHook[]): number {
  return originMs + (hooks.at(-1)?.latestEndMs ?? 0) + hookSettleMs(context);
}
