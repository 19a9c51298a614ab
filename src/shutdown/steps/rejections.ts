import type { PlannedContext } from "../planned-context.ts";

export function beginRejecting({ rejector, plan }: PlannedContext): void {
  rejector.start(plan.unstarted);
}

export function rejectWaitingPods({ rejector }: PlannedContext): void {
  rejector.flush();
}

export function endRejecting({ rejector, cancelled }: PlannedContext): void {
  if (!cancelled.aborted) rejector.flush();
  rejector.close();
}
