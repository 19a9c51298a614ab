import { describeError } from "../base/errors.ts";
import { retryUntil } from "../base/retry.ts";
import {
  type ContainerEnd,
  lastAttempts,
  MESSAGES,
  type NaturalPhase,
  naturalPhase,
  type PodEnd,
  REASONS,
  runsToCompletion,
} from "../model/pod-end.ts";
import type { Container, Ports } from "../model/ports.ts";
import type { PlannedPod } from "../plan/plan.ts";
import type { Pod } from "../plan/pod.ts";
import type { ShutdownContext } from "./context.ts";
import { recordEnd } from "./final-status.ts";
import { NO_GRACE_YET } from "./progress.ts";
import { rejectPod } from "./rejector.ts";
import { type ContainerStop, RUNTIME_LAG_MS, stopContainers } from "./stop-containers.ts";

/** Time for the EndpointSlice controller to act before the stop signal. It is not taken from the pod's grace. */
const ENDPOINT_LEAD_MS = 200;
const SIGKILL_EXIT_CODE = 137;

export interface Turn {
  readonly stageEndMs: number;
  readonly lastKillMs: number;
  readonly mayCarryApi: boolean;
  /** After it, a turn that has not got under way is no longer tried. */
  readonly calledOff: AbortSignal;
}

/**
 * One pod's turn. Resolves with whether its containers are confirmed to have exited; its status and teardown go on in the background.
 * Never rejects: a failure is recorded, and the pod then gets no terminal phase.
 */
export async function stopPod(context: ShutdownContext, planned: PlannedPod, turn: Turn): Promise<boolean> {
  const pod = context.ports.pods.get(planned.pod.uid) ?? planned.pod;
  try {
    await takeTurn(context, { ...planned, pod }, turn);
  } catch (error) {
    context.recorder.problem("stop", describeError(error), pod);
  }
  return context.recorder.hasEnded(pod);
}

async function takeTurn(context: ShutdownContext, planned: PlannedPod, turn: Turn): Promise<void> {
  const { ports, recorder, progress } = context;
  const { clock, runtime } = ports;
  const { pod } = planned;
  if (isSettled(context, pod)) return context.teardowns.add(pod, Promise.resolve());
  const begun = progress.turnOf(pod);
  // A runtime that hangs or restarts for a while must not cost the pod its turn.
  const insist = <T>(ask: () => Promise<T>): Promise<T> => retryUntil(clock, turn.stageEndMs, turn.calledOff, ask);
  const found = await insist(() => runtime.containers(pod.runtimeUid));
  if (pod.started && found.length === 0 && (await insist(() => runtime.sandboxes(pod.runtimeUid))).length === 0) {
    throw new Error(
      "the runtime does not know this pod, so it cannot confirm that it has stopped; check runtimeEndpoint",
    );
  }

  // Without a journal, a mark means that an earlier process may have signalled the pod.
  const signalled = begun?.signalled ?? pod.mark !== undefined;
  const endedByItself = (containers: readonly Container[]): Promise<NaturalPhase | undefined> =>
    signalled ? Promise.resolve(undefined) : phaseReached(ports, pod, containers);
  let phase = await insist(() => endedByItself(found));
  const hasStatus = pod.source !== "unmirrored" && !pod.terminal;
  const withdrawal = hasStatus && !phase ? withdraw(context, planned, turn) : undefined;
  if (withdrawal) await context.writes.briefly(withdrawal.sent);
  if (context.ended.aborted) return;

  // What counts is whether the pod had ended before the first thing that it could notice. In doubt, it had not.
  let lastLook: Promise<unknown> | undefined;
  const lookAgain = async (): Promise<void> => {
    if (runsToCompletion(pod)) phase ??= await endedByItself(await runtime.containers(pod.runtimeUid));
  };

  const graceMs = Math.max(0, Math.min(pod.graceMs ?? Infinity, turn.stageEndMs - clock.nowMs()));
  const leadMs = withdrawal && pod.ready && !begun ? ENDPOINT_LEAD_MS : 0;
  const running = found.filter(({ state }) => state === "running");
  const graceEndMs = begun && begun.graceEndMs !== NO_GRACE_YET ? begun.graceEndMs : clock.nowMs() + leadMs + graceMs;
  const containerIds = [...new Set([...(begun?.containerIds ?? []), ...running.map(({ id }) => id)])];
  const entry = { kind: "turn", pod, graceEndMs, containerIds, signalled } as const;
  const noteSignal = (): void => progress.note({ ...entry, signalled: phase === undefined });
  progress.note(entry);
  recorder.podStopping(pod, graceMs);
  const stops = await stopContainers(context, {
    pod,
    running,
    graceEndMs,
    stageEndMs: turn.stageEndMs + leadMs,
    lastKillMs: turn.lastKillMs,
    outOfTraffic: clock.sleep(leadMs),
    beforeSignal: () => (lastLook ??= lookAgain().then(noteSignal, noteSignal)),
  });
  reportPreStops(context, pod, stops);

  const containers = await retryUntil(clock, clock.nowMs() + RUNTIME_LAG_MS, context.ended, () =>
    confirmExits(context, pod, stops, containerIds),
  );
  withdrawal?.supersede();
  if (containers.length === 0 && !pod.started && hasStatus) return void rejectPod(context, pod, withdrawal?.sent);

  const message = MESSAGES[ports.settings.messages].terminated;
  const end: PodEnd = phase ? { kind: "finished", phase, containers } : { kind: "terminated", message, containers };
  recorder.podEnded(
    pod,
    end.kind,
    containers.map(({ id, name, code, stoppedByAgent }) => ({
      name,
      exitCode: code,
      killed: stoppedByAgent && code === SIGKILL_EXIT_CODE,
      hook: progress.preStopOf(id)?.result,
    })),
  );

  const recorded =
    pod.source === "unmirrored" ? Promise.resolve(false) : writeStatus(context, pod, end, turn, withdrawal?.sent);
  void recorded.then((acknowledged) => {
    if (acknowledged && hasStatus && !phase)
      context.writes.emit({ pod, type: "Normal", reason: REASONS.terminated, message });
  });
  context.teardowns.add(pod, context.writes.briefly(recorded));
}

/** An earlier process has stopped the pod and recorded its end. */
function isSettled({ recorder }: ShutdownContext, pod: Pod): boolean {
  const api = recorder.pod(pod)?.api;
  return api === "acknowledged" || api === "gone";
}

/**
 * The API may go down with such a pod, and the returning kubelet rewrites a mirror's status anyway. So its writes
 * get one try, and are neither waited for, missed nor reported as problems.
 */
function takesApiAlong(pod: Pod, turn: Turn): boolean {
  return pod.source === "mirror" && turn.mayCarryApi;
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

/** Marks the pod and takes it out of traffic. Retries stop at `supersede`, as the final status then says it all. */
function withdraw(
  context: ShutdownContext,
  { pod, withdrawal }: PlannedPod,
  turn: Turn,
): { sent: Promise<unknown>; supersede(): void } {
  const { podApi, settings, clock } = context.ports;
  const deletes = (withdrawal === "delete" && !pod.deleting) || pod.mark === "deleted";
  const message = MESSAGES[settings.messages].terminated;
  const markAndDelete = async (signal: AbortSignal): Promise<void> => {
    await podApi.markDisrupted(pod, "deleted", message, signal);
    await podApi.deleteGracefully(pod, pod.graceMs ?? turn.stageEndMs - clock.nowMs(), signal);
  };
  const attempt = (signal: AbortSignal): Promise<void> =>
    deletes
      ? context.writes.withdrawalSlots(markAndDelete, signal)
      : podApi.markDisrupted(pod, "stopped", message, signal);
  if (takesApiAlong(pod, turn)) return { sent: context.writes.tryOnce(attempt), supersede: () => undefined };

  const retries = new AbortController();
  return { sent: context.writes.write("withdraw", attempt, pod, retries.signal), supersede: () => retries.abort() };
}

async function phaseReached(
  { runtime }: Ports,
  pod: Pod,
  containers: readonly Container[],
): Promise<NaturalPhase | undefined> {
  if (!runsToCompletion(pod)) return undefined;
  const exited = lastAttempts(containers).filter(({ state }) => state === "exited");
  const codes = await Promise.all(
    exited.map(async (container) => [container.name, (await runtime.exitOf(container)).code] as const),
  );
  return naturalPhase(pod, new Map(codes));
}

function reportPreStops(context: ShutdownContext, pod: Pod, stops: readonly ContainerStop[]): void {
  for (const { container, preStopProblem } of stops) {
    if (preStopProblem === undefined) continue;
    context.recorder.problem("preStop", `container ${container.name}: ${preStopProblem}`, pod);
    if (pod.source !== "unmirrored")
      context.writes.emit({ pod, type: "Warning", reason: "FailedPreStopHook", message: "PreStopHook failed" });
  }
}

/** Throws unless the runtime confirms that nothing of the pod runs or is about to. */
async function confirmExits(
  context: ShutdownContext,
  pod: Pod,
  stops: readonly ContainerStop[],
  signalledIds: readonly string[],
): Promise<ContainerEnd[]> {
  const { runtime } = context.ports;
  let containers = await runtime.containers(pod.runtimeUid);

  // The runtime may still be carrying out the kubelet's last start. A stopped sandbox puts an end to that.
  const unsettled = new Set(containers.filter(({ state }) => state !== "exited").map(({ sandboxId }) => sandboxId));
  if (unsettled.size > 0 && !context.ended.aborted && stops.every(({ stopProblem }) => stopProblem === undefined)) {
    await Promise.all([...unsettled].map((id) => runtime.stopSandbox(id)));
    containers = await runtime.containers(pod.runtimeUid);
  }

  const running = containers.find(({ state }) => state === "running");
  if (running) {
    const cause = stops.find(({ container }) => container.id === running.id)?.stopProblem;
    throw new Error(`container ${running.name} still runs`, { cause });
  }
  return Promise.all(
    lastAttempts(containers.filter(({ state }) => state === "exited")).map(async (container) => ({
      id: container.id,
      name: container.name,
      attempt: container.attempt,
      stoppedByAgent: signalledIds.includes(container.id),
      ...(await runtime.exitOf(container)),
    })),
  );
}
