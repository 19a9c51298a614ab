/** Tells whoever supervises the agent, systemd or the image's script, how it is. */
import { execFile } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { promisify } from "node:util";
import pLimit from "p-limit";
import notify from "systemd-notify";
import { replaceFile } from "../base/atomic-file.ts";
import { type Clock, endsWithin } from "../base/clock.ts";
import { formatDuration } from "../base/duration.ts";
import { warnOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { NotifySocket } from "./notify-socket.ts";
import { ownPod, POD_HEARTBEAT_FILE, POD_STATUS_FILE } from "./own-pod.ts";
import { ownUnit, StopTimeout } from "./stop-timeout.ts";

const NOTIFY_TIMEOUT_MS = 5000;
/** As the unit's WatchdogSec, for a process to which systemd names none. */
const DEFAULT_PATIENCE_MS = 15_000;
const BEATS_PER_PATIENCE = 4;

type Notify = (status: string, isFit: boolean, after?: Promise<unknown>) => void;

/** Returns a function that sets the status line. A unit is ready from its first one, and a pod while it `isFit`. */
export function statusNotifier(clock: Clock, log: Log): Notify {
  const inOrder = pLimit(1);
  const tell = async (line: string, isFit: boolean): Promise<void> => {
    if (ownPod()) return replaceFile(POD_STATUS_FILE, `${isFit ? "ready" : "unready"} ${line}\n`);
    if (!process.env["NOTIFY_SOCKET"]) return;
    // One that hangs must not hold back every later status.
    if (!(await endsWithin(clock, NOTIFY_TIMEOUT_MS, notify({ ready: true, status: line }))))
      throw new Error(`systemd-notify did not end within ${formatDuration(NOTIFY_TIMEOUT_MS)}`);
  };
  return (status, isFit, after) => {
    if (after) void inOrder(() => after);
    // A line break would begin a new field of the protocol.
    inOrder(() => tell(status.replace(/\s+/g, " "), isFit)).catch(
      warnOf(log, "The status line was not sent to systemd"),
    );
  };
}

/**
 * Shows, for as long as the process lives, that it does not hang. systemd's watchdog does not cover a unit that is
 * being stopped, so from `stopping` on each beat puts the stop timeout off instead.
 */
export async function keepHeartbeat(clock: Clock, log: Log, stopping: AbortSignal): Promise<never> {
  const patienceMs = Number(process.env["WATCHDOG_USEC"]) / 1000 || DEFAULT_PATIENCE_MS;
  const descriptor = Number(process.env["HEARTBEAT_FD"]) || undefined;
  const socket = process.env["NOTIFY_SOCKET"] && !ownPod() ? new NotifySocket(descriptor) : undefined;
  const beat = async (): Promise<void> => {
    // Never truncated here: the supervisor takes an empty file for a missed beat.
    if (ownPod()) return writeFileSync(POD_HEARTBEAT_FILE, ".", { flag: "a" });
    const extension = stopping.aborted ? [`EXTEND_TIMEOUT_USEC=${Math.round(patienceMs * 1000)}`] : [];
    const fields = ["WATCHDOG=1", ...extension];
    // The systemd-notify package has no way to send these fields.
    if (socket && !socket.send(fields))
      await promisify(execFile)("systemd-notify", fields, { timeout: NOTIFY_TIMEOUT_MS });
  };
  const unit = socket && ownUnit();
  if (unit) void outlastReloads(new StopTimeout(unit), patienceMs, clock, log, stopping);
  for (;;) {
    beat().catch(warnOf(log, "systemd's watchdog got no heartbeat, and may restart the agent"));
    await clock.sleep(patienceMs / BEATS_PER_PATIENCE);
  }
}

/** Begins a beat after `stopping`, so that an ordinary stop writes nothing. A killed process may have left its file. */
export async function outlastReloads(
  timeout: Pick<StopTimeout, "set" | "clear">,
  patienceMs: number,
  clock: Clock,
  log: Log,
  stopping: AbortSignal,
): Promise<never> {
  const attempt = (step: () => void): void => {
    try {
      step();
    } catch (error) {
      warnOf(log, "The unit's stop timeout was not adjusted, so a daemon-reload may cut its stop short")(error);
    }
  };
  const clear = (): void => attempt(() => timeout.clear());
  if (!stopping.aborted) {
    clear();
    await once(stopping, "abort");
  }
  process.once("exit", clear);
  for (const sinceMs = clock.nowMs(); ;) {
    await clock.sleep(patienceMs / BEATS_PER_PATIENCE);
    attempt(() => timeout.set(clock.nowMs() - sinceMs + patienceMs));
  }
}
