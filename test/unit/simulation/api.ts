import { PodGone, Refusal } from "../../../src/base/errors.ts";
import * as patches from "../../../src/kube/node-patches.ts";
import { throttled } from "../support/fake-node.ts";
import { leasesPort } from "./leases.ts";

const REQUEST_TIMEOUT_MS = 5000;
const SLOW_MS = 1600;
const PROXIES_MS = 1750;
const DETACH_POLL_MS = 250;
/** Longer than any shutdown. */
const RETRY_AFTER_MS = 3_600_000;

const servesReads = (mode) => mode === "up" || mode === "slow" || mode === "losesAnswers";

/** The API server, as one process of the agent reaches it. A request takes effect half-way through its latency. */
export function apiPorts(node, process) {
  const { referee, scenario, clock, nodeObject } = node;
  const { sleep } = process.clock;

  async function request(signal, apply) {
    const mode = node.apiMode;
    const oneWayMs = (mode === "slow" ? SLOW_MS : scenario.apiLatencyMs) / 2;
    await sleep(mode === "hanging" ? REQUEST_TIMEOUT_MS : oneWayMs, signal);
    signal.throwIfAborted();
    if (mode === "down" || mode === "hanging") throw new Error(`the API is ${mode}`);
    if (mode === "throttling") {
      node.saw("a request put off with Retry-After");
      throw throttled(RETRY_AFTER_MS);
    }
    if (mode === "forbidding") {
      node.pace.apiAnswered();
      throw new Refusal("forbidden");
    }
    const answer = apply();
    await sleep(mode === "losesAnswers" ? REQUEST_TIMEOUT_MS : oneWayMs, signal);
    signal.throwIfAborted();
    if (mode === "losesAnswers") {
      node.saw("a write whose answer was lost");
      throw new Error("no answer");
    }
    node.pace.apiAnswered();
    return answer;
  }

  function write(what, signal, apply) {
    if (!signal.aborted) referee.drill.apiWritten(what);
    return request(signal, apply);
  }

  const writePod = (ref, signal, change) =>
    write(`a write to ${ref.uid}`, signal, () => {
      const pod = node.pods.find(({ object }) => object?.name === ref.name);
      if (pod && pod.uid !== ref.uid) node.saw("a write to a name that has a new UID");
      if (pod?.uid !== ref.uid) {
        node.pace.apiAnswered();
        throw new PodGone();
      }
      change(pod, pod.object);
      return pod.object;
    });

  async function deletePod(ref, signal, change) {
    const { deletes } = scenario;
    if (!deletes) return writePod(ref, signal, change);
    node.saw(`a delete that ${deletes}`);
    await sleep(deletes === "hangs" ? REQUEST_TIMEOUT_MS : scenario.apiLatencyMs, signal);
    throw deletes === "hangs" ? new Error("no answer") : new Refusal("a policy forbids it");
  }

  /** Admission judges a change of the node's spec, and neither its status nor a write that changes nothing. */
  function patchNode(patch) {
    if (patch && !patch.status) node.cluster.admitNodeUpdate();
    const wasCordoned = nodeObject.spec.unschedulable;
    nodeObject.apply(patch);
    if (wasCordoned && !nodeObject.spec.unschedulable) node.reach("uncordon");
  }

  const podApi = {
    list: (signal) => request(signal, () => node.podObjects()),
    markUnready: (ref, _message, signal) =>
      writePod(ref, signal, (pod) => {
        referee.touched(`mark ${pod.uid}`, pod);
        node.updateObject(pod, { mark: "stopped", ready: false });
      }),
    unmark: (ref, signal) => writePod(ref, signal, (pod) => node.updateObject(pod, { mark: undefined })),
    recordEnd: (ref, end, signal) =>
      writePod(ref, signal, (pod, { terminal, mark, deleting }) => {
        if (terminal) return;
        referee.endRecorded(pod, end);
        pod.stoppedInPlace = end.inPlace && !pod.object.deleting;
        if (pod.stoppedInPlace) return node.updateObject(pod, { ready: false, mark: "stopped" });
        const ownMark = { terminated: "stopped", rejected: "rejected" }[end.kind];
        const isOwnDelete = mark === "deleted" || (end.deletedByAgent && deleting);
        node.updateObject(pod, { terminal: true, ready: false, mark: isOwnDelete ? "deleted" : ownMark });
      }),
    deleteGracefully: (ref, _graceMs, signal) =>
      deletePod(ref, signal, (pod, { terminal }) => {
        referee.touched(`delete ${pod.uid}`, pod);
        if (terminal) node.removeObject(pod);
        else node.updateObject(pod, { deleting: true });
      }),
    deleteNow: (ref, signal) =>
      deletePod(ref, signal, (pod) => {
        referee.removed(pod);
        node.removeObject(pod);
      }),
  };

  const unmarkNode = (signal, patchOf) => write("an unmarking", signal, () => patchNode(patchOf(nodeObject)));
  const markNode = (what, signal, patchOf) =>
    write(what, signal, () => {
      referee.touched(what);
      patchNode(patchOf(nodeObject, clock.wallTime()));
    });

  const nodeApi = {
    cordon: (signal) => markNode("cordon", signal, patches.cordonPatch),
    uncordon: (signal) => unmarkNode(signal, patches.uncordonPatch),
    setShutdownCondition: (signal) => markNode("set the condition", signal, patches.shutdownConditionPatch),
    clearShutdownCondition: (signal) => unmarkNode(signal, patches.clearShutdownConditionPatch),
    setNotReady: (signal) =>
      markNode("set NotReady", signal, (stored, now) => {
        referee.drill.notReadyWritten();
        return patches.conditionPatch(stored, patches.NOT_READY, now);
      }),
    delistVolumes: (ids, signal) =>
      markNode(`delist ${ids}`, signal, (stored) => {
        for (const volume of node.volumes) if (ids.includes(volume.id)) referee.declaredFree(volume, "delist");
        return patches.delistVolumesPatch(stored, ids);
      }),
    volumesInUse: (signal) => request(signal, () => nodeObject.status.volumesInUse ?? []),
    stillAttached: (ids, signal) =>
      request(signal, () => {
        const asked = node.volumes.filter(({ id }) => ids.includes(id));
        for (const volume of asked) referee.detachAwaited(volume);
        const attached = asked.filter(
          (volume) => clock.nowMs() < (volume.freeSinceMs ??= clock.nowMs()) + volume.spec.detachMs,
        );
        if (attached.length > 0) node.pace.busyFor(DETACH_POLL_MS);
        return attached.map(({ id }) => id);
      }),
    addTaints: (taints, signal) =>
      markNode("taint", signal, (stored, now) => {
        if (taints.some(({ effect }) => effect === "NoExecute")) {
          referee.drill.evictionAsked("a NoExecute taint");
          for (const volume of node.volumes) referee.declaredFree(volume, "evict");
        }
        return patches.addTaintsPatch(stored, taints, now);
      }),
    removeOwnTaints: (then, signal) =>
      unmarkNode(signal, (stored) => {
        if (then.length > 0) referee.drill.evictionAsked("taintsOnReturn");
        return patches.removeOwnTaintsPatch(stored, then, clock.wallTime());
      }),
    probeTainting: (signal) => request(signal, () => {}),
    renewLease: (signal) =>
      request(signal, () => node.writeLease({ spec: { renewTime: clock.wallTime().toISOString() } })),
    isReadySince: (_since, signal) => request(signal, () => node.kubelet.runs),
    emit: (_event, signal) => write("an Event", signal, () => {}),
  };

  // These reads are no sign that the API takes the shutdown's writes.
  const read = async (signal, answer) => {
    const latencyMs = { slow: SLOW_MS, hanging: REQUEST_TIMEOUT_MS }[node.apiMode] ?? scenario.apiLatencyMs;
    await sleep(latencyMs, signal);
    if (node.apiMode === "forbidding") return undefined;
    if (node.apiMode === "throttling") throw throttled(RETRY_AFTER_MS);
    if (!servesReads(node.apiMode)) throw new Error(`the API is ${node.apiMode}`);
    return scenario.hasReaderRole ? answer() : undefined;
  };
  const clusterApi = {
    webhooks: (signal) => read(signal, () => node.cluster.webhooks),
    peers: (signal) => read(signal, () => (scenario.hasPeer ? [{ name: "peer" }] : [])),
    // In one run of four every pod is behind a Service, as it is taken to be after a failure. The proxies get their time.
    services: async (namespace, signal) => {
      const all = scenario.jitterSeed % 4 === 0 ? [{ namespace, name: "all", selector: [] }] : [];
      const services = await read(signal, () => all).catch(
        (error) => (node.pace.busyFor(PROXIES_MS), Promise.reject(error)),
      );
      if (services?.length > 0) node.pace.busyFor(PROXIES_MS);
      return services;
    },
    followEndpoints: async () => {},
  };

  const leases = leasesPort(node, process, { write: request, read });

  return { podApi, nodeApi, clusterApi, leases };
}

/** Follows the API with its latency, and stands still while the API serves no reads. */
export class SimWatch {
  #node;
  #process;
  isOpen = false;
  #updating = false;
  #caughtUp;

  constructor(node, process) {
    this.#node = node;
    this.#process = process;
  }

  restart() {
    this.isOpen = true;
    void this.update();
    return new Promise((resolve) => (this.#caughtUp = resolve));
  }

  pause() {
    this.isOpen = false;
  }

  async update() {
    const node = this.#node;
    if (this.#updating) return;
    this.#updating = true;
    await this.#process.clock.sleep(node.apiMode === "slow" ? SLOW_MS : node.scenario.apiLatencyMs);
    this.#updating = false;
    if (!this.isOpen || !servesReads(node.apiMode)) return;
    this.#process.cache.replaceAll(node.podObjects());
    this.#caughtUp();
  }
}
