import { type Clock, endsBy } from "../base/clock.ts";
import type { Runtime } from "../model/ports.ts";

/** A stop takes the runtime about this many times as long as its simplest call, whether it is busy or not. */
const STOP_PER_CALL = 50;
const LEAST_STOP_MS = 200;
const LONGEST_STOP_MS = 5000;
/** A runtime whose stops take longer is behind. */
const SLOW_STOP_MS = 1000;
/** Taken until the first answer. */
const USUAL_CALL_MS = 8;
const BATCH_MS = 400;
const CALL_INTERVAL_MS = { whileHolding: 50, otherwise: 250 };
/** What a runtime needs to deliver as many signals as it takes at once. */
const SIGNALS_MS = 200;

interface Stop {
  readonly containers: number;
  readonly latestMs: number;
  readonly begin: () => void;
}

/**
 * Hands the runtime no more stops than it can work on. Swamped, containerd spends more on each, times out on its own exit
 * events, and takes many seconds to confirm what has long exited. A stop that is open for longer than the runtime's
 * answers explain is waiting for its pod, and no longer counts: so slow pods do not stop one after another.
 */
export class StopPacer {
  readonly #clock: Clock;
  readonly #runtime: Pick<Runtime, "parallelStops" | "name">;
  readonly #ended: AbortSignal;
  /** The most urgent first. */
  readonly #waiting: Stop[] = [];
  /** With the time at which each began, the oldest first. */
  readonly #open = new Map<Stop, number>();
  #callMs = USUAL_CALL_MS;
  #callSinceMs: number | undefined;
  #isTiming = false;
  #batch: Promise<unknown> | undefined;
  #wake: (() => void) | undefined;

  constructor(clock: Clock, runtime: Pick<Runtime, "parallelStops" | "name">, ended: AbortSignal) {
    this.#clock = clock;
    this.#runtime = runtime;
    this.#ended = ended;
  }

  /** Stops wait for the runtime, or it is slow with many that could not wait. */
  get isBehind(): boolean {
    return this.#waiting.length > 0 || (this.#isTiming && this.#stopMs() > SLOW_STOP_MS);
  }

  /**
   * Resolves when a pod may begin to stop: early enough for its signals to arrive by `latestMs`, however busy the runtime
   * is. Gives what to call when the stop is over.
   */
  admit(containers: number, latestMs: number): Promise<() => void> {
    return new Promise((resolve) => {
      const end = (): void => void (this.#open.delete(stop) && this.#wake?.());
      const stop: Stop = { containers, latestMs, begin: () => resolve(end) };
      this.#waiting.splice(this.#waiting.findLastIndex((other) => other.latestMs <= latestMs) + 1, 0, stop);
      if (this.#wake) this.#wake();
      else void this.#serve();
    });
  }

  /** Resolves at once, unless stops are waiting. Then it gathers its callers for a moment, for work that costs less together. */
  async nextBatch(): Promise<void> {
    if (this.#waiting.length === 0) return;
    await (this.#batch ??= this.#clock.sleep(BATCH_MS, this.#ended).then(() => (this.#batch = undefined)));
  }

  async #serve(): Promise<void> {
    for (let next = this.#waiting[0]; next; next = this.#waiting[0]) {
      const nextLookMs = this.#heldUntilMs(next);
      if (nextLookMs > this.#clock.nowMs() && !this.#ended.aborted) {
        if (!this.#isTiming) void this.#timeCalls();
        await endsBy(this.#clock, nextLookMs, new Promise<void>((wake) => (this.#wake = wake)), this.#ended);
        continue;
      }
      this.#open.set(next, this.#clock.nowMs());
      this.#waiting.shift();
      next.begin();
    }
    this.#wake = undefined;
  }

  /** The first moment at which `next` may have room, or must go without. */
  #heldUntilMs(next: Stop): number {
    const { parallelStops } = this.#runtime;
    const stopMs = this.#stopMs();
    const counted = [...this.#open].filter(([, sinceMs]) => sinceMs + stopMs > this.#clock.nowMs());
    const [oldest] = counted;
    if (!oldest || containersOf(counted.map(([stop]) => stop)) < parallelStops) return -Infinity;
    return Math.min(oldest[1] + stopMs, next.latestMs - (SIGNALS_MS * containersOf(this.#waiting)) / parallelStops);
  }

  /** How long a stop takes now, if its pod exits at once. */
  #stopMs(): number {
    const unansweredMs = this.#clock.nowMs() - (this.#callSinceMs ?? Infinity);
    return Math.min(Math.max(STOP_PER_CALL * Math.max(this.#callMs, unansweredMs), LEAST_STOP_MS), LONGEST_STOP_MS);
  }

  /** Goes on for as long as there are more stops than the runtime takes at once. */
  async #timeCalls(): Promise<void> {
    const clock = this.#clock;
    const isCrowded = (): boolean =>
      this.#waiting.length > 0 || containersOf([...this.#open.keys()]) > this.#runtime.parallelStops;
    this.#isTiming = true;
    while (isCrowded() && !this.#ended.aborted) {
      const sinceMs = (this.#callSinceMs = clock.nowMs());
      await this.#runtime.name().catch(() => undefined);
      const tookMs = Math.min(clock.nowMs() - sinceMs, LONGEST_STOP_MS / STOP_PER_CALL);
      this.#callMs = (this.#callMs + tookMs) / 2;
      this.#callSinceMs = undefined;
      this.#wake?.();
      await clock.sleep(CALL_INTERVAL_MS[this.#waiting.length > 0 ? "whileHolding" : "otherwise"], this.#ended);
    }
    this.#isTiming = false;
  }
}

function containersOf(stops: readonly Stop[]): number {
  return stops.reduce((count, { containers }) => count + containers, 0);
}
