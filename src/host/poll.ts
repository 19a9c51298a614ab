import type { Clock } from "../shutdown/clock.ts";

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
