/** Which record, and so which deadline, the shutdown at hand runs under. */
import { resultWithin } from "../base/clock.ts";
import { warnOf } from "../base/errors.ts";
import type { ShutdownRecord } from "../model/formats.ts";
import type { Ports } from "../model/ports.ts";
import type { Trigger } from "../model/report.ts";
import { budgetMs } from "../plan/budget.ts";

const LIMIT_READ_CAP_MS = 200;

/** logind's timer runs on the limit of this very moment. The one last seen serves only if that cannot be read. */
export async function newRecord(
  { site, clock, settings, logind, log, declarations }: Ports,
  trigger: Trigger,
  startMs: number,
  lastSeenLimitMs = Infinity,
): Promise<ShutdownRecord> {
  // At once: a shutdown that is cancelled meanwhile must not take the next one's.
  const takenAtMs = clock.nowMs();
  const taking = trigger === "drill" ? Promise.resolve(undefined) : declarations.take();
  const reading = trigger === "bypassed-logind" ? Promise.resolve(Infinity) : logind.limitMs();
  const limitMs = await resultWithin(
    clock,
    LIMIT_READ_CAP_MS,
    reading.catch(warnOf(log, "logind's InhibitDelayMaxSec cannot be read")),
  );
  const found = await resultWithin(clock, LIMIT_READ_CAP_MS, taking);
  const { declared, ageMs = 0, faults = [] } = found ?? {};
  const withinMs = Math.max(0, Math.floor(takenAtMs - ageMs - startMs + (declared?.withinMs ?? Infinity)));
  return {
    bootId: site.bootId,
    trigger,
    startedAt: new Date(clock.wallTime().getTime() - (clock.nowMs() - startMs)).toISOString(),
    startMs,
    deadlineMs: startMs + Math.min(budgetMs(settings), limitMs ?? lastSeenLimitMs, withinMs),
    stoppedKubelet: false,
    released: false,
    missed: [],
    ...(declared && { declared }),
    ...(faults.length > 0 && { declarationFaults: faults }),
  };
}

/** The record of a shutdown that an earlier process had heard of, if that is still the present one. `last` is of this boot. */
export async function inheritedRecord(
  ports: Ports,
  last: ShutdownRecord | undefined,
): Promise<ShutdownRecord | undefined> {
  const { clock, kubelet, log } = ports;
  const record = last?.announcedAgainMs === undefined ? last : await newRecord(ports, "logind", last.announcedAgainMs);
  // A drill is never resumed: the node returns from it, or a real shutdown begins with a deadline of its own.
  if (!record || record.over || record.drill) return undefined;
  if (!record.released && clock.nowMs() < record.deadlineMs) return record;
  // While no agent ran, that shutdown may have been cancelled, the kubelet brought back, and another announced.
  const state = await kubelet.state().catch(warnOf(log, "The kubelet's state cannot be read"));
  return state && !state.stopped && (state.lastStartMs ?? 0) > record.startMs ? undefined : record;
}
