import { ControlPlane } from "./control-plane.ts";
import { createBridge } from "./network.ts";
import { LabNode } from "./node.ts";
import { Timeline } from "./timeline.ts";

/** Starts a cluster with Ready nodes. There is no stop: it ends with the namespaces that `runInLab` made. */
export async function startLab({ nodeNames = ["node-a", "node-b"], progress = (_text) => {} } = {}) {
  if (!process.env.KSA_LAB) throw new Error("Real-node tests run inside the lab: npm run test:e2e -- [FILE]");
  const lab = JSON.parse(process.env.KSA_LAB);
  await createBridge();

  progress("Starting etcd, the API server, the controller manager and the scheduler");
  const controlPlane = await ControlPlane.start(lab);
  const timeline = await Timeline.start(controlPlane);

  progress(`Booting ${nodeNames.join(" and ")}`);
  const nodes = [];
  for (const [offset, name] of nodeNames.entries()) {
    nodes.push(await LabNode.create({ name, index: offset + 1, lab, controlPlane, timeline }));
  }
  await Promise.all(nodes.map((node) => node.boot().then(() => node.waitUntilReady())));
  return { controlPlane, timeline, nodes };
}
