/** Only a kubelet finishes a graceful delete, so the pods that a shutdown has ended stay Terminating while their node is off. */
import pLimit from "p-limit";
import { describeError } from "../base/errors.ts";
import { fieldsOf, listOf } from "../base/untrusted.ts";
import { statusCodeOf } from "../kube/client.ts";
import { awaitsUnmount, type Pod, podName } from "../plan/pod.ts";
import type { ClusterNodes } from "./cluster.ts";
import type { NodeFacts } from "./node-facts.ts";

const CONCURRENCY = 4;

/** By the node's name. */
export type DeadReplicas = ReadonlyMap<string, readonly Pod[]>;

export interface PodRepair {
  readonly node: string;
  readonly pod: string;
  readonly result: "cleared" | "skipped" | "failed";
  readonly detail: string;
}

/** Never rejects: the right to list nodes is all that the command needs. `unlisted` says why some were not looked for. */
export async function findDeadReplicas(
  cluster: ClusterNodes,
  nodes: readonly NodeFacts[],
): Promise<{ found: DeadReplicas; unlisted: string | null }> {
  const off = nodes.filter(
    ({ ready, published, hasShutdownMark }) => ready !== "True" && (hasShutdownMark || published),
  );
  const found = new Map<string, Pod[]>();
  let unlisted: string | null = null;
  await pLimit(CONCURRENCY).map(off, async ({ name }) => {
    if (unlisted !== null) return;
    const ended = await cluster.endedPodsOn(name).catch((error: unknown) => ((unlisted = describeError(error)), []));
    found.set(
      name,
      ended.filter(({ terminal, deleting, mark }) => terminal && deleting && mark !== undefined),
    );
  });
  return { found, unlisted };
}

/** Never rejects. `left` are those that are still there. */
export async function clearDeadReplicas(
  cluster: ClusterNodes,
  found: DeadReplicas,
): Promise<{ pods: PodRepair[]; left: DeadReplicas }> {
  const cleared = new Set<Pod>();
  const all = [...found].flatMap(([node, pods]) => pods.map((pod) => ({ node, pod })));
  const pods = await pLimit(CONCURRENCY).map(all, async ({ node, pod }) => {
    const outcome = await clear(cluster, pod);
    if (outcome.result === "cleared") cleared.add(pod);
    return { node, pod: podName(pod), ...outcome };
  });
  return { pods, left: new Map([...found].map(([node, own]) => [node, own.filter((pod) => !cleared.has(pod))])) };
}

async function clear(cluster: ClusterNodes, pod: Pod): Promise<Pick<PodRepair, "result" | "detail">> {
  if (awaitsUnmount(pod)) {
    const command = `kubectl delete pod --force --namespace ${pod.namespace} ${pod.name}`;
    return {
      result: "skipped",
      detail: `its volumes may still be mounted; once the node is really off, run: ${command}`,
    };
  }
  try {
    const finalizers = listOf(fieldsOf(await cluster.deleteNow(pod), "metadata")["finalizers"]);
    if (finalizers.length > 0)
      return { result: "skipped", detail: `it waits for the finalizer ${finalizers.join(", ")}` };
    return { result: "cleared", detail: "it is deleted" };
  } catch (error) {
    const code = statusCodeOf(error);
    if (code === 404 || code === 409) return { result: "cleared", detail: "it was gone already" };
    return {
      result: "failed",
      detail: describeError(error) + (code === 403 ? "; --repair needs the right to delete pods" : ""),
    };
  }
}
