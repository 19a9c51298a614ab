import { isDeletedByOthers, type Pod } from "../plan/pod.ts";
import { Refusal } from "./errors.ts";
import type { PodEnd } from "./pod-end.ts";
import type { World } from "./ports.ts";

/**
 * One attempt to give a pod its terminal phase, and to finish a delete that someone else began.
 *
 * Every terminal write passes through here, and every attempt checks afresh that the kubelet is stopped and then that
 * no container runs. In that order: only a stopped kubelet keeps the runtime's answer true. A terminal phase on a pod
 * that runs lets a StatefulSet start its second copy.
 */
export async function recordEnd(
  { kubelet, runtime, podApi }: World,
  pod: Pick<Pod, "namespace" | "name" | "uid" | "runtimeUid">,
  end: PodEnd,
  signal: AbortSignal,
): Promise<void> {
  if (!(await kubelet.state()).stopped) throw new Refusal("the kubelet runs again, so the status is left to it");
  const running = (await runtime.containers(pod.runtimeUid)).find(({ state }) => state === "running");
  if (running) throw new Refusal(`container ${running.name} still runs`);

  const stored = await podApi.recordEnd(pod, end, signal);
  if (isDeletedByOthers(stored)) await podApi.deleteNow(pod, signal);
}
