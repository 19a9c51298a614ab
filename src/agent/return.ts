import { backoffMs, endsWithin } from "../base/clock.ts";
import { warnOf } from "../base/errors.ts";
import type { Ports } from "../model/ports.ts";
import { type Pod, podName } from "../plan/pod.ts";
import { ApiWrites } from "../shutdown/api-writes.ts";
import type { RecordKeeper } from "../shutdown/record.ts";
import { deliverMissedDelistings, deliverMissedStatuses } from "./missed-writes.ts";

/** Credentials that may never taint are a supported set-up, so the cordon does not wait for this step for ever. */
const TAINT_TRIES = 5;
const KUBELET_RETRY_MS = 1000;
const SAVE_CAP_MS = 1000;

/** The part of the return that must come before the kubelet's start. Cut short by `until`, it drops nothing. Never rejects. */
export async function beginReturn(ports: Ports, keeper: RecordKeeper, until: AbortSignal): Promise<void> {
  const record = keeper.current;
  if (!record) return;
  if (!record.over) keeper.amend({ over: true });
  const deliverStatuses = async (): Promise<void> => {
    if (record.missed.length === 0) return;
    await deliverMissedStatuses(ports, record, until);
    if (!until.aborted) keeper.amend({ missed: [] });
  };
  await Promise.all([deliverStatuses(), deliverMissedDelistings(ports, record, until)]);
}

/**
 * The rest: the kubelet, then the marks. Keeps trying until `until` fires, and says whether it got through. Without
 * `insist`, a kubelet that someone else stopped stays stopped.
 */
export async function completeReturn(
  ports: Ports,
  keeper: RecordKeeper,
  insist: boolean,
  until: AbortSignal,
): Promise<boolean> {
  const { clock, settings, log } = ports;
  const startKubelet = (): Promise<boolean | undefined> =>
    restoreKubelet(ports, insist || keeper.ofThisBoot?.stoppedKubelet === true).then(
      () => true,
      warnOf(log, "The kubelet was not started again"),
    );
  while (!until.aborted && !(await startKubelet())) await clock.sleep(KUBELET_RETRY_MS, until);
  if (until.aborted) return false;
  if (settings.observeOnly && !keeper.current && !insist) return true;
  if (keeper.current?.stoppedKubelet) keeper.amend({ stoppedKubelet: false });

  const afterShutdown = keeper.current !== keeper.ofThisBoot && !keeper.current?.drill;
  if (!(await removeMarks(ports, afterShutdown, until))) return false;
  if (!keeper.current) return true;
  const cleared = keeper.clear().catch(warnOf(log, "The record of the last shutdown was not removed"));
  await endsWithin(clock, SAVE_CAP_MS, cleared, until);
  log.info({}, "The node is back in service");
  return true;
}

/** The recovery timer shows that the agent stopped the kubelet, even when no record does. */
async function restoreKubelet({ kubelet, log }: Ports, wanted: boolean): Promise<void> {
  if (!wanted && !(await kubelet.isRecoveryScheduled())) return;
  await kubelet.start();
  await kubelet.cancelRecovery();
  log.info({}, "Started the kubelet again");
}

/**
 * Takes the agent's marks off the node and its pods, retrying until the API answers or `signal` fires. The marks say
 * themselves whose they are, so this is safe at every start and needs no record. Says whether it got through.
 */
async function removeMarks(ports: Ports, afterShutdown: boolean, signal: AbortSignal): Promise<boolean> {
  const { clock, nodeApi, podApi, settings, log } = ports;
  const writes = new ApiWrites(clock, signal);
  // Even a refusal is tried again: an API server that has only just started refuses what it will soon allow.
  const step = async (
    what: string,
    attempt: (signal: AbortSignal) => Promise<unknown>,
    tries = Infinity,
  ): Promise<boolean> => {
    for (let refusals = 0; refusals < tries; refusals++) {
      const delivery = await writes.send(attempt);
      if (delivery.result !== "refused") return true;
      if (refusals === 0) log.warn({ error: delivery.problem }, `Could not ${what}`);
      await clock.sleep(backoffMs(refusals, 250, 300_000), signal);
    }
    return false;
  };

  const unmarkNode = async (): Promise<void> => {
    // The taints come first: one that is to keep pods away after the boot must be there before the cordon goes.
    const onReturn = afterShutdown ? settings.taintsOnReturn : [];
    const updateTaints = (then: typeof onReturn, tries?: number): Promise<boolean> =>
      step("update the node's taints", (signal) => nodeApi.removeOwnTaints(then, signal), tries);
    const updated = await updateTaints(onReturn, TAINT_TRIES);
    await step("uncordon the node", (signal) => nodeApi.uncordon(signal));
    await step("clear the node's shutdown condition", (signal) => nodeApi.clearShutdownCondition(signal));
    // The API takes other writes by now. If it still refuses, only the agent's own taints, if any, are insisted on.
    if (!updated && !(await updateTaints(onReturn, 1))) await updateTaints([]);
  };
  const unmarkPods = async (): Promise<void> => {
    let marked: Pod[] = [];
    await step("list the node's pods", async (signal) => {
      marked = (await podApi.list(signal)).filter((pod) => pod.mark !== undefined);
    });
    const survivors = marked.filter((pod) => pod.source === "mirror" || !pod.terminal);
    const dead = marked.filter((pod) => !settings.keepTerminatedPods && isDeadReplica(pod));
    await Promise.all([
      ...survivors.map((pod) => step(`unmark ${podName(pod)}`, (signal) => podApi.unmark(pod, signal))),
      ...dead.map((pod) => step(`delete ${podName(pod)}`, (signal) => podApi.deleteNow(pod, signal))),
    ]);
  };
  await Promise.all([unmarkNode(), unmarkPods()]);
  await writes.close();
  return !signal.aborted;
}

function isDeadReplica(pod: Pod): boolean {
  const replicated = pod.owner?.kind === "ReplicaSet" || pod.owner?.kind === "DaemonSet";
  return pod.source === "api" && pod.terminal && replicated && !pod.keep;
}
