import { childAbort } from "../../base/abort.ts";
import { endsBy } from "../../base/clock.ts";
import { mayCarryApi } from "../../plan/plan.ts";
import { lastKillOfTier, quarterOfTightTier, tierEnd } from "../bounds.ts";
import { lastHooksAreDue } from "../hook-bounds.ts";
import type { PlannedContext, TierContext } from "../planned-context.ts";
import { stopPod } from "../stop-pod.ts";
import { Traffic } from "../traffic.ts";

/** Gives all of the tier's pods their turn at once. One that is not over by `untilMs` goes on in the background. */
export async function stopPods(context: TierContext, untilMs: number): Promise<void> {
  const { ports, stage, turns, volumes, recorder, lowPriority } = context;
  const readyPods = stage.pods.map(({ pod }) => ports.pods.get(pod.uid) ?? pod).filter(({ ready }) => ready);
  const isAllGoingDown = context.joined?.keepsPods ?? context.record.declared?.cluster;
  const turn = {
    stageEndMs: tierEnd(context),
    lastKillMs: lastKillOfTier(context),
    lastWithdrawalMs: quarterOfTightTier(context),
    lastAskMs: Math.min(context.times.lastKillMs, lastHooksAreDue(context)),
    mayCarryApi: mayCarryApi(stage),
    traffic:
      isAllGoingDown || mayCarryApi(stage) || context.api.endsWithKubelet ? undefined : new Traffic(context, readyPods),
    calledOff: childAbort(context.cancelled, context.ended).signal,
  };
  turns.tierEndMs = turn.stageEndMs;
  recorder.stageStarted(stage);
  // A long grace leaves the least time for queueing.
  const byUrgency = stage.pods.toSorted((a, b) => b.graceMs - a.graceMs);
  const own = byUrgency.map(async (planned) => {
    volumes.turnEnded(planned.pod, await lowPriority.include(stopPod(context, planned, turn)));
  });
  turns.begun.push(...own);
  await endsBy(ports.clock, untilMs, Promise.all(own));
  turn.traffic?.close();
  recorder.stageEnded(stage);
}

export function awaitPods({ ports, turns }: PlannedContext, untilMs: number): Promise<unknown> {
  return endsBy(ports.clock, untilMs, Promise.all(turns.begun));
}

/** After a cancel a stop that hangs is left behind: the kubelet, or the next shutdown, is waiting for the node. */
export function awaitHungPods({ ports, turns, cancelled }: PlannedContext, untilMs: number): Promise<unknown> {
  return endsBy(ports.clock, untilMs, Promise.all(turns.begun), cancelled);
}

/** The kubelet may start before any agent does, and must find no success that the API was not told is none. */
export function removeCutOffContainers(
  { ports, cutOffs, recorder }: PlannedContext,
  untilMs: number,
): Promise<unknown> {
  const stopped = cutOffs.all().filter(({ pod }) => recorder.hasEnded(pod));
  return endsBy(ports.clock, untilMs, Promise.all(stopped.map(({ pod }) => cutOffs.remove(pod))));
}
