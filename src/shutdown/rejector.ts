import { childAbort } from "../base/abort.ts";
import { MESSAGES, type PodEnd, REASONS } from "../model/pod-end.ts";
import { type Plan, whyLeftPending } from "../plan/plan.ts";
import type { Pod } from "../plan/pod.ts";
import type { ShutdownContext } from "./context.ts";
import type { Withdrawal } from "./withdraw.ts";

const FIRST_PAUSE_MS = 1000;

/** `withdrawal`: that of a pod which turned out never to have run. */
export async function rejectPod(context: ShutdownContext, pod: Pod, withdrawal?: Withdrawal): Promise<void> {
  if (context.api.endsWithKubelet) {
    context.recorder.updatePod(pod, { reason: "has no container yet, and there is no API to reject it in" });
    context.recorder.podEnded(pod, "left", []);
    return context.teardowns.add(pod, Promise.resolve());
  }
  const wording = MESSAGES[context.ports.settings.messages];
  context.recorder.podEnded(pod, "rejected", []);
  const end: PodEnd = { kind: "rejected", message: wording.rejected, ...withdrawal?.toRecord };
  const recorded = context.statuses.write(pod, end, withdrawal?.confirmed);
  context.teardowns.add(pod, context.writes.briefly(recorded));
  if ((await recorded).result !== "acknowledged") return;
  context.writes.emit({ pod, type: "Warning", reason: REASONS.rejected, message: wording.rejectedEvent });
}

interface Owner {
  readonly waiting: Pod[];
  rounds: number;
  pausing: boolean;
}

/**
 * Rejects the pods that have no container. A controller replaces a rejected pod at once, and a replacement that is
 * pinned to this node comes straight back, so each owner's rounds are 1, 2, 4, 8... seconds apart.
 */
export class Rejector {
  readonly #context: ShutdownContext;
  readonly #plan: Plan;
  readonly #seen: Set<string>;
  readonly #owners = new Map<string, Owner>();
  readonly #scope: AbortController;

  /** `handledElsewhere`: the UIDs of pods that are not this one's business. */
  constructor(context: ShutdownContext, plan: Plan, handledElsewhere: Iterable<string>) {
    this.#context = context;
    this.#plan = plan;
    this.#seen = new Set(handledElsewhere);
    this.#scope = childAbort(context.ended, context.cancelled);
  }

  /** Takes the pods that are bound already, and every one that arrives until `close` or a cancel. */
  start(unstarted: readonly Pod[]): void {
    const { pods } = this.#context.ports;
    const unsubscribe = pods.onChange((pod) => this.#consider(pod));
    this.#scope.signal.addEventListener("abort", unsubscribe);
    for (const pod of [...unstarted, ...pods.all()]) this.#consider(pod);
  }

  #consider(pod: Pod): void {
    if (this.#scope.signal.aborted || this.#seen.has(pod.uid) || pod.source !== "api" || pod.terminal || pod.started)
      return;
    if (!this.#context.mode.takes(pod, this.#plan.inPlaceOf(pod) !== undefined)) return;
    const reason = whyLeftPending(pod, this.#plan);
    if (reason !== undefined) return void this.#context.recorder.updatePod(pod, { result: "left", reason });
    this.#seen.add(pod.uid);

    const key = pod.owner?.uid ?? pod.uid;
    const owner = this.#owners.get(key) ?? { waiting: [], rounds: 0, pausing: false };
    this.#owners.set(key, owner);
    owner.waiting.push(pod);
    if (!owner.pausing) void this.#rejectInRounds(owner);
  }

  async #rejectInRounds(owner: Owner): Promise<void> {
    owner.pausing = true;
    // Lets the owner's other pods that are known by now join the first round.
    await Promise.resolve();
    while (owner.waiting.length > 0 && !this.#scope.signal.aborted) {
      this.#rejectWaiting(owner);
      await this.#context.ports.clock.sleep(FIRST_PAUSE_MS * 2 ** owner.rounds++, this.#scope.signal);
    }
    owner.pausing = false;
  }

  #rejectWaiting(owner: Owner): void {
    for (const pod of owner.waiting.splice(0)) void rejectPod(this.#context, pod);
  }

  /** Rejects the pods that are waiting for their round. */
  flush(): void {
    for (const owner of this.#owners.values()) this.#rejectWaiting(owner);
  }

  close(): void {
    this.#scope.abort();
  }
}
