/** A pod for each tier on each node, whose times show who waited for whom. */
import { waitFor } from "./shell.ts";
import { container, daemonSet } from "./workloads.ts";

export const RELAY = ["workloads", "storage", "network", "static"];

/**
 * DaemonSets named like `storage-node-a`. `seconds` maps such names to the time from SIGTERM to the exit, or to
 * "ignore". The other pods exit at once.
 */
export function relay(nodes, seconds = {}) {
  return nodes.flatMap(({ name: node }) =>
    RELAY.map((tier) =>
      daemonSet(`${tier}-${node}`, {
        nodeSelector: { "kubernetes.io/hostname": node },
        annotations: { "kubelet-shutdown-agent/tier": tier },
        containers: [container("main", { onTerm: seconds[`${tier}-${node}`] ?? 0 })],
        terminationGracePeriodSeconds: 600,
      }),
    ),
  );
}

/** The timeline's pattern for what that pod's container reports. */
export const runner = (tier, node, what) => ({
  kind: "container",
  what,
  where: ({ name }) => name.startsWith(`${tier}-${node.name}-`),
});

export function waitUntilReady(controlPlane, namespace, count) {
  const isReady = ({ status }) => status.conditions?.some(({ type, status }) => type === "Ready" && status === "True");
  return waitFor(`${count} pods to be ready`, async () => {
    const { items } = await controlPlane.get(`/api/v1/namespaces/${namespace}/pods`);
    return items.filter(isReady).length === count && items;
  });
}
