/** One measured shutdown of a full node, by each of the three ways. */
import { setTimeout as sleep } from "node:timers/promises";
import { systemClock } from "../../src/base/clock.ts";
import { CriClient } from "../../src/runtime/cri-client.ts";
import { outcomeOf } from "./outcome.ts";
import { agentPid, memoryOf, ownCpuSecondsOf, startProfile } from "./processes.ts";
import { AGENT } from "./rig.ts";

const SAMPLE_MS = 100;
const PATIENCE_MS = 300_000;

export async function powerOffRound(rig, contender, count) {
  await rig.reset(contender);
  return measurePowerOff(rig, await rig.fill(count));
}

export async function measurePowerOff({ node, timeline, contender }, pods) {
  const pid = contender === AGENT ? agentPid() : undefined;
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
  };
}

/** The least that any shutdown through CRI costs: no kubelet, no agent and no API, every stop asked for at once. */
export async function floorRound(rig, count) {
  await rig.reset(undefined);
  await rig.fill(count);
  await rig.node.sh("systemctl stop kubelet");
  const runtime = new CriClient(rig.node.runtimeSocket, systemClock);
  const { items } = await runtime.call("ListContainers", {}, { timeoutMs: 10_000 });
  if (items.length !== count) throw new Error(`The runtime has ${items.length} containers instead of ${count}`);
  const profileSoFar = startProfile();
  const startMs = performance.now();
  await Promise.all(
    items.map(({ id }) => runtime.call("StopContainer", { id, timeoutSeconds: 30 }, { timeoutMs: 120_000 })),
  );
  const [stopped, profile] = [(performance.now() - startMs) / 1000, profileSoFar()];
  await rig.node.powerOff();
  await rig.node.waitUntilOff();
  return { stopped, off: (performance.now() - startMs) / 1000, profile };
}
