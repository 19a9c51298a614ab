import { createHash } from "node:crypto";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { CHART } from "../../packaging/helm/generated.ts";
import { isArmed } from "./agent.ts";
import { attempt, waitFor } from "./shell.ts";
import { conditionOf } from "./timeline.ts";

export const RELEASE = "kubelet-shutdown-agent";

/** The chart's release in the lab's kube-system, through real helm. */
export class Release {
  #nodesWithImage = new Set();

  constructor({ controlPlane, nodes }) {
    Object.assign(this, { controlPlane, nodes, lab: nodes[0].lab });
  }

  tryHelm(args, input?) {
    const common = [`--kubeconfig=${this.controlPlane.adminKubeconfig}`, "--namespace=kube-system"];
    const env = { ...process.env, HOME: join(this.lab.dir, "helm-home") };
    return attempt(this.lab.helm, [...common, ...args], { input, env });
  }

  async #helm(args, input?) {
    const { status, stdout, stderr } = await this.tryHelm(args, input);
    if (status !== 0) throw new Error(`helm ${args.join(" ")} ended with ${status}:\n${stderr}${stdout}`);
    return stdout;
  }

  kubectl(...args) {
    return this.controlPlane.kubectl(["--namespace=kube-system", ...args]);
  }

  async loadImage() {
    for (const node of this.nodes.filter((node) => !this.#nodesWithImage.has(node))) {
      await node.loadAgentImage();
      this.#nodesWithImage.add(node);
    }
  }

  /** Installs or upgrades, and does not wait. */
  async apply(values = {}, ...flags) {
    await this.loadImage();
    await this.#helm(
      ["upgrade", "--install", RELEASE, CHART, "--reset-values", "--values=-", ...flags],
      JSON.stringify(values),
    );
  }

  /** The unit's configuration as the chart takes it: each `url` goes into a Secret. */
  async chartConfig(config) {
    if (!config?.notify) return config;
    const inSecret = async ({ url, ...target }) => {
      if (url === undefined) return target;
      const name = `notices-${createHash("sha256").update(url).digest("hex").slice(0, 8)}`;
      await this.putSecret(name, { url });
      return { ...target, secret: { name, key: "url" } };
    };
    return { ...config, notify: await Promise.all(config.notify.map(inSecret)) };
  }

  putSecret(name, stringData) {
    const secret = { apiVersion: "v1", kind: "Secret", metadata: { name }, stringData };
    return this.controlPlane.kubectl(["--namespace=kube-system", "apply", "-f", "-"], JSON.stringify(secret));
  }

  waitUntilRolledOut() {
    const isRolledOut = async () => {
      const { metadata, status } = await this.controlPlane.get(
        `/apis/apps/v1/namespaces/kube-system/daemonsets/${RELEASE}`,
      );
      const done = Math.min(status.updatedNumberScheduled ?? 0, status.numberAvailable ?? 0);
      if (status.observedGeneration >= metadata.generation && done >= status.desiredNumberScheduled) return true;
      await sleep(400);
      await Promise.all(this.nodes.map((node) => this.#probeIfArmed(node)));
      return false;
    };
    return waitFor("the DaemonSet's rollout", isRolledOut, 120_000, 0);
  }

  /** The kubelet probes every 10 s, but at once when a pod that is not ready changes. */
  async #probeIfArmed(node) {
    const pod = await this.podOn(node);
    if (!pod || conditionOf(pod, "Ready")?.status === "True" || !(await isArmed(node))) return;
    const annotations = { "lab.invalid/probe": String(Date.now()) };
    await this.controlPlane.patch(`/api/v1/namespaces/kube-system/pods/${pod.metadata.name}`, {
      metadata: { annotations },
    });
  }

  /** The API's Service address works only meanwhile, for the hook. So no agent can have relied on it. */
  async uninstall(beforePodsGo = async () => {}) {
    const stopServing = await this.controlPlane.serveServiceAddress();
    await this.#helm(["uninstall", RELEASE, "--ignore-not-found", "--timeout=150s"]).finally(stopServing);
    await beforePodsGo();
    await waitFor("the agents' pods to go", async () => (await this.pods()).length === 0);
  }

  async pods() {
    const selector = `labelSelector=app.kubernetes.io/instance=${RELEASE}`;
    return (await this.controlPlane.get(`/api/v1/namespaces/kube-system/pods?${selector}`)).items;
  }

  async podOn(node) {
    return (await this.pods()).find(({ spec }) => spec.nodeName === node.name);
  }

  /** Through the API server and the kubelet, as an operator does it. */
  async exec(node, ...command) {
    const { metadata } = await this.podOn(node);
    return this.controlPlane.tryKubectl(["--namespace=kube-system", "exec", metadata.name, "--", ...command]);
  }
}
