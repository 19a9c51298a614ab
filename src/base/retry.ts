import type { Clock } from "./clock.ts";
import { askedPauseMs, waitAsAsked } from "./retry-after.ts";

/** `retries` counts the failures before the one at hand, so it begins at 0. */
export interface Patience {
  /** Whether to give up on this failure, with no pause. */
  isFinal?(error: unknown, retries: number): boolean;
  /** Without it, the next try follows at once. */
  pauseMs?(retries: number, error: unknown): number;
  /** After that pause, waits until the time that a busy server has named. Without it, all of that time passes. */
  waitOut?(untilMs: number, failedAtMs: number): Promise<unknown>;
  /** Whether to give up after the pause. */
  isOver?(): boolean;
  /** The most tries in all. The pause follows the last one too. */
  readonly tries?: number;
  /** Cuts the pause short, and gives up. */
  readonly signal?: AbortSignal;
}

/** Tries at least once, and on until `attempt` works or the patience runs out. Then it throws the last error. */
export async function retry<T>(clock: Clock, patience: Patience, attempt: (retries: number) => Promise<T>): Promise<T> {
  const { signal, tries = Infinity } = patience;
  for (let retries = 0; ; retries++) {
    try {
      return await attempt(retries);
    } catch (error) {
      if (patience.isFinal?.(error, retries)) throw error;
      const [failedAtMs, askedMs] = [clock.nowMs(), askedPauseMs(error)];
      if (patience.pauseMs) await clock.sleep(patience.pauseMs(retries, error), signal);
      const untilMs = failedAtMs + askedMs;
      if (untilMs > clock.nowMs())
        await (patience.waitOut?.(untilMs, failedAtMs) ?? clock.sleep(untilMs - clock.nowMs(), signal));
      if (signal?.aborted || retries + 1 >= tries || patience.isOver?.()) throw error;
    }
  }
}

/** Doubles from `firstMs` up to `maxMs`, with jitter so that a cluster's agents do not retry in step. */
export function backoffMs(retries: number, firstMs: number, maxMs: number): number {
  return Math.min(maxMs, firstMs * 2 ** retries) * (0.75 + Math.random() / 4);
}

/** Short pauses for a program on this host, none of which reaches past `untilMs`. */
export function pausesUntil(clock: Clock, untilMs: number): (retries: number) => number {
  return (retries) => Math.min(backoffMs(retries, 100, 1000), untilMs - clock.nowMs());
}

/** No retry begins once `untilMs` has passed or `signal` has fired. */
export function retryUntil<T>(
  clock: Clock,
  untilMs: number,
  signal: AbortSignal,
  attempt: () => Promise<T>,
): Promise<T> {
  const patience: Patience = {
    signal,
    pauseMs: pausesUntil(clock, untilMs),
    waitOut: (askedUntilMs) => waitAsAsked(clock, askedUntilMs - clock.nowMs(), untilMs, signal),
    isOver: () => clock.nowMs() >= untilMs,
  };
  return retry(clock, patience, attempt);
}

/** Tries at an even beat, and tells `onFailure` of each failure. Never rejects: says whether it worked before `signal`. */
export function keepTrying(
  clock: Clock,
  intervalMs: number,
  signal: AbortSignal | undefined,
  attempt: () => Promise<unknown>,
  onFailure?: (error: unknown) => void,
): Promise<boolean> {
  const pauseMs = (_: number, error: unknown): number => (onFailure?.(error), intervalMs);
  return retry(clock, { signal, pauseMs }, attempt).then(
    () => true,
    () => false,
  );
}
