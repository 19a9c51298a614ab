import { endsBy } from "../../base/clock.ts";
import type { PlannedContext, TierContext } from "../planned-context.ts";

/** From now on each volume is released as soon as its pods have stopped. */
export function beginReleasingVolumes({ volumes }: PlannedContext): void {
  volumes.start();
}

/** Keeps the storage pods running until the workloads have stopped, and their volumes are released. */
export async function awaitWorkloadVolumes(context: TierContext, untilMs: number): Promise<void> {
  const { ports, stage, turns, volumes, recorder, cancelled } = context;
  recorder.stageStarted(stage);
  const released = Promise.all(turns.begun).then(() => volumes.settled());
  await endsBy(ports.clock, untilMs, released, cancelled);
  recorder.stageEnded(stage);
}

export function awaitVolumes({ ports, volumes }: PlannedContext, untilMs: number): Promise<unknown> {
  return endsBy(ports.clock, untilMs, volumes.settled());
}
