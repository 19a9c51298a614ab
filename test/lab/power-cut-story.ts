/** A power cut on three nodes, for the tests and the demo. It judges nothing. */
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { waitUntilArmed, waitUntilReturned } from "./agent.ts";
import { ledgerPods } from "./ledger.ts";
import { waitFor } from "./shell.ts";
import { conditionOf } from "./timeline.ts";
import { connectUps } from "./ups.ts";
import { container, daemonSet, deployment, hostPath, job } from "./workloads.ts";

export const BATCH_PODS = 6;
/** The ledger, the writer, web, a cni on each node, and the Job's. */
const PODS = 6 + BATCH_PODS;

const runbook = readFileSync(new URL("../../docs/power-cut.md", import.meta.url), "utf8");
const linesOfRunbook = [...runbook.matchAll(/^SHUTDOWNCMD "(.*)"$/gm)].map(([, line]) => line);
const lineWith = (words) => linesOfRunbook.find((line) => line.includes(words)).replace(/\b\d+s\b/, "60s");

/** The runbook's own lines, with less time than the default budget. */
export const SHUTDOWN_COMMANDS = { unit: lineWith("poweroff --cluster"), daemonSet: lineWith("poweroff.yaml") };

/** For each wait of the way back, on a machine that runs other labs too. */
const PATIENCE_MS = 120_000;

export const isOfBatch = ({ metadata }) => metadata.labels.app === "batch";
const isReady = (pod) => conditionOf(pod, "Ready")?.status === "True";

function workloads([, ledgerNode, writerNode]) {
  const slow = { containers: [container("main", { onTerm: 1 })] };
  // Its pods cannot restart in place, so their replacements are pending at the cold start.
  const batch = job("batch", { affinity: undefined });
  batch.spec.parallelism = BATCH_PODS;
  return [
    ...ledgerPods(ledgerNode, writerNode),
    deployment("web", slow),
    daemonSet("cni", { ...slow, ...hostPath("/etc/cni/net.d"), nodeSelector: undefined }),
    batch,
  ];
}

/** The nodes have their agents already. node-a is the UPS's primary, node-b has the ledger and node-c its writer. */
export class PowerCut {
  constructor({ controlPlane, timeline, nodes, namespace = "default", progress = (_text) => {} }) {
    Object.assign(this, { controlPlane, timeline, nodes, namespace, progress });
  }

  async prepare(shutdownCommand = SHUTDOWN_COMMANDS.unit) {
    const sinceMs = performance.now();
    await this.controlPlane.create(workloads(this.nodes), this.namespace);
    this.ups = await connectUps(this.nodes, shutdownCommand);
    this.originals = await this.#waitUntilWorking(sinceMs);
  }

  /** Returns when all nodes are off, with the last that `kubectl get pods` showed. */
  async cut() {
    this.cutMs = performance.now();
    this.ups.runLow();
    const signalled = (app) => () => this.all(app, "SIGTERM").length > 0;
    await waitFor("the storage tier", signalled("ledger"), 90_000);
    const [table] = await Promise.all([
      this.#lastTable(),
      // An API server waits for its watches before it exits.
      waitFor("the API to go", () => signalled("kube-apiserver")() || this.#areAllOff(), 90_000).then(() =>
        this.timeline.unwatchCluster(),
      ),
    ]);
    await Promise.all(this.nodes.map((node) => node.waitUntilOff()));
    await this.controlPlane.cutPower();
    this.offMs = performance.now();
    return table;
  }

  /** node-b, then node-a and the control plane, and node-c `lateMs` after those two could take pods. */
  async coldStart(lateMs = 3000) {
    const [a, b, c] = this.nodes;
    this.ups.restoreMains();
    this.progress(`The mains are back. ${b.name} boots first, with no API`);
    await b.boot();
    if (!b.agentIsPod) await waitUntilArmed(b);

    this.progress(`${a.name} and the control plane boot`);
    await a.boot();
    await this.controlPlane.powerOn();
    await this.timeline.watchCluster();
    await Promise.all([a, b].map((node) => node.waitUntilReady()));
    const early = (pods) => pods.filter((pod) => !isOfBatch(pod) && pod.spec.nodeName !== c.name);
    const areBack = async () => early(await this.pods()).filter(isReady).length >= early(this.originals).length;
    await waitFor("the first two nodes' pods", areBack, PATIENCE_MS);
    await sleep(lateMs);

    this.progress(`${c.name} boots late`);
    await c.boot();
    await c.waitUntilReady();
    await Promise.all(this.nodes.map((node) => waitUntilReturned(node, PATIENCE_MS)));
    await this.ups.waitUntilWatched();
    return this.#waitUntilWorking(this.offMs);
  }

  /** Entries of the containers of `app` since the power cut. */
  all(app, what) {
    const where = ({ name }) => name.startsWith(`${app}-`);
    return this.timeline.all({ kind: "container", what, sinceMs: this.cutMs, where });
  }

  /** The records that the writer had confirmed when the last node went off. */
  acknowledged() {
    const where = ({ atMs }) => atMs < this.offMs;
    return this.timeline.all({ what: "ACK", namespace: this.namespace, where });
  }

  /** Those that it could not write in the shutdown. */
  refused() {
    return this.all("writer", "REFUSED").filter(({ atMs }) => atMs < this.offMs);
  }

  async pods() {
    return (await this.controlPlane.get(`/api/v1/namespaces/${this.namespace}/pods`)).items;
  }

  #areAllOff() {
    return this.nodes.every(({ isUp }) => !isUp);
  }

  async #lastTable() {
    const args = ["get", "pods", "-o", "wide", `--namespace=${this.namespace}`, "--request-timeout=2s"];
    for (let table; ; await sleep(500)) {
      const isLast = this.#areAllOff();
      const { status, stdout } = await this.controlPlane.tryKubectl(args);
      if (status !== 0) return table;
      table = stdout;
      if (isLast) return table;
    }
  }

  async #waitUntilWorking(sinceMs) {
    const writes = () => this.timeline.all({ what: "ACK", namespace: this.namespace, sinceMs }).length > 0;
    const allReady = async () => {
      const ready = (await this.pods()).filter(isReady);
      return ready.length === PODS && ready;
    };
    await waitFor("the writer", writes, PATIENCE_MS);
    return waitFor(`${PODS} pods to be Ready`, allReady, PATIENCE_MS);
  }
}
