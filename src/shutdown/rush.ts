import { type Clock, endsBy } from "./clock.ts";

/** With no progress for this long, what is still open waits for a pod or the API, and not for the processors. */
const LULL_MS = 500;

/** Tells when stops and statuses have the processors busy, so that work which can wait does. */
export class Rush {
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

  /** Resolves once nothing urgent is open, or none of it has ended for a moment. Work that hangs holds nothing up. */
  async lull(): Promise<void> {
    const lullAtMs = (): number => this.#progressAtMs + LULL_MS;
    while (this.#open.size > 0 && this.#clock.nowMs() < lullAtMs() && !this.#ended.aborted)
      await endsBy(this.#clock, lullAtMs(), Promise.all(this.#open), this.#ended);
  }
}
