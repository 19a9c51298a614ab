import { endsBy } from "../../base/clock.ts";
import { hooksAt } from "../hooks-at.ts";
import type { PlannedContext, TierContext } from "../planned-context.ts";

/** From now on each volume is released as soon as its pods have stopped. */
export function beginReleasingVolumes({ volumes }: PlannedContext): void {
  volumes.start();
}

/** The work of the tier that has no pods. */
export async function awaitWorkloadVolumes(context: TierContext, untilMs: number): Promise<void> {
  context.recorder.stageStarted(context.stage);
  await awaitVolumesSoFar(context, untilMs);
  context.recorder.stageEnded(context.stage);
}

/** Keeps the remaining storage pods running until the pods before them have stopped, and their volumes are off the node. */
export async function awaitVolumesSoFar(context: TierContext, untilMs: number): Promise<void> {
  const { ports, plan, turns, volumes, detaches, peers, cancelled } = context;
  const released = Promise.all(turns.begun).then(() => volumes.settled());
  await endsBy(ports.clock, untilMs, released, cancelled);
  const hasStoragePod = plan.stages.some(({ tier, pods }) => tier === "storage" && pods.length > 0);
  const stopsStorage = hasStoragePod || hooksAt(plan, "before-storage").length > 0;
  // The pod that detaches may also be on a peer, which waits for this node.
  if ((stopsStorage || peers.hasSeenCompany) && !cancelled.aborted)
    await detaches.awaitAll(volumes.delisted(), untilMs);
}

export function awaitVolumes({ ports, volumes }: PlannedContext, untilMs: number): Promise<unknown> {
  return endsBy(ports.clock, untilMs, volumes.settled());
}
