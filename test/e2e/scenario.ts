import { basename } from "node:path";
import { beforeEach, expect } from "vitest";
import { DEPUTY_DIR } from "../../src/base/paths.ts";
import {
  AGENT_UNIT,
  agentLog,
  configFor,
  configureAgent,
  DEPUTY_UNIT,
  BRAKE_UNIT,
  installAgent,
  STATE_DIR,
  waitUntilArmed,
  waitUntilReturned,
} from "../lab/agent.ts";
import { Release } from "../lab/chart.ts";
import { startLab } from "../lab/lab.ts";
import { enclosingLab } from "../lab/namespaces.ts";
import { keepApartFromOtherLabs } from "../lab/neighbours.ts";
import { waitFor } from "../lab/shell.ts";
import { asList } from "../lab/workloads.ts";

export const TERMINATED = "Pod was terminated in response to node shutdown.";
export const REJECTED = "Pod was rejected as node is shutting down.";

export const isTerminal = ({ object }) => ["Succeeded", "Failed"].includes(object.status.phase);

/** Settings for a shutdown that must reach its deadline soon. The budget is the two periods plus five seconds. */
export function shortPeriods(workloadSeconds, volumeSeconds = 0) {
  const tierGracePeriods = { volumes: `${volumeSeconds}s`, storage: "0s", network: "0s", static: "0s", etcd: "0s" };
  return { shutdownGracePeriod: `${workloadSeconds}s`, shutdownGracePeriodCriticalPods: "0s", tierGracePeriods };
}

let scenarios = 0;
let current;
let lab;
const labOptions = {};
let startCluster = startLab;

/** Call at the top of a test file whose cluster needs more than node-a. `s.otherNode` is node-b, and `s.nodes` has all. */
export function withNodes(count) {
  labOptions.nodeCount = count;
}

/** Call at the top of a test file whose API server and kubelets need them. */
export function withFeatureGates(gates) {
  labOptions.featureGates = gates;
}

/** Call at the top of a test file. They are added to the configuration of node-a's kubelet. */
export function withKubeletSettings(settings) {
  labOptions.firstKubelet = settings;
}

/** Call at the top of a test file whose control plane is to be static pods. It can have only one scenario. */
export function withControlPlaneOnNodes() {
  labOptions.controlPlaneOnNodes = true;
}

/** Call at the top of a test file. `start` stands in for `startLab`: it takes the same options, and gives the same. */
export function withCluster(start) {
  startCluster = start;
}

/** What the lab has fetched and built, with what test/hosts/parts.ts has for this file laid over it. */
function partsOfThisFile() {
  const { hosts, ...parts } = enclosingLab();
  return { ...parts, ...hosts?.[basename(expect.getState().testPath, ".test.ts")] };
}

async function startFilesLab() {
  const during = await keepApartFromOtherLabs(partsOfThisFile());
  const started = await during("setUp", () => startCluster({ ...labOptions, lab: partsOfThisFile() }));
  return { ...started, release: new Release(started), during };
}

/** For `describe.each`: the two ways to install the agent, as options of `beginScenario`. */
export const BOTH_FORMS = [
  ["the unit", { asPod: false }],
  ["the DaemonSet", { asPod: true }],
];

/** `agentIsPod` is undefined while the nodes have no agent at all. */
async function switchForm({ nodes, release }, asPod) {
  const wasPod = nodes[0].agentIsPod;
  if (wasPod === asPod) return;
  if (wasPod) await release.uninstall();
  if (wasPod === false) await Promise.all(nodes.map((node) => node.sh("dpkg --purge kubelet-shutdown-agent")));
  for (const node of nodes) node.agentIsPod = asPod;
  if (!asPod) await Promise.all(nodes.map(installAgent));
}

/** Call once in each test file: a failure then prints what happened. */
export function explainFailures() {
  beforeEach(({ onTestFailed }) => onTestFailed(() => current?.explain()));
}

/** A clean start on the file's lab: all nodes up, no pods, and node-a's agent armed with `config` (default: no file). */
export async function beginScenario(config?, { asPod = false } = {}) {
  const { nodes, ...parts } = await (lab ??= startFilesLab());
  const [node, otherNode] = nodes;
  await parts.during("setUp", async () => {
    await current?.clear();
    current = Object.assign(new Scenario(), { ...parts, nodes, node, otherNode, namespace: `test-${++scenarios}` });
    await Promise.all(nodes.filter(({ isUp }) => !isUp).map((node) => current.boot(node)));
    const setUp = async () => {
      await switchForm({ nodes, release: parts.release }, asPod);
      await current.configure(config);
      await current.waitUntilInService();
    };
    await current.explaining(setUp());
    await createNamespace(parts.controlPlane, current.namespace);
  });
  current.sinceMs = performance.now();
  return current;
}

/** No pod is admitted to it until the controllers have made its default account. */
async function createNamespace(controlPlane, name) {
  await controlPlane.send("POST", "/api/v1/namespaces", { metadata: { name } });
  await waitFor("the default account", () => controlPlane.get(`/api/v1/namespaces/${name}/serviceaccounts/default`));
}

class Scenario {
  sinceMs = performance.now();
  #undo = [];
  #explained = false;
  #earlierLog = "";
  #configuredAt;

  /** Runs before the next scenario, even if this one has failed. */
  afterwards(undo) {
    this.#undo.unshift(undo);
  }

  async clear() {
    for (const undo of this.#undo) await undo();
    const deleteAll = (group, kind, query = "") =>
      this.controlPlane.send("DELETE", `${group}/namespaces/${this.namespace}/${kind}?${query}`);
    for (const kind of ["deployments", "statefulsets", "daemonsets", "replicasets"])
      await deleteAll("/apis/apps/v1", kind);
    await deleteAll("/apis/batch/v1", "jobs", "propagationPolicy=Background");
    await deleteAll("/api/v1", "services");
    await waitFor("the last scenario's pods to go", async () => {
      await deleteAll("/api/v1", "pods", "gracePeriodSeconds=0");
      return (await this.pods()).length === 0;
    });
    const hasOwnPods = this.controlPlane.isKubeadms || this.node.standIn;
    const spared = hasOwnPods ? 'namespace"==kube-system' : 'name"~=^kubelet-shutdown-agent';
    // Otherwise the kubelet would still be stopping these when the next scenario shuts the node down.
    for (const node of this.nodes.filter(({ isUp }) => isUp)) {
      // Under the cgroupfs driver, which some stand-ins have, containers are no units.
      const [listAll, kill] = node.standIn
        ? ["ctr --namespace k8s.io tasks list --quiet", "-n1 ctr --namespace k8s.io tasks kill --all --signal KILL"]
        : [
            `systemctl list-units --plain --no-legend 'cri-containerd-*.scope' | cut -d" " -f1`,
            "systemctl kill --signal=KILL",
          ];
      await node.sh(`
        spared=$(ctr --namespace k8s.io containers list --quiet 'labels."io.kubernetes.pod.${spared}')
        ${listAll} | grep -vF "\${spared:-none}" | xargs -r ${kill} || true`);
    }
  }

  /** Of the unit, only node-a's unless `nodes` says otherwise. The DaemonSet has one configuration for all. */
  async configure(config, nodes = [this.node]) {
    if (this.node.agentIsPod) {
      this.#configuredAt = new Date();
      await this.release.apply(
        { config: await this.release.chartConfig(configFor(this.node, config)), maxUnavailable: this.nodes.length },
        "--disable-openapi-validation",
      );
      return this.release.waitUntilRolledOut();
    }
    if (nodes.includes(this.node)) this.#earlierLog = await this.node.journal(AGENT_UNIT);
    await Promise.all(nodes.map((node) => configureAgent(node, config)));
  }

  kubectl(...args) {
    return this.controlPlane.kubectl([`--namespace=${this.namespace}`, ...args]);
  }

  /** Claims are bound first: the kubelet waits 10 s or more before it looks again at a pod whose claim was not. */
  async create(...objects) {
    const isStorage = ({ kind }) => kind.startsWith("PersistentVolume");
    const storage = await this.controlPlane.create(objects.filter(isStorage), this.namespace);
    for (const { metadata } of storage.filter(({ spec }) => spec.volumeName)) {
      const path = `/api/v1/namespaces/${this.namespace}/persistentvolumeclaims/${metadata.name}`;
      await waitFor(`${path} to be bound`, async () => (await this.controlPlane.get(path)).status.phase === "Bound");
    }
    return this.controlPlane.create(
      objects.filter((object) => !isStorage(object)),
      this.namespace,
    );
  }

  /** Creates the objects, and waits until `containers` of them run on node-a and the API shows as much. */
  async start(containers, ...objects) {
    await this.create(...objects);
    const running = (pods) =>
      pods
        .flatMap(({ status }) => [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])])
        .filter(({ state }) => state.running);
    const allRun = async () => {
      // The timeline costs nothing to ask, and the API a tenth of a processor at this rate.
      if (this.all({ what: "START", node: this.node.name }).length !== containers) return false;
      this.originals = (await this.pods()).filter(({ spec }) => spec.nodeName === this.node.name);
      return running(this.originals).length === containers;
    };
    await this.during("setUp", () =>
      this.explaining(waitFor(`${containers} containers to run on ${this.node.name}`, allRun)),
    );
  }

  async pods(app?) {
    const { items } = await this.controlPlane.get(`/api/v1/namespaces/${this.namespace}/pods`);
    return items.filter(({ metadata }) => app === undefined || metadata.labels.app === app);
  }

  /** The UID of the pod of `app` that ran on node-a before the shutdown. */
  uid(app) {
    return this.originals.find(({ metadata }) => metadata.labels.app === app).metadata.uid;
  }

  all(pattern) {
    return this.timeline.all(this.#own(pattern));
  }

  at(pattern) {
    return this.timeline.at(this.#own(pattern));
  }

  /** A container of the last scenario may have started as that was cleared away, and then ends during this one. */
  #own({ where = (_entry) => true, ...pattern } = {}) {
    const isStray = ({ kind, namespace }) =>
      kind === "container" && /^test-/.test(namespace) && namespace !== this.namespace;
    return { sinceMs: this.sinceMs, ...pattern, where: (entry) => !isStray(entry) && where(entry) };
  }

  /** Everything that shows that the node, or a pod other than the agent's own, was touched. */
  touches() {
    const isAgent = ({ name }) => name?.startsWith("kubelet-shutdown-agent-");
    return [
      ...this.all({ kind: "container", namespace: this.namespace, where: ({ what }) => what !== "START" }),
      ...this.all({ where: (entry) => /disruption-target|deleting|cordoned/.test(entry.what) && !isAgent(entry) }),
    ];
  }

  /** When a container of the original pod of `app` reported `what`. */
  when(app, what, container = "main") {
    return this.at({ kind: "container", uid: this.uid(app), container, what });
  }

  host(what, node = this.node) {
    return this.at({ kind: "host", node: node.name, what, sinceMs: this.powerOffMs ?? this.sinceMs });
  }

  /** The first terminal version of the original pod of `app` that the API showed. */
  final(app) {
    const pattern = { kind: "pod", uid: this.uid(app), where: isTerminal };
    return { atMs: this.at(pattern), ...this.all(pattern)[0].object };
  }

  /** The first version of the original pod of `app` that kubectl shows as Terminated, whether or not it restarts in place. */
  stopped(app) {
    const where = ({ object }) => object.status.containerStatuses?.[0].state.terminated?.reason === "Terminated";
    const pattern = { kind: "pod", uid: this.uid(app), where };
    return { atMs: this.at(pattern), ...this.all(pattern)[0].object };
  }

  /** How the original pod of `app` was left: "in place", or with its terminal status's reason. */
  endOf(app) {
    const { phase, reason } = this.stopped(app).status;
    return phase === "Running" ? "in place" : reason;
  }

  waitForEntry(pattern, timeoutMs?) {
    return waitFor(`an entry like ${JSON.stringify(pattern)}`, () => this.all(pattern)[0], timeoutMs);
  }

  /** Waits until a pod of `app` has started since `sinceMs`, and returns that entry. */
  startOf(app, sinceMs, timeoutMs?) {
    const where = ({ name }) => name === app || name.startsWith(`${app}-`);
    return this.waitForEntry({ kind: "container", what: "START", sinceMs, where }, timeoutMs);
  }

  /** For objects of no namespace. They are deleted again before the next scenario. */
  async createForCluster(...objects) {
    this.afterwards(() => this.controlPlane.kubectl(["delete", "--ignore-not-found", "-f", "-"], asList(objects)));
    await this.create(...objects);
  }

  /** On SIGUSR1 a workload exits 0 as one does whose work is done. It needs no kubelet. */
  finishWork(app, signal = "USR1") {
    const { status } = this.originals.find(({ metadata }) => metadata.uid === this.uid(app));
    const id = status.containerStatuses[0].containerID.replace("containerd://", "");
    return this.node.sh(`ctr --namespace k8s.io tasks kill --signal ${signal} ${id}`);
  }

  /** Runs `meanwhile` once the shutdown has been announced, and returns when the node is off. */
  async powerOff(meanwhile = async () => {}, { bypassLogind = false } = {}) {
    await this.takeDown([this.node], async () => {
      await (bypassLogind ? this.node.powerOffBypassingLogind() : this.node.powerOff());
      await meanwhile();
    });
  }

  /** Runs `begin`, which must shut these nodes down, and returns when they are off. */
  async takeDown(nodes, begin) {
    await this.during("shutdown", async () => {
      this.powerOffMs = performance.now();
      // Waits even after a failure, so that the next scenario does not begin on a node in mid-shutdown.
      await this.explaining(begin().finally(() => Promise.all(nodes.map((node) => node.waitUntilOff()))));
    });
    this.shutdownJournal = await this.journal();
  }

  /** Announces a shutdown that logind cancels as soon as the locks are gone, because it cannot start its target. */
  async announceInVain() {
    this.powerOffMs = performance.now();
    await this.node.powerOff();
    await this.node.sh("systemctl mask --runtime poweroff.target");
    this.afterwards(() => this.node.isUp && this.allowPowerOff());
  }

  allowPowerOff() {
    return this.node.sh("systemctl unmask --runtime poweroff.target");
  }

  signalAgent(signal, node = this.node) {
    if (node.agentIsPod) return node.sh(`pkill -${signal} --full '^/usr/lib/kubelet-shutdown-agent/node .* run'`);
    return node.sh(`systemctl kill --kill-who=main --signal=${signal} ${AGENT_UNIT}`);
  }

  /** For one kill after another: the pod's agent may then be away for so long that the deputy has the node. */
  killAgentOrDeputy() {
    const kill = this.node.agentIsPod
      ? () => this.node.sh(`pkill -KILL --full '^(/usr/lib/kubelet-shutdown-agent|${DEPUTY_DIR})/node .* run'`)
      : () => this.signalAgent("KILL");
    return waitFor("an agent to kill", () => kill().then(() => true));
  }

  /** With the supervisor, its PID 1, so that nothing in it starts another agent. */
  killAgentsContainer() {
    return this.node.sh("pkill -KILL --oldest --full /usr/bin/[s]upervisor");
  }

  /** Adds a drop-in to a unit until the scenario ends. */
  async amendUnit(unit, text, node = this.node) {
    const file = `/run/systemd/system/${unit}.d/scenario.conf`;
    await node.sh(`mkdir -p $(dirname ${file}); printf '${text}\n' >${file}; systemctl daemon-reload`);
    this.afterwards(() => node.isUp && node.sh(`rm -f ${file}; systemctl daemon-reload`));
  }

  async killAgentForGood(node = this.node) {
    this.afterwards(() => node.isUp && node.sh(`systemctl start ${AGENT_UNIT}`));
    await this.amendUnit(AGENT_UNIT, "[Service]\nRestart=no", node);
    await this.signalAgent("KILL", node);
  }

  #savedPods() {
    return JSON.parse(this.node.read(`${STATE_DIR}/pods.json`)).pods;
  }

  agentKnows(name) {
    return this.#savedPods().some((pod) => pod.namespace === this.namespace && pod.name === name);
  }

  /** The agent writes what it knows of the pods a moment after it learns it. */
  waitUntilSaved(...apps) {
    return waitFor(`${apps} to be saved`, () =>
      apps.every((app) => this.#savedPods().some(({ uid, started }) => uid === this.uid(app) && started)),
    );
  }

  waitForLog(pattern, timeoutMs?) {
    // What a test does next often has to fall within the step that was logged.
    return waitFor(`${pattern} in the agent's log`, async () => pattern.exec(await this.journal()), timeoutMs, 0);
  }

  async boot(node = this.node) {
    await node.boot();
    await this.waitUntilInService(node);
  }

  /** Returns once the node is Ready and the agent has completed its return. */
  async waitUntilInService(node = this.node) {
    await node.waitUntilReady();
    await waitUntilArmed(node);
    await waitUntilReturned(node);
  }

  /** The agent's log since this scenario started it, or since the boot. */
  async journal() {
    const whole = await agentLog(this.node, this.#configuredAt);
    return whole.startsWith(this.#earlierLog) ? whole.slice(this.#earlierLog.length) : whole;
  }

  /** Pod name → the STATUS column of `kubectl get pods`. */
  async statusColumn() {
    const rows = (await this.kubectl("get", "pods", "--no-headers")).trim().split("\n");
    return Object.fromEntries(rows.map((row) => row.split(/ +/)).map(([name, , status]) => [name, status]));
  }

  async events(uid) {
    const { items } = await this.controlPlane.get(`/api/v1/events?fieldSelector=involvedObject.uid=${uid}`);
    return items
      .filter(({ source }) => source.component === "kubelet-shutdown-agent")
      .map(({ type, reason, message }) => ({ type, reason, message }));
  }

  /** For what may fail in a `beforeAll`, where `explainFailures` does not reach. */
  async explaining(work) {
    try {
      await work;
    } catch (error) {
      await this.explain();
      throw error;
    }
  }

  async explain() {
    if (this.#explained) return;
    this.#explained = true;
    const others = this.nodes.slice(1).map((node) => agentLog(node, this.#configuredAt));
    const onHost = this.node.agentIsPod ? [DEPUTY_UNIT, BRAKE_UNIT].map((unit) => this.node.journal(unit)) : [];
    if (this.node.standIn) onHost.push(this.node.journal("kubelet-shutdown-agent-*"), this.node.unitLogs());
    const journals = new Set([
      this.shutdownJournal,
      await this.journal(),
      ...(await Promise.all([...others, ...onHost])),
    ]);
    console.log([this.timeline.format(this.powerOffMs ?? this.sinceMs), ...journals].join("\n\n"));
  }
}
