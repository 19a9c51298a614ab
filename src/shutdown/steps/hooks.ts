/** The steps that run the operator's hooks. However one ends, the shutdown goes on. */
import type { HookRun } from "../../model/hook-runs.ts";
import type { PodReport } from "../../model/report.ts";
import type { HookMoment } from "../../plan/hooks.ts";
import type { PlannedHook } from "../../plan/hook-times.ts";
import { podRef } from "../../plan/pod.ts";
import { isCalledOff } from "../conditions.ts";
import type { ShutdownContext } from "../context.ts";
import { hookSettleMs } from "../hook-bounds.ts";
import { runIdOf, runOf } from "../hook-facts.ts";
import { killHook, watchHook } from "../hook-watch.ts";
import { firstHooks, hooksAt, hooksBeforeTier } from "../hooks-at.ts";
import type { PlannedContext, TierContext } from "../planned-context.ts";

export function runFirstHooks(context: ShutdownContext, untilMs: number): Promise<void> {
  return runInTurn(context, firstHooks(context), untilMs);
}

export function runHooksBeforeTier(context: TierContext, untilMs: number): Promise<void> {
  return runInTurn(context, hooksBeforeTier(context), untilMs);
}

export function runLastHooks(context: PlannedContext, untilMs: number): Promise<void> {
  return runInTurn(context, hooksAt(context.plan, "after-pods"), untilMs);
}

/** Where `untilMs` leaves too little for all, the earlier ones have their time. After a cancel, the one that runs finishes. */
async function runInTurn(context: ShutdownContext, planned: readonly PlannedHook[], untilMs: number): Promise<void> {
  for (const hook of planned) {
    const result = context.recorder.hook(hook)?.result ?? "waiting";
    if (result === "running") await takeOver(context, hook, untilMs);
    else if (result === "waiting" && !isCalledOff(context)) await begin(context, hook, untilMs);
  }
}

async function begin(context: ShutdownContext, planned: PlannedHook, untilMs: number): Promise<void> {
  const { ports, record, recorder } = context;
  const nowMs = ports.clock.nowMs();
  const timeoutMs = Math.floor(Math.min(planned.allowedMs, untilMs - nowMs));
  if (timeoutMs <= 0) return recorder.hookEnded(planned, { result: "skipped" });
  const standing = { pods: podsAt(context, planned.when), volumes: recorder.volumes() };
  const run = runOf({ ...planned, timeoutMs }, ports.site.nodeName, record, standing);
  // The journal has it before it starts, so no later process starts it again.
  recorder.hookBegun(planned, timeoutMs);
  await follow(context, planned, nowMs + timeoutMs, run);
}

/** A process has died since it began. It still gets its time, and the pods still wait for it. */
function takeOver(context: ShutdownContext, planned: PlannedHook, untilMs: number): Promise<void> {
  const { startMs = 0, timeoutMs = 0 } = context.recorder.hook(planned) ?? {};
  return follow(context, planned, Math.min(untilMs, context.record.startMs + startMs + timeoutMs));
}

async function follow(context: ShutdownContext, planned: PlannedHook, untilMs: number, run?: HookRun): Promise<void> {
  const { ports, record, recorder, ended } = context;
  const id = runIdOf(record, planned.name);
  const end = await watchHook(ports, { id, run, untilMs, settleMs: hookSettleMs(context), leave: ended });
  if (!end) killHook(ports, id);
  recorder.hookEnded(planned, end ?? { result: "interrupted" });
}

/** Before the workloads there is no plan yet, only what the API has told. */
function podsAt({ ports, mode, recorder }: ShutdownContext, when: HookMoment): readonly PodReport[] {
  if (when !== "before-workloads") return recorder.draft().pods;
  return ports.pods
    .all()
    .filter((pod) => !pod.terminal && pod.uid !== ports.site.agentPodUid && mode.takes(pod, true))
    .map((pod) => ({ ...podRef(pod), result: "waiting" }));
}
