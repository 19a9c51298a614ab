/** Sees one run of a hook to its end, in a shutdown or in the return. */
import { childAbort } from "../base/abort.ts";
import { endsBy, endsWithin } from "../base/clock.ts";
import { formatDuration } from "../base/duration.ts";
import { describeError } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import type { ShutdownRecord } from "../model/formats.ts";
import type { HookEnd, HookRun } from "../model/hook-runs.ts";
import type { Ports } from "../model/ports.ts";
import type { HookReport } from "../model/report.ts";
import { runIdOf } from "./hook-facts.ts";

/** A hook that is killed takes a moment to die, and to leave its output. */
export const HOOK_SETTLE_MS = 500;

export interface HookWatch {
  readonly id: string;
  /** Absent if an earlier process has begun it, or died on the point of doing so. */
  readonly run?: HookRun | undefined;
  /** When it is killed. */
  readonly untilMs: number;
  readonly settleMs: number;
  /** Ends the watch, and leaves the hook running. */
  readonly leave: AbortSignal;
}

/** Never rejects, and ends within `settleMs` of `untilMs`. Undefined if it was told to leave. */
export async function watchHook(ports: Ports, watch: HookWatch): Promise<HookEnd | undefined> {
  const { clock, hooks } = ports;
  const { id, run, untilMs, settleMs, leave } = watch;
  const watching = childAbort(leave);
  let end: HookEnd | undefined;
  const follow = async (): Promise<void> => {
    if (run) await hooks.start(run);
    end = await hooks.awaitEnd(id, watching.signal);
  };
  const followed = follow().catch((error: unknown) => {
    killHook(ports, id);
    end = { result: "failed", output: describeError(error) };
  });
  const isLate = !(await endsBy(clock, untilMs, followed, leave)) && !leave.aborted;
  if (isLate) {
    killHook(ports, id);
    await endsWithin(clock, settleMs, followed, leave);
  }
  watching.abort();
  const hasEndedByItself = end?.exitCode !== undefined;
  return isLate && !hasEndedByItself ? { result: "timeout", output: end?.output } : end;
}

/** Should this fail, the host still ends it at its time-out. */
export function killHook({ hooks }: Ports, id: string): void {
  hooks.kill(id).catch(() => undefined);
}

/** What undoes the last shutdown must not go on into the next. */
export function killReturnHooks(ports: Ports, last: ShutdownRecord | undefined): void {
  for (const { name, result } of last?.returnHooks ?? [])
    if (last && result === "running") killHook(ports, runIdOf(last, name));
}

export function logHook(log: Log, { name, when, result, timeoutMs, startMs, endMs, exitCode }: HookReport): void {
  if (result === "running") log.info({ hook: name, when, timeout: formatDuration(timeoutMs) }, "Running hook");
  if (startMs !== undefined && endMs !== undefined)
    log.info({ hook: name, result, exit: exitCode, took: formatDuration(endMs - startMs) }, "Hook ended");
}
