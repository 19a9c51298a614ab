/** What a shutdown that was cut short has left undone for its cut-off pods. */
import { childAbort } from "../../base/abort.ts";
import { endsBy } from "../../base/clock.ts";
import { warnOf } from "../../base/errors.ts";
import type { CutOffPod } from "../../model/formats.ts";
import type { Container } from "../../model/ports.ts";
import { podName } from "../../plan/pod.ts";
import { removeFalseSuccesses } from "../../shutdown/cut-offs.ts";
import { Progress } from "../../shutdown/progress.ts";
import { signalAndAwait } from "../../shutdown/signal-container.ts";
import { MIN_STOP_MS } from "../../shutdown/stop-containers.ts";
import type { CompletionContext, ReturnContext } from "../return-context.ts";

/** For a container's kill, its sidecars' stop, and the removal. */
const AFTER_GRACE_MS = 2 * MIN_STOP_MS;

/** For those that have exited, which after a boot is all of them. */
export function removeCutOffContainers(context: ReturnContext, untilMs: number): Promise<void> {
  const { ports } = context;
  return settleEach(context, untilMs, async (entry, signal) => {
    if ((await runningOf(context, entry)).length > 0) return false;
    await removeFalseSuccesses(ports, entry, signal);
    return true;
  });
}

/** A container that still uses its grace would exit under the returned kubelet's eyes, so its stop is finished first. */
export async function finishCutOffPods(context: CompletionContext, graceEndMs: number): Promise<void> {
  const { ports, keeper, cutShort, preStops } = context;
  const { clock, journal } = ports;
  const killMs = Math.max(graceEndMs, clock.nowMs() + MIN_STOP_MS);
  const earlier = journal.read();
  await settleEach(context, killMs + AFTER_GRACE_MS, async (entry, ended) => {
    const stopper = { ports, ended, progress: new Progress(journal, earlier, new Map(), ended) };
    const stop = (containers: readonly Container[], ms: number): Promise<unknown> => {
      ended.throwIfAborted();
      return Promise.all(containers.map((container) => signalAndAwait(stopper, container, ms, ms)));
    };
    const endMs = Math.min(entry.graceEndMs, killMs);
    const running = await runningOf(context, entry);
    await endsBy(clock, endMs, Promise.all(running.flatMap(({ id }) => preStops?.get(id) ?? [])), ended);
    const cutOff = running.filter(({ id }) => entry.containerIds.includes(id));
    await stop(cutOff, Math.max(MIN_STOP_MS, endMs - clock.nowMs()));
    if (entry.neverRestarts) await stop(await runningOf(context, entry), MIN_STOP_MS);
    await removeFalseSuccesses(ports, entry, ended);
    return true;
  });
  // Once the kubelet runs, a container of these pods may be a new one.
  if (!cutShort.aborted && keeper.current?.cutOff?.length) keeper.amend({ cutOff: [] });
}

/** None unless the pod still has a container that was cut off. */
async function runningOf({ ports }: ReturnContext, { pod, containerIds }: CutOffPod): Promise<Container[]> {
  const containers = await ports.runtime.containers(pod.runtimeUid);
  return containers.some(({ id }) => containerIds.includes(id))
    ? containers.filter(({ state }) => state === "running")
    : [];
}

/** Takes those out of the record of which `settle` says that they are done. Beside a running kubelet it is too late for any. */
async function settleEach(
  { ports, keeper, cutShort }: ReturnContext,
  untilMs: number,
  settle: (entry: CutOffPod, signal: AbortSignal) => Promise<boolean>,
): Promise<void> {
  const { clock, kubelet, log, pods } = ports;
  const open = new Set(keeper.current?.cutOff);
  if (open.size === 0) return;
  const scope = childAbort(cutShort);
  const settleAll = async (): Promise<void> => {
    await kubelet.keepStopped(untilMs - clock.nowMs());
    if (!(await kubelet.state()).stopped) return open.clear();
    const settling = [...open].map(async (entry) => {
      const warn = warnOf(log, `The interrupted pod ${podName(entry.pod)} may count as completed; check its work`);
      if (pods.get(entry.pod.uid)?.terminal || (await settle(entry, scope.signal).catch(warn))) open.delete(entry);
    });
    await Promise.all(settling);
  };
  await endsBy(
    clock,
    untilMs,
    settleAll().catch(warnOf(log, "Interrupted Jobs may count as completed; check their work")),
    cutShort,
  );
  scope.abort();
  if (!cutShort.aborted) keeper.amend({ cutOff: [...open] });
}
