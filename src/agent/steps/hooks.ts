/** The operator's after-return hooks. The record tells which have begun, since it alone outlasts a boot. */
import { endsWithin, resultWithin } from "../../base/clock.ts";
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

const DISK_CAP_MS = 2000;
const READY_PATIENCE_MS = 90_000;
const LAST_READY_PATIENCE_MS = 5000;

/** The most that they add to a return. */
export function returnHooksMs(policy: Policy): number {
  const hooks = returnHooks(policy);
  return hooks.length === 0 ? 0 : READY_PATIENCE_MS + sum(hooks.map(({ timeoutMs }) => timeoutMs));
}

export function hasReturnHooks({ ports, keeper }: ReturnContext): boolean {
  return keeper.current !== undefined && returnHooks(ports.settings).length > 0;
}

/** A process that does not stay is soon ended by whoever started it. */
export function readinessForHooks({ ports, membership }: CompletionContext): number {
  return ports.clock.nowMs() + (membership ? READY_PATIENCE_MS : LAST_READY_PATIENCE_MS);
}

/** Each ends by its own time-out. If the return is cut short, the one that runs is left to the next process or shutdown. */
export async function runReturnHooks(context: ReturnContext): Promise<void> {
  const { ports, keeper, cutShort } = context;
  const { clock, log, store } = ports;
  const record = keeper.current;
  if (!record || cutShort.aborted) return;
  const reading = store.readReport(record).catch(warnOf(log, "The hooks are told nothing of the last report"));
  const report = await resultWithin(clock, DISK_CAP_MS, reading);
  for (const hook of returnHooks(ports.settings)) if (!cutShort.aborted) await runOnce(context, record, hook, report);
  if (!report || cutShort.aborted) return;
  const written = store.writeReport(withLaterHooks(report, keeper.current?.returnHooks ?? []));
  await endsWithin(clock, DISK_CAP_MS, written.catch(warnOf(log, "The report lacks the last hooks")), cutShort);
}

async function runOnce(context: ReturnContext, record: ShutdownRecord, hook: Hook, report?: Report): Promise<void> {
  const { ports, keeper, cutShort } = context;
  const { clock, log, site } = ports;
  const { name, when, timeoutMs } = hook;
  const earlier = keeper.current?.returnHooks?.find((other) => other.name === name);
  if (earlier && earlier.result !== "running") return;
  const elapsedMs = (): number => clock.wallTime().getTime() - Date.parse(record.startedAt);
  const begun = earlier ?? { name, when, result: "running", timeoutMs, startMs: elapsedMs() };
  if (!earlier) await note(context, begun);
  if (cutShort.aborted) return;

  const standing = { pods: [], ...report, rebooted: keeper.current !== keeper.ofThisBoot };
  const end = await watchHook(ports, {
    id: runIdOf(record, name),
    // A drill's report is only a draft until its return is over.
    run: earlier ? undefined : runOf(hook, site.nodeName, record, { ...standing, ...(record.drill && NO_OUTCOME) }),
    untilMs: clock.nowMs() + timeoutMs,
    settleMs: HOOK_SETTLE_MS,
    leave: cutShort,
  });
  if (!end || cutShort.aborted) return;
  const ended = { ...begun, ...end, endMs: elapsedMs() };
  const problem = problemOfHook(ended);
  await note(context, ended);
  if (problem) log.warn({ step: problem.step, error: problem.message }, "A step failed");
}

const NO_OUTCOME = { outcome: undefined } as const;

async function note({ ports, keeper, cutShort }: ReturnContext, hook: HookReport): Promise<void> {
  const others = keeper.current?.returnHooks?.filter(({ name }) => name !== hook.name) ?? [];
  const saved = keeper.update({ returnHooks: [...others, hook] });
  logHook(ports.log, hook);
  const warn = warnOf(ports.log, "The record of the last shutdown was not updated");
  await endsWithin(ports.clock, DISK_CAP_MS, saved.catch(warn), cutShort);
}
