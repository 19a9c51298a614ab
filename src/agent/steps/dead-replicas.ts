/** Dead replicas are only clutter, so a policy or webhook that keeps them does not keep the return from its end. */
import { endsBy } from "../../base/clock.ts";
import { awaitsUnmount, type Pod, podName } from "../../plan/pod.ts";
import { ApiWrites } from "../../shutdown/api-writes.ts";
import type { CompletionContext } from "../return-context.ts";

/** A delete that someone else began is the kubelet's to finish, if the pod's volumes may still be mounted. */
export function isDeadReplica(pod: Pod): boolean {
  const replicated = pod.owner?.kind === "ReplicaSet" || pod.owner?.kind === "DaemonSet";
  return pod.source === "api" && pod.terminal && replicated && !pod.keep && !awaitsUnmount(pod);
}

/** Gives up on each at a refusal, and on all once the API has answered none for some seconds. */
export async function deleteDeadReplicas(context: CompletionContext, untilMs: number): Promise<void> {
  const { ports, cutShort, deadReplicas = [] } = context;
  if (deadReplicas.length === 0) return;
  const left = new Set(deadReplicas);
  const writes = new ApiWrites(ports.clock, cutShort);
  const deleting = deadReplicas.map(async (pod) => {
    const delivery = await writes.send((signal) => ports.podApi.deleteNow(pod, signal));
    if ("problem" in delivery) context.deleteProblem = delivery.problem;
    else left.delete(pod);
  });
  await writes.drain(untilMs);
  await writes.close();
  await endsBy(ports.clock, ports.clock.nowMs(), Promise.all(deleting));
  context.deadReplicas = [...left];
}

/** The cluster hears of it once for each shutdown, and not at every later start. */
export async function warnOfDeadReplicas(context: CompletionContext, untilMs: number): Promise<void> {
  const { ports, keeper, writes, deadReplicas = [], deleteProblem = "the API did not answer in time" } = context;
  const [first] = deadReplicas;
  if (!first) return;
  const which = deadReplicas.length === 1 ? podName(first) : `${podName(first)} and ${deadReplicas.length - 1} more`;
  const message = `Terminated pods could not be deleted (${which}): ${deleteProblem}. They do no harm; delete them by hand`;
  ports.log.warn({}, message);
  if (!keeper.current) return;
  const event = { type: "Warning", reason: "DeadReplicasLeft", message } as const;
  await endsBy(
    ports.clock,
    untilMs,
    writes.send((signal) => ports.nodeApi.emit(event, signal)),
  );
}
