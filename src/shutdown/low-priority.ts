import type { LimitFunction } from "p-limit";
import { type Clock, endsBy } from "../base/clock.ts";

/** With no progress for this long, what is still open waits for a pod or the API, and not for the processors. */
const LULL_MS = 500;
/** Pods that end one after another for a long time leave the processors free too, and must not build up a backlog. */
const MAX_DELAY_MS = 10_000;

/** Tells when stops and statuses have the processors busy, so that work which can wait does. */
export class LowPriorityQueue {
  readonly #clock: Clock;
  readonly #ended: AbortSignal;
  readonly #open = new Set<Promise<unknown>>();
  #progressAtMs = -Infinity;

  constructor(clock: Clock, ended: AbortSignal) {
    this.#clock = clock;
    this.#ended = ended;
  }

  /** Counts `work` as urgent until it settles. */
  include<T>(work: Promise<T>): Promise<T> {
    const settled: Promise<unknown> = Promise.allSettled([work]).then(() => {
      this.#open.delete(settled);
      this.#progressAtMs = this.#clock.nowMs();
    });
    this.#open.add(settled);
    return work;
  }

  /** Runs `work` in one of `slots`, once nothing urgent is open or none of it has ended for a moment, and not while `isSwamped`. */
  giveWay<T>(slots: LimitFunction, work: () => Promise<T>, isSwamped = (): boolean => false): Promise<T> {
    const latestMs = this.#clock.nowMs() + MAX_DELAY_MS;
    return slots(() => this.#lull(latestMs, isSwamped).then(work));
  }

  async #lull(latestMs: number, isSwamped: () => boolean): Promise<void> {
    while (isSwamped() && !this.#ended.aborted) await this.#clock.sleep(LULL_MS, this.#ended);
    const lullAtMs = (): number => Math.min(this.#progressAtMs + LULL_MS, latestMs);
    while (this.#open.size > 0 && this.#clock.nowMs() < lullAtMs() && !this.#ended.aborted)
      await endsBy(this.#clock, lullAtMs(), Promise.all(this.#open), this.#ended);
  }
}
