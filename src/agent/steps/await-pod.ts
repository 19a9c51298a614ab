/** A deputy has the kubelet's credentials, which may neither taint the node nor, as a rule, see the other nodes. */
import { keepTrying } from "../../base/retry.ts";
import type { CompletionContext } from "../return-context.ts";

const API_INTERVAL_MS = 2000;
const PATIENCE_MS = 120_000;

export function needsThePodsRights({ ports, keeper, hurried }: CompletionContext): boolean {
  const { daemonSet, settings } = ports;
  if (daemonSet?.role !== "deputy" || hurried || !keeper.current) return false;
  return keeper.current.declared?.cluster === true || settings.taints.length + settings.taintsOnReturn.length > 0;
}

/** The pod cuts this return short, and makes its own. One that cannot start must not keep the node cordoned. */
export async function awaitPod({ ports, cutShort }: CompletionContext): Promise<void> {
  const { clock, log, podApi } = ports;
  log.info({}, "The rest of the return needs the pod's rights, and waits for the pod");
  await keepTrying(clock, API_INTERVAL_MS, cutShort, () => podApi.list(cutShort));
  await clock.sleep(PATIENCE_MS, cutShort);
  if (!cutShort.aborted) log.warn({}, "The pod has not started, so the return goes on with the kubelet's rights");
}

/** The record then stays, as it alone tells a late pod that the taints for the return are due. */
export function leavesTaintsToThePod(context: CompletionContext): boolean {
  return needsThePodsRights(context) && Boolean(context.refusedTaints?.length);
}
