import { MESSAGES, type PodEnd } from "../model/pod-end.ts";
import type { Pod } from "../plan/pod.ts";
import type { ShutdownContext } from "./context.ts";
import { takesApiAlong, type Turn } from "./turn.ts";

export interface Withdrawal {
  /** Resolves once it no longer waits behind other pods'. */
  readonly begun: Promise<unknown>;
  /** Resolves when it is over, with whether the API has taken it. */
  readonly confirmed: Promise<boolean>;
  /** What the final status has to say of it. */
  readonly toRecord?: Pick<PodEnd, "deletedByAgent">;
  /** Stops the retries, as the final status says it all. */
  supersede(): void;
}

/** Takes the pod out of traffic, with one write. */
export function withdraw(context: ShutdownContext, pod: Pod, byDelete: boolean, turn: Turn): Withdrawal {
  const { ports, writes, deletes } = context;
  const message = MESSAGES[ports.settings.messages].terminated;
  const markUnready = (signal: AbortSignal): Promise<void> => ports.podApi.markUnready(pod, message, signal);
  if (takesApiAlong(pod, turn))
    return { begun: Promise.resolve(), confirmed: writes.tryOnce(markUnready), supersede: () => undefined };

  const retries = new AbortController();
  let begin = (): void => undefined;
  const hasSlot = new Promise<void>((resolve) => (begin = resolve));
  const graceMs = (): number => pod.graceMs ?? turn.stageEndMs - ports.clock.nowMs();
  const attempt = (signal: AbortSignal): Promise<void> =>
    (byDelete ? writes.deleteSlots : writes.unreadySlots)(async () => {
      begin();
      await (byDelete ? deletes.withdraw(pod, graceMs(), message, signal) : markUnready(signal));
    });
  const delivery = writes.write("withdraw", attempt, pod, retries.signal);
  return {
    begun: Promise.race([hasSlot, delivery]),
    confirmed: delivery.then(({ result }) => result === "acknowledged"),
    ...(byDelete && { toRecord: { deletedByAgent: true } }),
    supersede: () => retries.abort(),
  };
}
