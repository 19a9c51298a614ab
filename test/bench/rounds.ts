/** One measured shutdown of a full node, by any contender. */
import { setTimeout as sleep } from "node:timers/promises";
import { GrpcSocket, loadService } from "../../src/runtime/grpc-socket.ts";
import { daemonSet, hostPath } from "../lab/workloads.ts";
import { FLOOR, isAgent } from "./contenders.ts";
import { outcomeOf } from "./outcome.ts";
import { agentPid, memoryOf, ownCpuSecondsOf, startProfile, waitUntilCalm } from "./processes.ts";

const CRI = new URL("../../src/runtime/cri.proto", import.meta.url);
const SAMPLE_MS = 100;
const PATIENCE_MS = 300_000;

export async function powerOffRound(rig, contender, count) {
  await rig.reset(contender);
  return measurePowerOff(rig, await rig.fill(count));
}

/** With a pod of the `network` tier, as a network plugin has, the agent tears every sandbox down before it stops that. */
export async function networkPodRound(rig, contender, count) {
  await rig.reset(contender);
  const plugin = { ...hostPath("/etc/cni/net.d"), hostNetwork: true, priorityClassName: "system-node-critical" };
  await Promise.all([rig.create(daemonSet("plugin", plugin)), rig.deploy(count)]);
  const replicas = (await rig.settle(count + 1)).filter(({ metadata }) => metadata.labels.app !== "plugin");
  return measurePowerOff(rig, replicas);
}

export async function measurePowerOff({ node, timeline, contender, spent }, pods) {
  const pid = isAgent(contender) ? agentPid() : undefined;
  const readAgent = () => pid && { ...memoryOf(pid), cpu: ownCpuSecondsOf(pid) };
  const idle = readAgent();
  const sinceMs = performance.now();
  const profileSoFar = startProfile();
  let [last, profile] = [idle, undefined];
  await node.powerOff();
  while (node.isUp) {
    if (performance.now() - sinceMs > PATIENCE_MS) throw new Error(`${node.name} did not power off`);
    try {
      last = readAgent();
    } catch {
      // It has exited, and the last reading stands.
    }
    if (!profile && timeline.all({ kind: "host", what: "UNLOCKED", sinceMs }).length > 0)
      profile = profileSoFar(pid && last.cpu - idle.cpu);
    await sleep(SAMPLE_MS);
  }
  const uids = pods.map(({ metadata }) => metadata.uid);
  return {
    ...outcomeOf(timeline, node.name, uids),
    agentCpu: pid && profile?.agent,
    idleMib: idle?.rss,
    peakMib: last?.peak,
    profile,
    spent,
  };
}

/**
 * Bare StopContainer calls, all at once and on an open connection: no kubelet, no agent and no API. They bypass the
 * agent's client, so that nothing it does can move the floor.
 */
export async function floorRound(rig, count) {
  await rig.reset(FLOOR);
  await rig.fill(count);
  await rig.node.sh("systemctl stop kubelet");
  const runtime = new GrpcSocket(rig.node.runtimeSocket, loadService(CRI, "runtime.v1.RuntimeService"));
  const call = (method, request) => runtime.call(method, request, { deadline: Date.now() + PATIENCE_MS });
  const { items } = await call("ListContainers", {});
  if (items.length !== count) throw new Error(`The runtime has ${items.length} containers instead of ${count}`);
  await waitUntilCalm();
  const profileSoFar = startProfile();
  const startMs = performance.now();
  await Promise.all(items.map(({ id }) => call("StopContainer", { id, timeoutSeconds: 30 })));
  return { stopped: (performance.now() - startMs) / 1000, profile: profileSoFar(), spent: rig.spent };
}
