import { childAbort } from "../base/abort.ts";
import type { Clock } from "../base/clock.ts";

/**
 * Holds back the writes that the API has put off with Retry-After, but only while nothing waits for the API. A write
 * that is not held goes at the agent's own pace, so obeying makes no wait longer.
 */
export class HeldWrites {
  readonly #clock: Clock;
  readonly #scoutGapMs: number;
  readonly #held = new Set<AbortController>();
  #waits = 0;
  #scoutedAtMs = -Infinity;

  /** Every `scoutGapMs` one held write is let go early, to find out whether the API takes writes again. */
  constructor(clock: Clock, scoutGapMs: number) {
    this.#clock = clock;
    this.#scoutGapMs = scoutGapMs;
  }

  /** Says whether the write goes as a scout, which is to `release` the others if it gets through. */
  async hold(untilMs: number, failedAtMs: number, ...orUntil: readonly AbortSignal[]): Promise<boolean> {
    if (this.#waits > 0) return false;
    const holding = childAbort(...orUntil);
    this.#held.add(holding);
    try {
      while (!holding.signal.aborted && this.#clock.nowMs() < untilMs) {
        const scoutAtMs = Math.max(failedAtMs, this.#scoutedAtMs) + this.#scoutGapMs;
        if (this.#clock.nowMs() >= scoutAtMs) {
          this.#scoutedAtMs = this.#clock.nowMs();
          return true;
        }
        await this.#clock.sleep(Math.min(untilMs, scoutAtMs) - this.#clock.nowMs(), holding.signal);
      }
      return false;
    } finally {
      this.#held.delete(holding);
      holding.abort();
    }
  }

  release(): void {
    for (const holding of this.#held) holding.abort();
  }

  /** Holds nothing until `wait` settles. */
  noneDuring<T>(wait: Promise<T>): Promise<T> {
    this.#waits++;
    this.release();
    const over = (): void => void this.#waits--;
    wait.then(over, over);
    return wait;
  }
}
