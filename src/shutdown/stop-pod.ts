import { endsBy } from "../base/clock.ts";
import { describeError } from "../base/errors.ts";
import { retryUntil } from "../base/retry.ts";
import { MESSAGES, type NaturalPhase, type PodEnd, REASONS, mayEndByItself } from "../model/pod-end.ts";
import type { Container, Runtime } from "../model/ports.ts";
import { type PlannedPod, whyLeftPending } from "../plan/plan.ts";
import type { Pod } from "../plan/pod.ts";
import type { ShutdownContext } from "./context.ts";
import { confirmExits, neverRan, phaseReached } from "./exits.ts";
import { recordEnd } from "./final-status.ts";
import { leaveTraffic } from "./leave-traffic.ts";
import type { PlannedContext } from "./planned-context.ts";
import { NO_GRACE_YET } from "./progress.ts";
import { rejectPod } from "./rejector.ts";
import { type ContainerStop, stopContainers } from "./stop-containers.ts";
import { CONTROLLER_LAG_MS } from "./traffic.ts";
import { latestBeginMs, takesApiAlong, type Turn } from "./turn.ts";
import { withdraw } from "./withdraw.ts";

/** After a longer wait, a container may have ended by itself. */
const STALE_MS = 1000;
const SIGKILL_EXIT_CODE = 137;
/** How long the API has to take a final status, before a cut-off pod's containers are removed instead. */
const STATUS_PATIENCE_MS = 5000;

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

/** A runtime that is not the kubelet's would say of any pod that nothing of it runs. */
async function vouchesFor(runtime: Runtime, { runtimeUid, mayBeForgotten }: Pod): Promise<boolean> {
  if ((await runtime.sandboxes(runtimeUid)).length > 0) return true;
  return mayBeForgotten === true && (await runtime.forgetsAtBoot()) && (await runtime.sandboxes()).length > 0;
}

/** A preStop hook would fail in a container that has ended meanwhile. In doubt, none has. */
async function withoutVainHooks(runtime: Runtime, pod: Pod, containers: Container[]): Promise<Container[]> {
  if (containers.every(({ preStop }) => preStop === undefined)) return containers;
  const listed = await runtime.containers(pod.runtimeUid).catch(() => []);
  const exited = new Set(listed.filter(({ state }) => state === "exited").map(({ id }) => id));
  return containers.map((container) => (exited.has(container.id) ? { ...container, preStop: undefined } : container));
}

async function takeTurn(context: PlannedContext, planned: PlannedPod, turn: Turn): Promise<void> {
  const { ports, plan, recorder, progress, cutOffs } = context;
  const { clock, runtime } = ports;
  const { pod } = planned;
  if (isSettled(context, pod)) return context.teardowns.add(pod, Promise.resolve());
  const begun = progress.turnOf(pod);
  // A runtime that hangs or restarts for a while must not cost the pod its turn.
  const insist = <T>(ask: () => Promise<T>): Promise<T> => retryUntil(clock, turn.stageEndMs, turn.calledOff, ask);
  const found = await insist(() => runtime.containers(pod.runtimeUid));
  const foundAtMs = clock.nowMs();
  if (pod.started && found.length === 0 && !(await insist(() => vouchesFor(runtime, pod)))) {
    throw new Error(
      "the runtime does not know this pod, so it cannot confirm that it has stopped; check runtimeEndpoint",
    );
  }

  // Without a journal, a mark means that an earlier process may have signalled the pod.
  const signalled = begun?.signalled ?? pod.mark !== undefined;
  const endedByItself = (containers: readonly Container[]): Promise<NaturalPhase | undefined> =>
    signalled ? Promise.resolve(undefined) : phaseReached(ports, pod, containers);
  let phase = await insist(() => endedByItself(found));
  const inPlace = plan.inPlaceOf(pod);
  const takesStatus = pod.source !== "unmirrored" && !inPlace?.staysReady;
  const hasStatus = takesStatus && !pod.terminal;
  const isOwnDelete = pod.mark === "deleted" || begun?.pod.mark === "deleted";
  const byDelete = !inPlace && ((planned.withdrawal === "delete" && !pod.deleting) || isOwnDelete);
  const unended = found.filter(({ state }) => state !== "exited");
  const containerIds = [...new Set([...(begun?.containerIds ?? []), ...unended.map(({ id }) => id)])];
  // A delete leaves no mark on the pod, so only the journal tells a successor whose it was.
  const noted: Pod = byDelete ? { ...pod, mark: "deleted" } : pod;
  const opening = {
    kind: "turn",
    pod: noted,
    graceEndMs: begun?.graceEndMs ?? NO_GRACE_YET,
    containerIds,
    signalled,
  } as const;
  progress.note(opening);

  const withdrawal = hasStatus && !phase ? withdraw(context, pod, byDelete, turn) : undefined;
  const hasBegun = opening.graceEndMs !== NO_GRACE_YET || begun?.signalled === true;
  const withdrawnAtMs = withdrawal && (await leaveTraffic(context, pod, hasBegun ? [] : unended, withdrawal, turn));
  const endStop = await context.pacer.admit(unended.length, hasBegun ? -Infinity : latestBeginMs(pod, turn));
  const toStop = clock.nowMs() - foundAtMs > STALE_MS ? await withoutVainHooks(runtime, pod, unended) : unended;
  if (context.ended.aborted) return;

  // What counts is whether the pod had ended before the first thing that it could notice. In doubt, it had not.
  let lastLook: Promise<unknown> | undefined;
  const lookAgain = async (): Promise<void> => {
    if (mayEndByItself(pod)) phase ??= await endedByItself(await runtime.containers(pod.runtimeUid));
  };

  const graceMs = Math.max(0, Math.min(pod.graceMs ?? Infinity, turn.stageEndMs - clock.nowMs()));
  // Even a pod with no time to spare gives the EndpointSlice controller this lead, which is not taken from its grace.
  const leadEndMs = Math.min((withdrawnAtMs ?? -Infinity) + CONTROLLER_LAG_MS, turn.lastWithdrawalMs);
  const leadMs = pod.ready && !hasBegun ? Math.max(0, leadEndMs - clock.nowMs()) : 0;
  const graceEndMs = opening.graceEndMs === NO_GRACE_YET ? clock.nowMs() + leadMs + graceMs : opening.graceEndMs;
  const entry = { ...opening, graceEndMs };
  const noteSignal = (): void => {
    progress.note({ ...entry, signalled: phase === undefined });
    if (!phase)
      cutOffs.note(
        pod,
        found.filter(({ id }) => containerIds.includes(id)),
        graceEndMs,
      );
  };
  progress.note(entry);
  recorder.podStopping(pod, graceMs);
  const stops = await stopContainers(context, {
    pod,
    containers: toStop,
    graceEndMs,
    stageEndMs: turn.stageEndMs + leadMs,
    lastKillMs: turn.lastKillMs,
    calledOff: turn.calledOff,
    outOfTraffic: clock.sleep(leadMs),
    beforeSignal: () => (lastLook ??= lookAgain().then(noteSignal, noteSignal)),
  });
  reportPreStops(context, pod, stops);

  const containers = await confirmExits(context, pod, turn, stops, containerIds).finally(endStop);
  withdrawal?.supersede();
  if (containers.every(neverRan) && !pod.started && !pod.terminal) {
    const reason = whyLeftPending(pod, plan);
    if (reason === undefined) return void rejectPod(context, pod, withdrawal);
    recorder.updatePod(pod, { reason });
    recorder.podEnded(pod, "left", []);
    return context.teardowns.add(pod, Promise.resolve());
  }

  const message = MESSAGES[ports.settings.messages].terminated;
  const common = { containers, ...withdrawal?.toRecord };
  const end: PodEnd = phase
    ? { kind: "finished", phase, ...common }
    : { kind: "terminated", message, ...common, ...(inPlace && { inPlace: true }) };
  if (inPlace?.reason !== planned.inPlace) recorder.updatePod(pod, { restartInPlace: inPlace?.reason });
  const wasIdle = pod.idlesAfterGrace === true && recorder.pod(pod)?.graceMs === pod.graceMs;
  recorder.podEnded(
    pod,
    end.kind,
    containers.map(({ id, name, code, stoppedByAgent }) => ({
      name,
      exitCode: code,
      killed: stoppedByAgent && code === SIGKILL_EXIT_CODE && !wasIdle,
      hook: progress.preStopOf(id)?.result,
    })),
  );

  const recorded = takesStatus ? writeStatus(context, pod, end, turn, withdrawal?.confirmed) : Promise.resolve(false);
  if (cutOffs.has(pod)) void settleCutOff(context, pod, end, recorded);
  void recorded.then((acknowledged) => {
    if (acknowledged && hasStatus && !phase)
      context.writes.emit({ pod, type: "Normal", reason: REASONS.terminated, message });
  });
  context.teardowns.add(pod, context.writes.briefly(recorded));
}

/** After a cancel the return does this, once the API has had another chance. */
async function settleCutOff(context: PlannedContext, pod: Pod, end: PodEnd, recorded: Promise<unknown>): Promise<void> {
  const { ports, times, cutOffs, cancelled, ended } = context;
  const isTerminal = end.kind !== "terminated" || !end.inPlace;
  const dropped = recorded.then(() => isTerminal && isSettled(context, pod) && cutOffs.drop(pod));
  await endsBy(ports.clock, Math.min(ports.clock.nowMs() + STATUS_PATIENCE_MS, times.lastKillMs), dropped, ended);
  if (!cancelled.aborted) await cutOffs.remove(pod);
}

/** The pod is stopped, and the API has its end. */
function isSettled({ recorder }: ShutdownContext, pod: Pod): boolean {
  const api = recorder.pod(pod)?.api;
  return api === "acknowledged" || api === "gone";
}

async function writeStatus(
  context: ShutdownContext,
  pod: Pod,
  end: PodEnd,
  turn: Turn,
  earlier?: Promise<unknown>,
): Promise<boolean> {
  if (!takesApiAlong(pod, turn)) return (await context.statuses.write(pod, end, earlier)).result === "acknowledged";
  return context.writes.tryOnce(async (signal) => {
    await earlier;
    await recordEnd(context.ports, pod, end, signal);
    context.recorder.updatePod(pod, { api: "acknowledged" });
  });
}

function reportPreStops(context: ShutdownContext, pod: Pod, stops: readonly ContainerStop[]): void {
  for (const { container, preStopProblem } of stops) {
    if (preStopProblem === undefined) continue;
    context.recorder.problem("preStop", `container ${container.name}: ${preStopProblem}`, pod);
    if (pod.source !== "unmirrored")
      context.writes.emit({ pod, type: "Warning", reason: "FailedPreStopHook", message: "PreStopHook failed" });
  }
}
