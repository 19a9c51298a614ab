import { MESSAGES } from "../model/pod-end.ts";
import type { Pod } from "../plan/pod.ts";
import type { ShutdownContext } from "./context.ts";
import { takesApiAlong, type Turn } from "./turn.ts";

export interface Withdrawal {
  readonly sent: Promise<unknown>;
  /** Stops the retries, as the final status says it all. */
  supersede(): void;
}

/** Marks the pod and takes it out of traffic. */
export function withdraw(context: ShutdownContext, pod: Pod, byDelete: boolean, turn: Turn): Withdrawal {
  const { ports, writes, deletes } = context;
  const message = MESSAGES[ports.settings.messages].terminated;
  const graceMs = (): number => pod.graceMs ?? turn.stageEndMs - ports.clock.nowMs();
  const attempt = (signal: AbortSignal): Promise<void> =>
    byDelete
      ? writes.withdrawalSlots(() => deletes.withdraw(pod, graceMs(), message, signal))
      : ports.podApi.markDisrupted(pod, "stopped", message, signal);
  if (takesApiAlong(pod, turn)) return { sent: writes.tryOnce(attempt), supersede: () => undefined };

  const retries = new AbortController();
  return { sent: writes.write("withdraw", attempt, pod, retries.signal), supersede: () => retries.abort() };
}
