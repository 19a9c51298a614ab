import { isDeletedByOthers, type Pod } from "../../plan/pod.ts";
import type { PlannedContext } from "../planned-context.ts";

/**
 * With the kubelet stopped, nobody else would finish a delete. It waits for the pod's volumes, as the kubelet's does:
 * once the pod is gone, its claim may be deleted, and the disk with it.
 */
export function finishOthersDeletes(context: PlannedContext): void {
  const { ports, plan, statuses, volumes, writes, recorder, ended } = context;
  const waiting = new Map<string, Pod>();
  const finish = (pod: Pod): void => {
    if (!pod.terminal || !isDeletedByOthers(pod)) return;
    waiting.set(pod.uid, pod);
    volumes.onceUnmountedFrom(pod, () => {
      // A write of its own, as a delete may hang.
      if (waiting.delete(pod.uid)) void writes.write("delete", (signal) => ports.podApi.deleteNow(pod, signal), pod);
    });
  };
  plan.finished.forEach(finish);
  statuses.onStored(finish);
  ended.addEventListener("abort", () => {
    for (const pod of waiting.values())
      recorder.problem(
        "delete",
        "it stays Terminating until the kubelet is back, as a volume may still be mounted",
        pod,
      );
  });
}
