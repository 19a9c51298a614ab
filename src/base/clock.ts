/** All that a sleep needs of an AbortSignal. */
export interface Interruption {
  readonly aborted: boolean;
  addEventListener(type: "abort", listener: () => void): void;
  removeEventListener(type: "abort", listener: () => void): void;
}

export interface Clock {
  /** Monotonic, and the same for every process of one boot, so a deadline survives a restart of the agent. */
  nowMs(): number;
  wallTime(): Date;
  /** Never rejects: an abort ends the sleep early. */
  sleep(ms: number, signal?: Interruption): Promise<void>;
}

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

/** Ends one sleep. A full node has thousands of waits, and an AbortController for each is too costly. */
class Alarm implements Interruption {
  aborted = false;
  #wake: (() => void) | undefined;

  readonly ring = (): void => {
    this.aborted = true;
    this.#wake?.();
  };

  addEventListener(_: "abort", wake: () => void): void {
    this.#wake = wake;
  }

  removeEventListener(): void {
    this.#wake = undefined;
  }
}

/** Waits for `work` until `untilMs` or `orUntil`, and says whether it ended in time. The work goes on either way. */
export async function endsBy(
  clock: Clock,
  untilMs: number,
  work: Promise<unknown>,
  orUntil?: AbortSignal,
): Promise<boolean> {
  const alarm = new Alarm();
  if (orUntil?.aborted) alarm.ring();
  else orUntil?.addEventListener("abort", alarm.ring);
  try {
    return await Promise.race([work.then(() => true), clock.sleep(untilMs - clock.nowMs(), alarm).then(() => false)]);
  } finally {
    orUntil?.removeEventListener("abort", alarm.ring);
    alarm.ring();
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
