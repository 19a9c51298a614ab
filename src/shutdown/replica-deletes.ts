import { endsWithin } from "../base/clock.ts";
import { describeError, PodGone, Refusal } from "../base/errors.ts";
import { retry } from "../base/retry.ts";
import { askedPauseMs } from "../base/retry-after.ts";
import type { Pod } from "../plan/pod.ts";
import { shortCapMs } from "./api-writes.ts";
import type { ShutdownBasis } from "./context.ts";

const NO_ANSWER = new Error("it got no answer");

/**
 * Takes replicas out of traffic by deleting them, or with Ready=False where a policy or a webhook is in the way. One that
 * is deleted stays Ready, so that proxies may still use its terminating endpoint as a last resort.
 */
export class ReplicaDeletes {
  readonly #basis: ShutdownBasis;
  #successes = 0;
  /** Of the last write that got through. */
  #latencyMs = 0;
  /** A delete hangs, and none has got through since. */
  #areStalled = false;

  constructor(basis: ShutdownBasis) {
    this.#basis = basis;
  }

  /** One attempt. It throws only if the API takes neither way, or asks for a wait. */
  async withdraw(pod: Pod, graceMs: number, message: string, signal: AbortSignal): Promise<void> {
    const { ports, record } = this.#basis;
    const markUnready = (): Promise<void> => this.#timed(() => ports.podApi.markUnready(pod, message, signal));
    if (this.#areStalled && !pod.deleting) return markUnready();

    // Half of what a pod's signal waits for the API. The other half is for Ready=False.
    const patienceMs = Math.max(shortCapMs(record) / 2, 2 * this.#latencyMs);
    const failure = this.#delete(pod, graceMs, patienceMs, signal);
    const isAnswered = await this.#isAnswered(failure, patienceMs, signal);
    const error = isAnswered ? await failure : undefined;
    if (isAnswered && error === undefined) return;
    signal.throwIfAborted();
    if (error && (error instanceof PodGone || askedPauseMs(error) > 0)) throw error;

    const successes = this.#successes;
    await markUnready();
    // Only now is it known that the API works, and that the trouble was with the delete.
    this.#areStalled ||= !isAnswered && successes === this.#successes;
    void this.#report(pod, failure);
  }

  /** Gives why it failed, if it did. A second try must come within `patienceMs`: it would remove a pod that has ended. */
  async #delete(pod: Pod, graceMs: number, patienceMs: number, signal: AbortSignal): Promise<Error | undefined> {
    const { clock, podApi } = this.#basis.ports;
    const untilMs = clock.nowMs() + patienceMs;
    const isFinal = (error: unknown): boolean =>
      error instanceof Refusal || error instanceof PodGone || askedPauseMs(error) > 0 || clock.nowMs() >= untilMs;
    try {
      await retry(clock, { signal, isFinal, tries: 2 }, () =>
        this.#timed(() => podApi.deleteGracefully(pod, graceMs, signal)),
      );
    } catch (error) {
      return signal.aborted ? NO_ANSWER : (error as Error);
    }
    this.#successes++;
    this.#areStalled = false;
    return undefined;
  }

  async #timed(write: () => Promise<void>): Promise<void> {
    const { clock } = this.#basis.ports;
    const startMs = clock.nowMs();
    await write();
    this.#latencyMs = clock.nowMs() - startMs;
  }

  /** An API that is merely busy lets other deletes through meanwhile. */
  async #isAnswered(answer: Promise<unknown>, patienceMs: number, signal: AbortSignal): Promise<boolean> {
    for (let before = -1; before < this.#successes && !signal.aborted;) {
      before = this.#successes;
      if (await endsWithin(this.#basis.ports.clock, patienceMs, answer, signal)) return true;
    }
    return false;
  }

  /** A delete that was only slow is no problem. */
  async #report(pod: Pod, failure: Promise<Error | undefined>): Promise<void> {
    const { ports, recorder, ended } = this.#basis;
    const why = (await endsWithin(ports.clock, Infinity, failure, ended)) ? await failure : NO_ANSWER;
    if (why === undefined || why instanceof PodGone) return;
    const message = `the pod could not be deleted, so it was set to Ready=False instead: ${describeError(why)}`;
    recorder.problem("withdraw", message, pod);
  }
}
