import { childAbort } from "../../base/abort.ts";
import { endsBy } from "../../base/clock.ts";
import { notYet } from "../../base/retry-after.ts";
import { bootTime } from "../../model/boot.ts";
import type { Ports } from "../../model/ports.ts";
import { place } from "../../plan/placement.ts";
import { type Pod, podName } from "../../plan/pod.ts";
import type { ReturnContext } from "../return-context.ts";

const INTERVAL_MS = 500;

/** A pod that is scheduled here before the network and storage are up fails its start, and backs off. */
export async function awaitReadiness(
  { ports, cutShort }: ReturnContext,
  untilMs: number,
  anyway = "is uncordoned anyway",
): Promise<void> {
  const { clock, log, nodeApi, podWatch } = ports;
  const waiting = childAbort(cutShort);
  const { signal } = waiting;
  let awaited = "the kubelet";
  const untilReady = async (): Promise<void> => {
    while (
      !signal.aborted &&
      !(await nodeApi.isReadySince(bootTime(ports), signal).catch(notYet(clock, untilMs, signal)))
    )
      await clock.sleep(INTERVAL_MS, signal);
    // The watch may be backing off from an API that was not up yet.
    if (!signal.aborted) await podWatch.restart();
    while (!signal.aborted && (awaited = unreadyPods(ports).map(podName).join()) !== "")
      await clock.sleep(INTERVAL_MS, signal);
  };
  const isReady = await endsBy(clock, untilMs, untilReady(), cutShort);
  if (!isReady && !cutShort.aborted) log.warn({ unready: awaited }, `The node is not ready in time, and ${anyway}`);
  waiting.abort();
}

function unreadyPods({ pods, settings, site }: Ports): Pod[] {
  return pods
    .all()
    .filter((pod) => !pod.ready && !pod.terminal && !pod.deleting && pod.uid !== site.agentPodUid)
    .filter((pod) => ["storage", "network"].includes(place(pod, settings.rules, site).tier));
}
