import { describeError } from "../base/errors.ts";
import { retryUntil } from "../base/retry.ts";
import { mayEndByItself, type NaturalPhase } from "../model/pod-end.ts";
import type { Container, Runtime } from "../model/ports.ts";
import type { PlannedPod } from "../plan/plan.ts";
import type { Pod } from "../plan/pod.ts";
import type { ShutdownContext } from "./context.ts";
import { endTurn, isSettled, takesStatus } from "./end-turn.ts";
import { confirmExits, phaseReached } from "./exits.ts";
import { leaveTraffic } from "./leave-traffic.ts";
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
  const hasStatus = takesStatus(plan, pod) && !pod.terminal;
  const isOwnDelete = pod.mark === "deleted" || begun?.pod.mark === "deleted";
  const byDelete = !plan.inPlaceOf(pod) && ((planned.withdrawal === "delete" && !pod.deleting) || isOwnDelete);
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
  endTurn(context, planned, turn, { containers, phase, withdrawal });
}

function reportPreStops(context: ShutdownContext, pod: Pod, stops: readonly ContainerStop[]): void {
  for (const { container, preStopProblem } of stops) {
    if (preStopProblem === undefined) continue;
    context.recorder.problem("preStop", `container ${container.name}: ${preStopProblem}`, pod);
    if (pod.source !== "unmirrored")
      context.writes.emit({ pod, type: "Warning", reason: "FailedPreStopHook", message: "PreStopHook failed" });
  }
}
