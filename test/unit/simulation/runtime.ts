import { RUNTIME_LAG_MS } from "../../../src/shutdown/signal-container.ts";
import { exit } from "./sim-pod.ts";

const QUERY_TIMEOUT_MS = 10_000;
const STOP_TIMEOUT_MS = 30_000;

/** The container runtime, as one process of the agent reaches it. */
export function runtimePort(node, process) {
  const { scenario, referee, pace } = node;
  const { sleep } = process.clock;
  const podOf = (runtimeUid) => node.pods.find((pod) => pod.runtimeUid === runtimeUid);
  const find = ({ podUid, id }) => [podOf(podUid), podOf(podUid).containers.find((container) => container.id === id)];
  const work = (ms, signal?) => pace.during(process, sleep(ms, signal));

  function noteUncachedPods() {
    for (const pod of node.pods) pod.wasUncached ||= pod.runs && !process.cache.get(pod.uid);
  }

  async function timeOut(ms) {
    await work(ms);
    throw new Error("the runtime did not answer");
  }

  /** The time in which the agent asks again is spent on the runtime, not on the API. */
  function refuse(message) {
    pace.busyFor(RUNTIME_LAG_MS);
    throw new Error(message);
  }

  async function query(runtimeUid) {
    const pod = podOf(runtimeUid);
    if (!pod) referee.podsListed();
    const [subject, fault] = pod ? [pod, pod.spec.fault] : [node, scenario.listingFault];
    if (fault === "queryHangs" || fault === "hangs") await timeOut(QUERY_TIMEOUT_MS);
    await (pod ? sleep : work)(scenario.runtimeLatencyMs);
    if ((fault === "queryFailsOnce" || fault === "failsOnce") && !subject.queryFailed) {
      subject.queryFailed = true;
      throw new Error("the runtime is unavailable");
    }
    return pod ? [pod] : node.pods;
  }

  return {
    // Few enough for pods to queue, in one run of three.
    parallelStops: scenario.jitterSeed % 3 === 0 ? 2 : 8,
    name: () => sleep(scenario.runtimeLatencyMs),

    async containers(runtimeUid) {
      const pod = podOf(runtimeUid);
      if (pod) referee.lookedAt(pod);
      else noteUncachedPods();
      // The agent keeps asking about a container that even a kill has not ended.
      if (pod?.outlivesKill && pod.runs) pace.busyFor(RUNTIME_LAG_MS);
      const pods = await query(runtimeUid);
      if (!pod) noteUncachedPods();
      return pods.flatMap(({ containers, runtimeUid, spec }) =>
        containers.map(({ id, name, attempt, state, behaviour: { hook } }) => ({
          id,
          name,
          attempt,
          state,
          sandboxId: runtimeUid,
          podUid: runtimeUid,
          graceMs: spec.graceMs,
          preStop: hook && (hook.kind === "sleep" ? hook : { kind: "exec", command: ["drain"] }),
        })),
      );
    },

    sandboxes: async (runtimeUid) =>
      (await query(runtimeUid))
        .filter(({ hasSandbox }) => hasSandbox)
        .map(({ runtimeUid, name, manifest, sandboxReady, isStatic }) => ({
          id: runtimeUid,
          pod: { namespace: manifest.namespace, name, uid: runtimeUid },
          ready: sandboxReady,
          isStatic,
          labels: manifest.labels,
        })),

    forgetsAtBoot: async () => false,
    usesHostNetwork: async (sandboxId) => podOf(sandboxId).manifest.hostNetwork,
    hostPathsOf: async ({ podUid }) => podOf(podUid).manifest.hostPaths,

    async exitOf(ref) {
      await sleep(scenario.runtimeLatencyMs);
      if (!find(ref)[1]) throw new Error("no such container");
      return { code: find(ref)[1].code, reason: "" };
    },

    async runPreStop(ref, _hook, _ip, signal) {
      const [pod, container] = find(ref);
      if (container.state !== "running") throw new Error("the container does not run");
      const { ms, fault } = container.behaviour.hook;
      referee.hookRuns(pod, container);
      process.preStopsUnderWay++;
      container.hookUnderWay = () => process.alive && !signal.aborted;
      await work(fault === "hangs" ? Infinity : ms, signal);
      container.hookUnderWay = undefined;
      process.preStopsUnderWay--;
      if (fault || signal.aborted) throw new Error("the hook failed");
    },

    async stopContainer(ref, graceMs, limitMs) {
      const [pod, container] = find(ref);
      referee.stopRequested(pod, container);
      if (container.state === "running") pod.reportsBeforeStop = node.reports.length;
      if (pod.spec.fault === "stopHangs") await timeOut(limitMs + STOP_TIMEOUT_MS);
      await work(scenario.runtimeLatencyMs);
      if (pod.spec.fault === "stopFails") {
        // The agent then watches the container through its grace.
        pace.busyFor(Math.min(graceMs, limitMs));
        refuse("the runtime gave up");
      }
      if (container.state !== "running") return;

      const { stopMs, codeOnSignal } = container.behaviour;
      if (!container.exiting) {
        container.signalledAtMs = node.clock.nowMs();
        container.exiting = node.clock.sleep(stopMs).then(() => {
          container.endedBySignal ??= container.state === "running";
          const outlivedTheFence = container.state === "running" && !process.alive;
          exit(container, codeOnSignal);
          if (outlivedTheFence) node.kubelet.sync();
        });
      }
      pod.signalled = true;
      // The SIGKILL is timed on the process's clock, so it dies with the process.
      const patience = new AbortController();
      void container.exiting.then(() => patience.abort("exited"));
      await work(Math.min(graceMs, limitMs - scenario.runtimeLatencyMs), patience.signal);
      exit(container, 137);
      pod.stoppedAtMs = node.clock.nowMs();
    },

    async killContainer(ref) {
      const [pod, container] = find(ref);
      referee.touched(`kill ${ref.id}`, pod);
      if (pod.spec.fault === "stopHangs") await timeOut(STOP_TIMEOUT_MS);
      await work(scenario.runtimeLatencyMs);
      pod.outlivesKill = pod.spec.fault === "stopFails";
      if (pod.outlivesKill) refuse("the runtime gave up");
      exit(container, 137);
    },

    async removeContainer(ref) {
      const [pod, container] = find(ref);
      if (container) referee.containerRemoved(pod, container);
      pod.containers = pod.containers.filter((other) => other !== container);
      await work(scenario.runtimeLatencyMs);
    },

    async stopSandbox(sandboxId) {
      const pod = podOf(sandboxId);
      referee.touched(`tear down ${pod.uid}`, pod);
      if (pod.spec.fault === "sandboxHangs") await timeOut(STOP_TIMEOUT_MS);
      if (pod.spec.fault === "sandboxFails") throw new Error("the network plugin failed");
      pod.killContainers();
      await work(5 * scenario.runtimeLatencyMs);
    },
  };
}
