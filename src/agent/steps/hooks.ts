/** The operator's after-return hooks. The record tells which have begun, since it alone outlasts a boot. */
import { endsWithin, resultOfDisk } from "../../base/clock.ts";
import { warnOf } from "../../base/errors.ts";
import type { ShutdownRecord } from "../../model/formats.ts";
import { problemOfHook, withLaterHooks } from "../../model/hook-faults.ts";
import type { HookReport, Report } from "../../model/report.ts";
import { sum } from "../../plan/budget.ts";
import { type Hook, returnHooks } from "../../plan/hooks.ts";
import type { Policy } from "../../plan/policy.ts";
import { runIdOf, runOf } from "../../shutdown/hook-facts.ts";
import { HOOK_SETTLE_MS, logHook, watchHook } from "../../shutdown/hook-watch.ts";
import type { CompletionContext, ReturnContext } from "../return-context.ts";
import { awaitReadiness } from "./readiness.ts";

const DISK_CAP_MS = 2000;
const SERVICE_PATIENCE_MS = 90_000;
const LAST_SERVICE_PATIENCE_MS = 5000;
const POLL_MS = 100;

/** The most that they add to a return. `stays`: an agent stays in service after it. */
export function returnHooksMs(policy: Policy, stays = true): number {
  const hooks = returnHooks(policy);
  return hooks.length === 0 ? 0 : servicePatienceMs(stays) + sum(hooks.map(({ timeoutMs }) => timeoutMs));
}

/** A process that does not stay is soon ended by whoever started it. */
function servicePatienceMs(stays: boolean): number {
  return stays ? SERVICE_PATIENCE_MS : LAST_SERVICE_PATIENCE_MS;
}

export function hasReturnHooks({ ports, keeper }: ReturnContext): boolean {
  return keeper.current !== undefined && returnHooks(ports.settings).length > 0;
}

export function serviceForHooks({ ports, membership }: CompletionContext): number {
  return ports.clock.nowMs() + servicePatienceMs(membership !== undefined);
}

export function noteUncordoned(context: CompletionContext): void {
  context.isUncordoned = true;
}

export async function awaitService(context: CompletionContext, untilMs: number): Promise<void> {
  const { ports, cutShort } = context;
  await awaitReadiness(context, untilMs, "its after-return hooks run anyway");
  while (!context.isUncordoned && !cutShort.aborted && ports.clock.nowMs() < untilMs)
    await ports.clock.sleep(POLL_MS, cutShort);
}

/** Each ends by its own time-out. If the return is cut short, the one that runs is left to the next process or shutdown. */
export async function runReturnHooks(context: ReturnContext): Promise<void> {
  const { ports, keeper, cutShort } = context;
  const record = keeper.current;
  if (!record || !hasReturnHooks(context) || cutShort.aborted) return;
  const reading = ports.store.readReport(record).catch(warnOf(ports.log, "The last report cannot be read"));
  const report = await resultOfDisk(ports.clock, DISK_CAP_MS, reading);
  for (const hook of returnHooks(ports.settings)) if (!cutShort.aborted) await runOnce(context, record, hook, report);
  // An earlier process may have died between the record and the report.
  if (!cutShort.aborted) await save(context, keeper.current?.returnHooks ?? [], report);
}

async function runOnce(context: ReturnContext, record: ShutdownRecord, hook: Hook, report?: Report): Promise<void> {
  const { ports, keeper, cutShort } = context;
  const { clock, log, site } = ports;
  const { name, when, timeoutMs } = hook;
  const noted = keeper.current?.returnHooks ?? [];
  const [earlier, others] = [noted.find((one) => one.name === name), noted.filter((one) => one.name !== name)];
  if (earlier && earlier.result !== "running") return;
  const elapsedMs = (): number => clock.wallTime().getTime() - Date.parse(record.startedAt);
  const begun = earlier ?? { name, when, result: "running", timeoutMs, startMs: elapsedMs() };
  if (!earlier) {
    await save(context, [...others, begun], report);
    // It has not started, so the next process may start it.
    if (cutShort.aborted) return save(context, others, report);
    logHook(log, begun);
  }

  // A drill's report is only a draft until its return is over.
  const outcome = record.drill ? undefined : report?.outcome;
  const standing = { pods: [], ...report, outcome, rebooted: keeper.current !== keeper.ofThisBoot };
  const end = await watchHook(ports, {
    id: runIdOf(record, name),
    run: earlier ? undefined : runOf(hook, site.nodeName, record, standing),
    untilMs: clock.nowMs() + timeoutMs,
    settleMs: HOOK_SETTLE_MS,
    leave: cutShort,
  });
  if (!end) return;
  const ended = { ...begun, ...end, endMs: elapsedMs() };
  const problem = problemOfHook(ended);
  logHook(log, ended);
  if (problem) log.warn({ step: problem.step, error: problem.message }, "A step failed");
  await save(context, [...others, ended], report);
}

/** Into the report too, each time: the next shutdown replaces the record, and may come at any moment. */
async function save(context: ReturnContext, hooks: readonly HookReport[], report?: Report): Promise<void> {
  const { ports, keeper, cutShort } = context;
  const writes = [
    keeper.update({ returnHooks: [...hooks] }),
    ...(report ? [ports.store.writeReport(withLaterHooks(report, hooks))] : []),
  ];
  const saved = Promise.all(writes).catch(warnOf(ports.log, "What the after-return hooks have done was not saved"));
  await endsWithin(ports.clock, DISK_CAP_MS, saved, cutShort);
}
