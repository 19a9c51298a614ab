import { type Pod, podName } from "../plan/pod.ts";
import type { ShutdownRecord } from "../state/formats.ts";
import { ApiWrites } from "./api-writes.ts";
import { backoffMs, endsWithin } from "./clock.ts";
import { warnOf } from "./errors.ts";
import type { World } from "./ports.ts";
import { recordEnd } from "./record-end.ts";

/** The longest that the kubelet's start waits for missed statuses. */
const DELIVERY_CAP_MS = 5000;
/** Credentials that may never taint are a supported set-up, so this one step is given up in the end. */
const TAINT_TRIES = 5;

/**
 * Delivers the final statuses that the API missed, but only if the kubelet has not run since, and drops the rest:
 * once it has, a pod may be healthy again, and a late Failed would kill it. Never rejects.
 */
export async function deliverMissedStatuses(world: World, record: ShutdownRecord): Promise<ShutdownRecord> {
  if (record.missed.length === 0) return record;
  const { clock, kubelet, log, store, site } = world;
  const writes = new ApiWrites(clock);
  let delivered = 0;
  const deliver = async (): Promise<void> => {
    const { lastStartMs } = await kubelet.state();
    if (lastStartMs !== undefined && (record.bootId !== site.bootId || lastStartMs > record.startMs)) return;
    await Promise.all(
      record.missed.map(async ({ pod, end }) => {
        const delivery = await writes.send((signal) => recordEnd(world, pod, end, signal));
        if (!("problem" in delivery)) delivered++;
      }),
    );
  };
  const warn = warnOf(log, "Handling missed statuses failed");
  await endsWithin(clock, DELIVERY_CAP_MS, deliver().catch(warn));
  await writes.close();
  log.info({ delivered, dropped: record.missed.length - delivered }, "Handled the statuses that the API had missed");

  const rest = { ...record, missed: [] };
  await endsWithin(clock, 1000, store.writeShutdown(rest).catch(warn));
  return rest;
}

/** Starts the kubelet if the agent stopped it. The recovery timer says so even when the disk took no record. */
export async function restoreKubelet({ kubelet, site, log }: World, record: ShutdownRecord | undefined): Promise<void> {
  const stoppedInThisBoot = record?.stoppedKubelet === true && record.bootId === site.bootId;
  if (!stoppedInThisBoot && !(await kubelet.isRecoveryScheduled())) return;
  await kubelet.start();
  await kubelet.cancelRecovery();
  log.info({}, "Started the kubelet again");
}

/**
 * Takes the agent's marks off the node and its pods, retrying until the API answers or `signal` fires. The marks say
 * themselves whose they are, so this is safe at every start and needs no record. Says whether it got through.
 */
export async function removeMarks(world: World, afterBoot: boolean, signal: AbortSignal): Promise<boolean> {
  const { clock, nodeApi, podApi, settings, log } = world;
  const writes = new ApiWrites(clock, signal);
  // Even a refusal is tried again: an API server that has only just started refuses what it will soon allow.
  const step = async (
    what: string,
    attempt: (signal: AbortSignal) => Promise<unknown>,
    tries = Infinity,
  ): Promise<void> => {
    for (let refusals = 0; refusals < tries; refusals++) {
      const delivery = await writes.send(attempt);
      if (delivery.result !== "refused") return;
      if (refusals === 0) log.warn({ error: delivery.problem }, `Could not ${what}`);
      await clock.sleep(backoffMs(refusals, 250, 300_000), signal);
    }
  };

  const unmarkNode = async (): Promise<void> => {
    // The taints come first: one that is to keep pods away after the boot must be there before the cordon goes.
    const onReturn = afterBoot ? settings.taintsOnReturn : [];
    await step("update the node's taints", (signal) => nodeApi.removeOwnTaints(onReturn, signal), TAINT_TRIES);
    await step("uncordon the node", (signal) => nodeApi.uncordon(signal));
    await step("clear the node's shutdown condition", (signal) => nodeApi.clearShutdownCondition(signal));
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
