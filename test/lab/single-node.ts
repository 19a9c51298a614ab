import { copyFileSync, cpSync } from "node:fs";
import { join } from "node:path";
import { ControlPlane } from "./control-plane.ts";
import { nodeAddress } from "./network.ts";
import { LabNode } from "./node.ts";
import { waitFor } from "./shell.ts";
import { container, mounting, pod } from "./workloads.ts";

const INDEX = 9;

/** A second cluster, of one node that runs the whole control plane as static pods with no priority. */
export async function startSingleNode({ lab, timeline, name }) {
  const dir = join(lab.dir, `${name}-control-plane`);
  const controlPlane = await ControlPlane.prepare({ dir, binaries: lab.binaries, address: nodeAddress(INDEX) });
  const node = await LabNode.create({ name, index: INDEX, lab, controlPlane, timeline });

  // The folder has the same path inside the node, so the same flags serve.
  cpSync(dir, join(node.root, dir), { recursive: true });
  const { volumes, volumeMounts } = mounting({ [dir]: {}, "/usr": {}, "/lib": {}, "/lib64": {} });
  for (const component of controlPlane.programs) {
    copyFileSync(lab.binaries[component], join(node.root, dir, component));
    const program = [join(dir, component), ...controlPlane.argumentsOf(component)].join(" ");
    const containers = [container("main", { program, volumeMounts })];
    const spec = { nodeName: undefined, affinity: undefined, hostNetwork: true, terminationGracePeriodSeconds: 30 };
    const manifest = pod(component, { ...spec, containers, volumes });
    Object.assign(manifest.metadata, { namespace: "kube-system", labels: { component } });
    node.write(`/etc/kubernetes/manifests/${component}.json`, manifest);
  }

  await node.boot();
  await node.waitUntilReady();
  await waitFor("the controllers", () => controlPlane.get("/api/v1/namespaces/default/serviceaccounts/default"));
  return node;
}
