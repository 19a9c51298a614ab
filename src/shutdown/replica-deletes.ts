import { endsWithin } from "../base/clock.ts";
import { describeError, PodGone } from "../base/errors.ts";
import type { Pod } from "../plan/pod.ts";
import { shortCapMs } from "./api-writes.ts";
import type { ShutdownBasis } from "./context.ts";

/** Takes replicas out of traffic by deleting them, or with Ready=False where a policy or a webhook is in the way. */
export class ReplicaDeletes {
  readonly #basis: ShutdownBasis;
  #successes = 0;
  /** A delete hangs, and none has got through since. */
  #areStalled = false;

  constructor(basis: ShutdownBasis) {
    this.#basis = basis;
  }

  /** One attempt. It throws only if the API takes neither way. */
  async withdraw(pod: Pod, graceMs: number, message: string, signal: AbortSignal): Promise<void> {
    const { podApi, clock } = this.#basis.ports;
    const markUnready = (): Promise<void> => podApi.markDisrupted(pod, "stopped", message, signal);
    if (this.#areStalled && !pod.deleting) return markUnready();

    const startMs = clock.nowMs();
    await podApi.markDisrupted(pod, "deleted", message, signal);
    const failure = this.#delete(pod, graceMs, signal);
    // Half of what a pod's signal waits for the API. The other half is for Ready=False.
    const patienceMs = shortCapMs(this.#basis.record) / 2;
    // An API that is merely busy was as slow with the mark.
    const isAnswered = await this.#isAnswered(failure, Math.max(patienceMs, 2 * (clock.nowMs() - startMs)), signal);
    if (isAnswered && (await failure) === undefined) return;
    signal.throwIfAborted();
    this.#areStalled ||= !isAnswered;
    await markUnready();
    void this.#report(pod, failure);
  }

  /** Gives why it failed, if it did. */
  async #delete(pod: Pod, graceMs: number, signal: AbortSignal): Promise<string | undefined> {
    try {
      await this.#basis.ports.podApi.deleteGracefully(pod, graceMs, signal);
    } catch (error) {
      if (!(error instanceof PodGone)) return signal.aborted ? "it got no answer" : describeError(error);
    }
    this.#successes++;
    this.#areStalled = false;
    return undefined;
  }

  /** Deletes queue for their connections, so the wait goes on while others get through. */
  async #isAnswered(answer: Promise<unknown>, patienceMs: number, signal: AbortSignal): Promise<boolean> {
    for (let before = -1; before < this.#successes && !signal.aborted;) {
      before = this.#successes;
      if (await endsWithin(this.#basis.ports.clock, patienceMs, answer, signal)) return true;
    }
    return false;
  }

  /** A delete that was only slow is no problem. */
  async #report(pod: Pod, failure: Promise<string | undefined>): Promise<void> {
    const { ports, recorder, ended } = this.#basis;
    const why = (await endsWithin(ports.clock, Infinity, failure, ended)) ? await failure : "it got no answer";
    if (why !== undefined)
      recorder.problem("withdraw", `the pod could not be deleted, so it was set to Ready=False instead: ${why}`, pod);
  }
}
