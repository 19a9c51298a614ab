/** What follows once a pod's containers are confirmed to have exited: its report, status, Event and teardown. */
import { endsBy } from "../base/clock.ts";
import { type ContainerEnd, MESSAGES, type NaturalPhase, type PodEnd, REASONS } from "../model/pod-end.ts";
import { type Plan, type PlannedPod, whyLeftPending } from "../plan/plan.ts";
import type { Pod } from "../plan/pod.ts";
import type { ShutdownContext } from "./context.ts";
import { neverRan } from "./exits.ts";
import { recordEnd } from "./final-status.ts";
import type { PlannedContext } from "./planned-context.ts";
import { rejectPod } from "./rejector.ts";
import { takesApiAlong, type Turn } from "./turn.ts";
import type { Withdrawal } from "./withdraw.ts";

const SIGKILL_EXIT_CODE = 137;
/** How long the API has to take a final status, before a cut-off pod's containers are removed instead. */
const STATUS_PATIENCE_MS = 5000;

interface Stopped {
  readonly containers: readonly ContainerEnd[];
  /** Set if the pod had ended by itself. */
  readonly phase: NaturalPhase | undefined;
  readonly withdrawal: Withdrawal | undefined;
}

export function takesStatus(plan: Plan, pod: Pod): boolean {
  return pod.source !== "unmirrored" && !plan.inPlaceOf(pod)?.staysReady;
}

/** Notes the end at once. The rest goes on in the background. */
export function endTurn(context: PlannedContext, planned: PlannedPod, turn: Turn, stopped: Stopped): void {
  const { ports, plan, recorder, progress, cutOffs } = context;
  const { pod } = planned;
  const { containers, phase, withdrawal } = stopped;
  withdrawal?.supersede();
  if (containers.every(neverRan) && !pod.started && !pod.terminal) {
    const reason = whyLeftPending(pod, plan);
    if (reason === undefined) return void rejectPod(context, pod, withdrawal);
    recorder.updatePod(pod, { reason });
    recorder.podEnded(pod, "left", []);
    return context.teardowns.add(pod, Promise.resolve());
  }

  const message = MESSAGES[ports.settings.messages].terminated;
  const inPlace = plan.inPlaceOf(pod);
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

  const recorded = takesStatus(plan, pod)
    ? writeStatus(context, pod, end, turn, withdrawal?.confirmed)
    : Promise.resolve(false);
  if (cutOffs.has(pod)) void settleCutOff(context, pod, end, recorded);
  void recorded.then((acknowledged) => {
    if (acknowledged && !pod.terminal && !phase)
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
export function isSettled({ recorder }: ShutdownContext, pod: Pod): boolean {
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
  if (!takesApiAlong(pod, turn)) {
    // Statuses that go together share the check of the kubelet, and the controllers answer them with one write.
    const due = Promise.all([earlier, context.pacer.nextBatch()]);
    return (await context.statuses.write(pod, end, due)).result === "acknowledged";
  }
  return context.writes.tryOnce(async (signal) => {
    await earlier;
    await recordEnd(context.ports, pod, end, signal);
    context.recorder.updatePod(pod, { api: "acknowledged" });
  });
}
