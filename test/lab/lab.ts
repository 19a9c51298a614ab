import { ControlPlane } from "./control-plane.ts";
import { enclosingLab } from "./namespaces.ts";
import { createBridge } from "./network.ts";
import { LabNode } from "./node.ts";
import { Timeline } from "./timeline.ts";

export const namesOfNodes = (count) => Array.from({ length: count }, (_, index) => `node-${(index + 10).toString(36)}`);

/** Starts a cluster with Ready nodes. There is no stop: it ends with the namespaces that it runs in. */
export async function startLab({ nodeCount = 1, featureGates = "", progress = (_text) => {} } = {}) {
  const lab = enclosingLab();
  await createBridge();

  progress("Starting etcd, the API server, the controller manager and the scheduler");
  const controlPlane = await ControlPlane.start(lab, featureGates);
  const timeline = await Timeline.start(controlPlane);

  const nodeNames = namesOfNodes(nodeCount);
  progress(`Booting ${nodeNames.join(", ")}`);
  const nodes = [];
  for (const [offset, name] of nodeNames.entries()) {
    nodes.push(await LabNode.create({ name, index: offset + 1, lab, controlPlane, timeline }));
  }
  for (const node of featureGates ? nodes : [])
    node.write("/etc/default/kubelet", `KUBELET_EXTRA_ARGS=--feature-gates=${featureGates}\n`);
  await Promise.all(nodes.map((node) => node.boot().then(() => node.waitUntilReady())));
  return { controlPlane, timeline, nodes };
}
