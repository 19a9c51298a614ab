/** One container's stop signal and grace, which hold through a restart of the runtime. */
import { childAbort } from "../base/abort.ts";
import { endsBy } from "../base/clock.ts";
import { RuntimeAway } from "../base/errors.ts";
import { pausesUntil, retry, retryUntil } from "../base/retry.ts";
import type { Container } from "../model/ports.ts";
import type { ShutdownBasis } from "./context.ts";

/**
 * How long a failed or stale answer about a stop is asked for again. When a container ends by itself, containerd may
 * fail the call to stop it ("ttrpc: closed"), and lists it as running for a moment longer.
 */
export const RUNTIME_LAG_MS = 2000;
const WATCH_INTERVAL_MS = 200;

type Stopper = Pick<ShutdownBasis, "ports" | "progress" | "ended">;

/**
 * As the runtime's `stopContainer`. A runtime that has restarted has forgotten its signal and the grace, so the agent
 * then times the grace itself, and sends no second signal.
 */
export async function signalAndAwait(
  stopper: Stopper,
  container: Container,
  graceMs: number,
  limitMs: number,
): Promise<void> {
  const { ports, progress, ended } = stopper;
  const { clock, runtime } = ports;
  const limitAtMs = clock.nowMs() + limitMs;
  let graceEndMs = clock.nowMs() + graceMs;
  let failedAtMs: number | undefined;
  const ask = (): Promise<void> => {
    // No grace is spent while no request has reached the runtime.
    if (failedAtMs === undefined) graceEndMs = clock.nowMs() + graceMs;
    return runtime.stopContainer(container, graceEndMs - clock.nowMs(), limitAtMs - clock.nowMs());
  };
  const isFinal = (error: unknown): boolean => {
    if (!(error instanceof RuntimeAway)) return clock.nowMs() >= (failedAtMs ??= clock.nowMs()) + RUNTIME_LAG_MS;
    if (error.inMidCall || failedAtMs !== undefined) progress.note({ kind: "signal", containerId: container.id });
    return progress.mayHaveSignal(container.id);
  };
  const isOver = (): boolean => clock.nowMs() >= limitAtMs;

  try {
    if (!progress.mayHaveSignal(container.id))
      return await retry(clock, { signal: ended, isFinal, isOver, pauseMs: pausesUntil(clock, limitAtMs) }, ask);
  } catch (error) {
    if (ended.aborted) throw error;
  }
  if (await exitsBy(stopper, container, Math.min(graceEndMs, limitAtMs))) return;
  if (ended.aborted) throw new Error("the shutdown ended while the container was still stopping");
  await retryUntil(clock, clock.nowMs() + RUNTIME_LAG_MS, ended, () => runtime.killContainer(container));
}

async function exitsBy({ ports, ended }: Stopper, { id, podUid }: Container, untilMs: number): Promise<boolean> {
  const { clock, runtime } = ports;
  const watching = childAbort(ended);
  const mayRun = async (): Promise<boolean> =>
    (await runtime.containers(podUid)).some((container) => container.id === id && container.state === "running");
  const watch = async (): Promise<void> => {
    while (!watching.signal.aborted && (await mayRun().catch(() => true)))
      await clock.sleep(WATCH_INTERVAL_MS, watching.signal);
  };
  const hasEnded = await endsBy(clock, untilMs, watch(), ended);
  watching.abort();
  return hasEnded && !ended.aborted;
}
