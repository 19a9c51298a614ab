import { childAbort } from "./abort.ts";

export interface Clock {
  /** Monotonic, and the same for every process of one boot, so a deadline survives a restart of the agent. */
  nowMs(): number;
  wallTime(): Date;
  /** Never rejects: an abort ends the sleep early. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
}

/** An abort without a reason makes an exception with a stack trace, and a full node has thousands of waits. */
const WAIT_OVER = "the wait is over";

export const systemClock: Clock = {
  nowMs: () => Number(process.hrtime.bigint() / 1000n) / 1000,
  wallTime: () => new Date(),
  sleep: (ms, signal) =>
    new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", wake);
        resolve();
      };
      const timer = setTimeout(wake, Math.min(Math.max(0, ms), 2 ** 31 - 1));
      if (signal?.aborted) wake();
      else signal?.addEventListener("abort", wake);
    }),
};

/** Waits for `work` until `untilMs` or `orUntil`, and says whether it ended in time. The work goes on either way. */
export async function endsBy(
  clock: Clock,
  untilMs: number,
  work: Promise<unknown>,
  orUntil?: AbortSignal,
): Promise<boolean> {
  const timer = orUntil ? childAbort(orUntil) : new AbortController();
  try {
    return await Promise.race([
      work.then(() => true),
      clock.sleep(untilMs - clock.nowMs(), timer.signal).then(() => false),
    ]);
  } finally {
    timer.abort(WAIT_OVER);
  }
}

export function endsWithin(clock: Clock, ms: number, work: Promise<unknown>, orUntil?: AbortSignal): Promise<boolean> {
  return endsBy(clock, clock.nowMs() + ms, work, orUntil);
}

/** What `work` gives, or undefined if that takes longer than `ms`. */
export async function resultWithin<T>(clock: Clock, ms: number, work: Promise<T>): Promise<T | undefined> {
  return (await endsWithin(clock, ms, work)) ? work : undefined;
}

const DISK_TURNS = 40;

/**
 * As `resultWithin`, but a stall of this process uses up only one of many turns. A slow machine stalls for seconds as
 * it loads code, and one timer would then fire before a healthy disk's answer is taken.
 */
export async function resultOfDisk<T>(clock: Clock, ms: number, work: Promise<T>): Promise<T | undefined> {
  for (let turn = 0; turn < DISK_TURNS; turn++) if (await endsWithin(clock, ms / DISK_TURNS, work)) return work;
  return undefined;
}

/** Asks often at first, as systemd usually takes milliseconds. Says whether `holds` came true in time. */
export async function poll(clock: Clock, timeoutMs: number, holds: () => Promise<boolean>): Promise<boolean> {
  const startMs = clock.nowMs();
  while (!(await holds())) {
    const waitedMs = clock.nowMs() - startMs;
    if (waitedMs >= timeoutMs) return false;
    await clock.sleep(Math.min(100, 5 + waitedMs / 10));
  }
  return true;
}
