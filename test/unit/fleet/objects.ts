import { STATUS_ANNOTATION } from "../../../src/fleet/annotation.ts";

export const ago = (seconds) => new Date(Date.now() - seconds * 1000).toISOString();
export const noExecute = (state) => ({ key: `node.kubernetes.io/${state}`, effect: "NoExecute" });

/** A Ready node with an armed agent. `status` is what to change in the annotation, or its whole text, or null for none. */
export function nodeObject(name, options = {}) {
  const { ready = "True", since = ago(3600), status = {}, taints, labels, annotations, conditions = [] } = options;
  const published = { version: "1.2.3", bootId: "boot", state: "armed", writtenAt: ago(60) };
  const text = typeof status === "string" ? status : status && JSON.stringify({ ...published, ...status });
  return {
    metadata: { name, resourceVersion: "1", labels, annotations: { [STATUS_ANNOTATION]: text, ...annotations } },
    spec: { taints, unschedulable: options.cordoned },
    status: {
      conditions: [...conditions, ...(ready ? [{ type: "Ready", status: ready, lastTransitionTime: since }] : [])],
      nodeInfo: { bootID: "boot" },
    },
  };
}

/** A node's Lease, on which its agent has said `step`. */
export const leaseObject = (name, step, note = {}) => ({
  kind: "Lease",
  metadata: {
    name,
    namespace: "kube-node-lease",
    labels: { "kubelet-shutdown-agent/step": step },
    annotations: { "kubelet-shutdown-agent/note": JSON.stringify({ budgetMs: 100_000, ...note }) },
  },
});
