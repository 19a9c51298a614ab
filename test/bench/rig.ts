import { readFileSync } from "node:fs";
import { join } from "node:path";
import { LEASES_PATH } from "../../src/kube/leases.ts";
import { AGENT_UNIT, CONFIG_FILE, DEPUTY_UNIT, installAgent, STATE_DIR, waitUntilArmed } from "../lab/agent.ts";
import { Release, RELEASE } from "../lab/chart.ts";
import { nodeObject, startLab } from "../lab/lab.ts";
import { run, waitFor } from "../lab/shell.ts";
import { deployment } from "../lab/workloads.ts";
import { BUILT_IN, DAEMONSET, isAgent, isUnit, WITH_READER } from "./contenders.ts";
import { isReady } from "./outcome.ts";
import { waitUntilCalm } from "./processes.ts";

export { AGENT } from "./contenders.ts";

/** A label for pods of the other node, which a `reset` that spares that node leaves alone. */
export const LASTING = "lasting";

const KUBELET_CONFIG = "/var/lib/kubelet/config.yaml";
/** The agent's defaults. */
const PERIODS = { shutdownGracePeriod: "60s", shutdownGracePeriodCriticalPods: "20s" };
const NO_PERIODS = { shutdownGracePeriod: "0s", shutdownGracePeriodCriticalPods: "0s" };
/** The largest fill, and the DaemonSet's pod. */
const MAX_PODS = 251;
/** Under the lab's 30 s limit the kubelet would take no lock at all. */
const ROOMY_LIMIT = ["/etc/systemd/logind.conf.d/zz-bench.conf", "[Login]\nInhibitDelayMaxSec=100\n"];
/** What a shutdown leaves on disk. The kubelet or the agent would be clearing it away during the next round. */
const REMAINS = ["/var/lib/containerd", "/var/lib/kubelet/pods", "/var/log/pods", "/var/log/containers", STATE_DIR];
const READER_MANIFEST = readFileSync(new URL("../../packaging/reader/cluster-reader.yaml", import.meta.url), "utf8");

/** A cluster whose first node is shut down again and again, each time from the same state. */
export class Rig {
  /** Who holds the lock on `node`: one of CONTENDERS. */
  contender;
  /** Seconds that this round's preparations have taken. */
  spent = {};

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
    return this.controlPlane.create(objects, "default");
  }

  /** Takes effect at once, and lasts until the next `reset`. */
  async configureAgent(config) {
    this.node.write(CONFIG_FILE, config);
    await this.node.sh(`systemctl restart ${AGENT_UNIT}`);
    await waitUntilArmed(this.node);
  }

  async pods() {
    return (await this.controlPlane.get(`/api/v1/namespaces/default/pods?labelSelector=!${LASTING}`)).items;
  }

  #deleteAll(group, kind, query = "") {
    return this.controlPlane.send("DELETE", `${group}/namespaces/default/${kind}?${query}`);
  }

  /** All but the LASTING. */
  async clearPods() {
    for (const kind of ["deployments", "daemonsets", "replicasets"]) await this.#deleteAll("/apis/apps/v1", kind);
    await this.#deleteAll("/api/v1", "services", "fieldSelector=metadata.name!=kubernetes");
    await waitFor("the last round's pods to go", async () => {
      await this.#deleteAll("/api/v1", "pods", `gracePeriodSeconds=0&labelSelector=!${LASTING}`);
      return (await this.pods()).length === 0;
    });
  }

  async #timed(phase, work) {
    const startMs = performance.now();
    await work();
    this.spent[phase] = (performance.now() - startMs) / 1000;
  }

  /** Boots the node afresh, without pods, and with only `contender` on it. The other node goes off, unless spared. */
  async reset(contender, { sparesOtherNode = false } = {}) {
    const machines = sparesOtherNode ? [this.node] : [this.node, this.otherNode];
    this.spent = {};
    await this.#timed("clear", async () => {
      for (const machine of machines.filter(({ isUp }) => isUp)) await machine.cutPower();
      await Promise.all([this.#clearCluster(sparesOtherNode), ...machines.map(clearDisk)]);
    });
    this.timeline.entries.length = 0;
    await this.#timed("boot", () => this.#boot(contender));
    await this.#timed("install", () => this.#install(contender));
  }

  async #clearCluster(sparesOtherNode) {
    const { node, controlPlane } = this;
    if (this.contender === DAEMONSET) await this.#removeChart();
    if (await controlPlane.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/kubelet-shutdown-agent-reader"))
      await controlPlane.kubectl(["delete", "-f", "-"], READER_MANIFEST);
    await this.clearPods();
    if (!sparesOtherNode) await this.#deleteAll("/api/v1", "pods", "gracePeriodSeconds=0");
    // A new Node has no cordon or taint of the last round, whose removal would have to be waited for.
    await controlPlane.send("DELETE", `${LEASES_PATH}?fieldSelector=metadata.name=${node.name}`);
    await controlPlane.send("DELETE", `/api/v1/nodes/${node.name}`);
    await controlPlane.create([nodeObject(node.name)]);
  }

  #release() {
    return new Release({ controlPlane: this.controlPlane, nodes: [this.node] });
  }

  /** The node is off, so the chart's hook could do nothing. `clearDisk` removes what the pod has put there. */
  async #removeChart() {
    const { status, stderr } = await this.#release().tryHelm(["uninstall", RELEASE, "--no-hooks"]);
    if (status !== 0) throw new Error(`helm could not remove the chart:\n${stderr}`);
    await this.controlPlane.send("DELETE", "/api/v1/namespaces/kube-system/pods?gracePeriodSeconds=0");
  }

  async #boot(contender) {
    const { node, controlPlane } = this;
    const periods = contender === BUILT_IN ? PERIODS : NO_PERIODS;
    node.write(KUBELET_CONFIG, { ...JSON.parse(node.read(KUBELET_CONFIG)), ...periods, maxPods: MAX_PODS });
    node.remove(CONFIG_FILE);
    node.agentIsPod = contender === DAEMONSET;
    if (contender === WITH_READER) await controlPlane.kubectl(["create", "-f", "-"], READER_MANIFEST);
    await node.boot();
  }

  async #install(contender) {
    const { node } = this;
    if (isUnit(contender)) await (isUnit(this.contender) ? waitUntilArmed(node) : installAgent(node));
    else if (isUnit(this.contender)) await node.sh("dpkg --purge kubelet-shutdown-agent");
    this.contender = contender;
    await node.waitUntilReady();
    if (contender === DAEMONSET) {
      const release = this.#release();
      await release.apply({ nodeSelector: { "kubernetes.io/hostname": node.name } }, "--disable-openapi-validation");
      await release.waitUntilRolledOut();
    }
    const holders = isAgent(contender) ? "kubelet-shutdown-agent" : contender === BUILT_IN ? "kubelet" : "";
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

  /** Returns the node's pods once all are ready and the machine has calmed down. */
  async settle(count) {
    const pattern = { kind: "pod", namespace: "default", node: this.node.name, where: isReady };
    const areReady = () => new Set(this.timeline.all(pattern).map(({ uid }) => uid)).size >= count;
    await this.#timed("fill", () => waitFor(`${count} pods to be ready`, areReady, 600_000));
    const pods = await this.pods();
    if (pods.length !== count) throw new Error(`The node has ${pods.length} pods instead of ${count}`);
    // A container's end syncs its file system, and would pay for all that the fill has written.
    await this.#timed("sync", () => run("sync", ["--file-system", this.node.root]));
    await this.#timed("settle", waitUntilCalm);
    return pods;
  }
}

async function clearDisk({ root }) {
  await run("rm", ["-rf", "--one-file-system", ...REMAINS.map((path) => join(root, path))]);
  await run("find", [join(root, "etc/systemd/system"), "-name", DEPUTY_UNIT, "-delete"]);
}
