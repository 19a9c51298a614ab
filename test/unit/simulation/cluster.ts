import { requirement } from "../../../src/plan/selector.ts";

const CONTROLLER_INTERVAL_MS = 1000;
const REPLACING = ["ReplicaSet", "StatefulSet", "DaemonSet"];

/**
 * The controllers, the scheduler and the webhooks, in a scenario that has `webhooks`. A workload is what a controller
 * keeps one pod of. Without the agent the kubelet would start each pod again at boot, so every workload must come back.
 */
export class SimCluster {
  #node;
  #hooks;
  #workloads = [];

  constructor(node) {
    this.#node = node;
    this.#hooks = node.scenario.webhooks ?? [];
    /** As the reader role shows them. */
    this.webhooks = this.#hooks.map(({ judges, backend, spares }, index) => ({
      name: `hook${index}`,
      judges,
      namespaceSelector: [],
      objectSelector: spares.length > 0 ? [requirement("app", "NotIn", spares)] : [],
      backend: { namespace: "default", selector: [requirement("app", "In", [backend])] },
    }));
  }

  /** Takes charge of the pods that are there by now. */
  async run() {
    const node = this.#node;
    if (!node.scenario.webhooks) return;
    this.#workloads = node.pods.map((pod) => ({ app: pod.spec.app, spec: pod.spec, pod, replacements: 0 }));
    for (;;) {
      await node.clock.sleep(CONTROLLER_INTERVAL_MS);
      if (node.apiMode === "up") for (const workload of this.#workloads) this.#reconcile(workload);
    }
  }

  #reconcile(workload) {
    const node = this.#node;
    const { app, spec, pod } = workload;
    if (workload.isOnPeer || !REPLACING.includes(spec.owner)) return;
    if (pod?.object && !pod.object.terminal && !pod.object.deleting) return;
    if (pod && !this.#admits("creation", app)) return;
    workload.pod = undefined;

    const isOfDaemonSet = spec.owner === "DaemonSet";
    const goesToPeer = node.scenario.hasPeer && !spec.isPinned && !isOfDaemonSet;
    const isOpenHere = isOfDaemonSet || (node.kubelet.runs && !node.nodeObject.spec.unschedulable);
    if (!(goesToPeer || isOpenHere) || !this.#admits("binding", app)) return;
    node.note(`${app} is replaced ${goesToPeer ? "on the peer" : "here"}`);
    const name = `${app}-r${++workload.replacements}`;
    if (goesToPeer) workload.isOnPeer = true;
    else workload.pod = node.bind(spec, name, name);
  }

  admitNodeUpdate() {
    if (!this.#admits("node")) throw new Error("failed calling webhook");
  }

  #admits(what, app?) {
    const judging = this.#hooks.filter(
      ({ judges, spares }) => judges.includes(what) && !(what === "creation" && spares.includes(app)),
    );
    const admits = judging.every(({ backend }) => this.#answers(backend));
    if (!admits) this.#node.saw(`a webhook that holds up a ${what === "node" ? "Node update" : what}`);
    return admits;
  }

  /** A backend on this node needs the network's DaemonSets, and on the only node cluster DNS too, where the agent can know of that. */
  #answers(app) {
    const { hasPeer, hasReaderRole } = this.#node.scenario;
    const backend = this.#workloads.find((workload) => workload.app === app);
    const needed = this.#workloads.filter(
      ({ spec }) => spec.tier === "network" && (spec.owner === "DaemonSet" || (hasReaderRole && !hasPeer)),
    );
    return backend.isOnPeer || [backend, ...needed].every(({ pod }) => pod?.runs);
  }

  /** What has not come back. */
  missing() {
    const { scenario, process } = this.#node;
    if (!scenario.webhooks) return [];
    const gone = this.#workloads.filter(({ isOnPeer, pod }) => !isOnPeer && !pod?.runs);
    return [
      ...gone.map(({ app }) => `${app} does not run`),
      ...(process.agent.isReturned ? [] : ["the return has not ended"]),
    ];
  }

  noteWhatCameBack() {
    for (const { app, spec, isOnPeer, replacements } of this.#workloads) {
      const what = this.#hooks.some(({ backend }) => backend === app)
        ? "a backend"
        : `a ${spec.tier} ${spec.owner} pod`;
      this.#node.saw(`${what} ${isOnPeer ? "moved" : replacements > 0 ? "replaced" : "restarted in place"}`);
    }
  }
}
