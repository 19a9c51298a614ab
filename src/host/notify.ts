import { execFile } from "node:child_process";
import { promisify } from "node:util";
import pLimit from "p-limit";
import type { Clock } from "../shutdown/clock.ts";
import { warnOf } from "../shutdown/errors.ts";
import type { Log } from "../shutdown/ports.ts";

const NOTIFY_TIMEOUT_MS = 5000;
/** As the unit's WatchdogSec, for a process to which systemd names none. */
const DEFAULT_PATIENCE_MS = 15_000;
const BEATS_PER_PATIENCE = 4;

/** Node has no datagram sockets, so systemd's own program speaks for it. Does nothing outside a unit. */
async function notify(...fields: readonly string[]): Promise<void> {
  if (process.env["NOTIFY_SOCKET"]) await promisify(execFile)("systemd-notify", fields, { timeout: NOTIFY_TIMEOUT_MS });
}

/** Returns a function that sets the unit's status line and reports it ready. */
export function statusNotifier(log: Log): (status: string) => void {
  const inOrder = pLimit(1);
  return (status) => {
    // A line break would begin a new field of the protocol.
    inOrder(() => notify("READY=1", `STATUS=${status.replace(/\s+/g, " ")}`)).catch(
      warnOf(log, "systemd was not told the status"),
    );
  };
}

/**
 * Shows systemd, for as long as the process lives, that it does not hang. The watchdog does not cover a unit that is
 * being stopped, so from `stopping` on each beat puts the stop timeout off instead.
 */
export async function keepHeartbeat(clock: Clock, log: Log, stopping: AbortSignal): Promise<never> {
  const patienceMs = Number(process.env["WATCHDOG_USEC"]) / 1000 || DEFAULT_PATIENCE_MS;
  for (;;) {
    const extension = stopping.aborted ? [`EXTEND_TIMEOUT_USEC=${Math.round(patienceMs * 1000)}`] : [];
    notify("WATCHDOG=1", ...extension).catch(warnOf(log, "systemd's watchdog was not fed"));
    await clock.sleep(patienceMs / BEATS_PER_PATIENCE);
  }
}
