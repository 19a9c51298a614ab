import { rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { AGENT_UNIT, CONFIG_FILE, installAgent, waitUntilArmed } from "../lab/agent.ts";
import { startLab } from "../lab/lab.ts";
import { waitFor } from "../lab/shell.ts";
import { asList, deployment } from "../lab/workloads.ts";
import { isReady } from "./outcome.ts";

export const BUILT_IN = "built-in";
export const AGENT = "agent";

const KUBELET_CONFIG = "/var/lib/kubelet/config.yaml";
/** The agent's defaults. */
const PERIODS = { shutdownGracePeriod: "60s", shutdownGracePeriodCriticalPods: "20s" };
const NO_PERIODS = { shutdownGracePeriod: "0s", shutdownGracePeriodCriticalPods: "0s" };
/** Under the lab's 30 s limit the kubelet would take no lock at all. */
const ROOMY_LIMIT = ["/etc/systemd/logind.conf.d/zz-bench.conf", "[Login]\nInhibitDelayMaxSec=100\n"];
/** What a dead pod leaves on disk. The kubelet would be clearing it away during the next round. */
const REMAINS = ["/var/lib/containerd", "/var/lib/kubelet/pods", "/var/log/pods", "/var/log/containers"];
const SETTLE_MS = 10_000;

/** A cluster whose first node is shut down again and again, each time from the same state. */
export class Rig {
  /** Who holds the lock on `node`: BUILT_IN, AGENT, or nobody. */
  contender;

  static async start() {
    const { controlPlane, timeline, nodes } = await startLab({ nodeCount: 2, progress: console.error });
    const [node, otherNode] = nodes;
    node.write(...ROOMY_LIMIT);
    await otherNode.cutPower();
    return Object.assign(new Rig(), { controlPlane, timeline, node, otherNode });
  }

  kubectl(...args) {
    return this.controlPlane.kubectl(args);
  }

  create(...objects) {
    return this.controlPlane.kubectl(["create", "-f", "-"], asList(objects));
  }

  /** Takes effect at once, and lasts until the next `reset`. */
  async configureAgent(config) {
    this.node.write(CONFIG_FILE, config);
    await this.node.sh(`systemctl restart ${AGENT_UNIT}`);
    await waitUntilArmed(this.node);
  }

  async pods() {
    return (await this.controlPlane.get("/api/v1/namespaces/default/pods")).items;
  }

  async clearPods() {
    await this.kubectl("delete", "deployments,daemonsets,replicasets,services", "--all", "--wait=false");
    await waitFor("the last round's pods to go", async () => {
      await this.kubectl("delete", "--raw=/api/v1/namespaces/default/pods?gracePeriodSeconds=0");
      return (await this.pods()).length === 0;
    });
  }

  /** Boots the node afresh, without pods, and with only `contender` on it. */
  async reset(contender) {
    const { node, otherNode } = this;
    for (const machine of [node, otherNode].filter(({ isUp }) => isUp)) await machine.cutPower();
    await this.clearPods();
    for (const { root } of [node, otherNode])
      for (const path of REMAINS) rmSync(join(root, path), { recursive: true, force: true });
    this.timeline.entries.length = 0;

    const periods = contender === BUILT_IN ? PERIODS : NO_PERIODS;
    node.write(KUBELET_CONFIG, { ...JSON.parse(node.read(KUBELET_CONFIG)), ...periods });
    node.remove(CONFIG_FILE);
    await node.boot();
    if (this.contender === AGENT) await waitUntilArmed(node).then(() => node.sh("dpkg --purge kubelet-shutdown-agent"));
    if (contender === AGENT) await installAgent(node);
    this.contender = contender;
    await node.waitUntilReady();
    const holders = { [BUILT_IN]: "kubelet", [AGENT]: "kubelet-shutdown-agent" }[contender] ?? "";
    await waitFor(
      `no lock but "${holders}"`,
      async () => (await node.locks()).map(({ who }) => who).join() === holders,
    );
  }

  /** Runs `count` replicas that exit on SIGTERM, and returns them as `settle` does. */
  async fill(count) {
    await this.deploy(count);
    return this.settle(count);
  }

  async deploy(count) {
    const web = deployment("web", {
      replicas: count,
      terminationGracePeriodSeconds: 30,
      nodeSelector: { "kubernetes.io/hostname": this.node.name },
    });
    await this.create(web);
  }

  /** Returns the pods once all are ready and the node has calmed down. */
  async settle(count) {
    const ready = () => new Set(this.timeline.all({ kind: "pod", where: isReady }).map(({ uid }) => uid));
    await waitFor(`${count} pods to be ready`, () => ready().size >= count, 600_000);
    await sleep(SETTLE_MS);
    const pods = await this.pods();
    if (pods.length !== count) throw new Error(`The node has ${pods.length} pods instead of ${count}`);
    return pods;
  }
}
