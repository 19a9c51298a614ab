import { describeError } from "../base/errors.ts";
import { mayEndByItself, type NaturalPhase } from "../model/pod-end.ts";
import type { Container, Runtime } from "../model/ports.ts";
import type { PlannedPod } from "../plan/plan.ts";
import type { Pod } from "../plan/pod.ts";
import type { ShutdownContext } from "./context.ts";
import { endTurn, isSettled, takesStatus } from "./end-turn.ts";
import { confirmExits, phaseReached } from "./exits.ts";
import { leaveTraffic } from "./leave-traffic.ts";
import { type Opening, openTurn } from "./open-turn.ts";
import type { PlannedContext } from "./planned-context.ts";
import { NO_GRACE_YET } from "./progress.ts";
import { type ContainerStop, stopContainers } from "./stop-containers.ts";
import { CONTROLLER_LAG_MS } from "./traffic.ts";
import { latestBeginMs, type Turn } from "./turn.ts";
import { withdraw } from "./withdraw.ts";

/** After a longer wait, a container may have ended by itself. */
const STALE_MS = 1000;

/**
 * One pod's turn. Resolves with whether its containers are confirmed to have exited; its status and teardown go on in the background.
 * Never rejects: a failure is recorded, and the pod then gets no terminal phase.
 */
export async function stopPod(context: PlannedContext, planned: PlannedPod, turn: Turn): Promise<boolean> {
  const pod = context.ports.pods.get(planned.pod.uid) ?? planned.pod;
  try {
    await takeTurn(context, { ...planned, pod }, turn);
  } catch (error) {
    context.recorder.problem("stop", describeError(error), pod);
  }
  return context.recorder.hasEnded(pod);
}

/** A preStop hook would fail in a container that has ended meanwhile. In doubt, none has. */
async function withoutVainHooks(runtime: Runtime, pod: Pod, containers: Container[]): Promise<Container[]> {
  if (containers.every(({ preStop }) => preStop === undefined)) return containers;
  const listed = await runtime.containers(pod.runtimeUid).catch(() => []);
  const exited = new Set(listed.filter(({ state }) => state === "exited").map(({ id }) => id));
  return containers.map((container) => (exited.has(container.id) ? { ...container, preStop: undefined } : container));
}

async function takeTurn(context: PlannedContext, planned: PlannedPod, turn: Turn): Promise<void> {
  const { clock, runtime } = context.ports;
  const { pod } = planned;
  if (isSettled(context, pod)) return context.teardowns.add(pod, Promise.resolve());
  const opening = await openTurn(context, planned, turn);
  const { entry, unended, foundAtMs, byDelete, hasBegun } = opening;

  const needsWithdrawal = takesStatus(context.plan, pod) && !pod.terminal && !opening.phase;
  const withdrawal = needsWithdrawal ? withdraw(context, pod, byDelete, turn) : undefined;
  const withdrawnAtMs = withdrawal && (await leaveTraffic(context, pod, hasBegun ? [] : unended, withdrawal, turn));
  const endStop = await context.pacer.admit(unended.length, hasBegun ? -Infinity : latestBeginMs(pod, turn));
  const toStop = clock.nowMs() - foundAtMs > STALE_MS ? await withoutVainHooks(runtime, pod, unended) : unended;
  if (context.ended.aborted) return;

  const { stops, phase } = await giveGrace(context, pod, turn, opening, toStop, withdrawnAtMs);
  reportPreStops(context, pod, stops);
  const containers = await confirmExits(context, pod, turn, stops, entry.containerIds).finally(endStop);
  endTurn(context, planned, turn, { containers, phase, withdrawal });
}

/** Runs the hooks and sends the signals. `phase` is set if the pod had ended by itself before it could notice either. */
async function giveGrace(
  context: PlannedContext,
  pod: Pod,
  turn: Turn,
  { entry: opened, found, hasBegun, phase }: Opening,
  containers: readonly Container[],
  withdrawnAtMs: number | undefined,
): Promise<{ stops: ContainerStop[]; phase: NaturalPhase | undefined }> {
  const { ports, recorder, progress, cutOffs } = context;
  const { clock, runtime } = ports;
  const graceMs = Math.max(0, Math.min(pod.graceMs ?? Infinity, turn.stageEndMs - clock.nowMs()));
  // Even a pod with no time to spare gives the EndpointSlice controller this lead, which is not taken from its grace.
  const leadEndMs = Math.min((withdrawnAtMs ?? -Infinity) + CONTROLLER_LAG_MS, turn.lastWithdrawalMs);
  const leadMs = pod.ready && !hasBegun ? Math.max(0, leadEndMs - clock.nowMs()) : 0;
  const graceEndMs = opened.graceEndMs === NO_GRACE_YET ? clock.nowMs() + leadMs + graceMs : opened.graceEndMs;
  const entry = { ...opened, graceEndMs };

  // In doubt, the pod had not ended.
  let lastLook: Promise<unknown> | undefined;
  const lookAgain = async (): Promise<void> => {
    if (mayEndByItself(pod) && !opened.signalled)
      phase ??= await phaseReached(ports, pod, await runtime.containers(pod.runtimeUid));
  };
  const noteSignal = (): void => {
    progress.note({ ...entry, signalled: phase === undefined });
    const signalled = found.filter(({ id }) => entry.containerIds.includes(id));
    if (!phase) cutOffs.note(pod, signalled, graceEndMs);
  };

  progress.note(entry);
  recorder.podStopping(pod, graceMs);
  const stops = await stopContainers(context, {
    pod,
    containers,
    graceEndMs,
    stageEndMs: turn.stageEndMs + leadMs,
    lastKillMs: turn.lastKillMs,
    calledOff: turn.calledOff,
    outOfTraffic: clock.sleep(leadMs),
    beforeSignal: () => (lastLook ??= lookAgain().then(noteSignal, noteSignal)),
  });
  return { stops, phase };
}

function reportPreStops(context: ShutdownContext, pod: Pod, stops: readonly ContainerStop[]): void {
  for (const { container, preStopProblem } of stops) {
    if (preStopProblem === undefined) continue;
    context.recorder.problem("preStop", `container ${container.name}: ${preStopProblem}`, pod);
    if (pod.source !== "unmirrored")
      context.writes.emit({ pod, type: "Warning", reason: "FailedPreStopHook", message: "PreStopHook failed" });
  }
}
