/** The steps that let work in the background finish, before what it needs goes away. */
import { endsBy } from "../../base/clock.ts";
import { quarterOfTightTier } from "../bounds.ts";
import type { ShutdownContext } from "../context.ts";
import type { TierContext } from "../planned-context.ts";

/** A teardown needs the network's pods. */
export function awaitTeardowns({ ports, teardowns }: ShutdownContext, untilMs: number): Promise<unknown> {
  return endsBy(ports.clock, untilMs, teardowns.finish());
}

/** Ends sooner if the API has fallen silent. */
export function awaitWrites({ writes }: ShutdownContext, untilMs: number): Promise<void> {
  return writes.drain(untilMs);
}

export function awaitEvents(context: TierContext, untilMs: number): Promise<void> {
  const { writes } = context;
  const latestMs = quarterOfTightTier(context);
  return latestMs < untilMs
    ? writes.brieflyBy(writes.singleTries(), latestMs)
    : writes.briefly(writes.singleTries(), untilMs);
}

/** An API server that is told to stop waits for its open watches. */
export function closeWatchForApiServer({ ports, stage, cancelled }: TierContext): void {
  const hasApiServer = stage.pods.some(({ pod }) => pod.source !== "api" && pod.name.startsWith("kube-apiserver"));
  if (hasApiServer && !cancelled.aborted) ports.podWatch.pause();
}

/** Not worth holding the host for: the kubelet tears down at boot what is left. */
export function awaitLeftovers({ ports, teardowns, writes }: ShutdownContext, untilMs: number): Promise<unknown> {
  return endsBy(ports.clock, untilMs, Promise.all([teardowns.finishIfFew(), writes.singleTries()]));
}
