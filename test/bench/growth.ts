/** How the agent's time and memory grow with the number of pods. */
import { join } from "node:path";
import pLimit from "p-limit";
import { waitFor } from "../lab/shell.ts";
import { FakeRuntime } from "./fake-runtime.ts";
import { fixed, inTurn, medianOf, printTable, spreadOf, verdict } from "./figures.ts";
import { AGENT } from "./rig.ts";
import { measurePowerOff, powerOffRound } from "./rounds.ts";

const FAKE_SOCKET = "/var/lib/fake-runtime.sock";
const FIGURES = {
  lastStatus: "last status, s",
  off: "power-off, s",
  agentCpu: "agent's CPU, s",
  peakMib: "peak RSS, MiB",
};

function runningStatus({ metadata, spec }) {
  const [{ name, image }] = spec.containers;
  const state = { running: { startedAt: metadata.creationTimestamp } };
  return {
    phase: "Running",
    conditions: ["Ready", "ContainersReady"].map((type) => ({ type, status: "True" })),
    containerStatuses: [
      { name, image, imageID: "", containerID: `fake://${metadata.uid}`, ready: true, restartCount: 0, state },
    ],
  };
}

/** More pods than a kubelet takes. The agent, the host and the API are real; this stands in for the stopped kubelet. */
async function fakeRuntimeRound(rig, count) {
  const { node, controlPlane, timeline } = rig;
  await rig.reset(AGENT);
  node.remove(FAKE_SOCKET);
  const runtime = await FakeRuntime.start(join(node.root, FAKE_SOCKET), timeline);
  await rig.configureAgent({ runtimeEndpoint: `unix://${FAKE_SOCKET}` });
  await node.sh("systemctl stop kubelet");
  const heartbeat = setInterval(() => {
    const spec = { renewTime: new Date().toISOString().replace("Z", "000Z") };
    void controlPlane.patch(`/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${node.name}`, { spec });
  }, 10_000);
  try {
    const room = { pods: String(count) };
    await controlPlane.patch(`/api/v1/nodes/${node.name}/status`, { status: { capacity: room, allocatable: room } });
    await rig.deploy(count);
    const bound = () => new Map(timeline.all({ kind: "pod", node: node.name }).map(({ uid, object }) => [uid, object]));
    await waitFor(`${count} pods to be bound`, () => bound().size === count, 600_000);
    await pLimit(8).map(bound().values(), (pod) => {
      runtime.run(pod.metadata);
      return controlPlane.patch(`/api/v1/namespaces/default/pods/${pod.metadata.name}/status`, {
        status: runningStatus(pod),
      });
    });
    return await measurePowerOff(rig, await rig.settle(count));
  } finally {
    clearInterval(heartbeat);
    runtime.close();
  }
}

async function printGrowth(title, counts, rounds, round) {
  const results = await inTurn(counts, rounds, round);
  const fields = Object.keys(FIGURES);
  const sizes = counts.map((count) => [
    `${count} pods`,
    spreadOf(results[count], "statuses", 0),
    ...fields.map((field) => spreadOf(results[count], field, 1)),
  ]);
  const steps = counts.slice(1).map((count, before) => {
    const podFactor = count / counts[before];
    const factors = fields.map((field) => medianOf(results[count], field) / medianOf(results[counts[before]], field));
    return [
      `${counts[before]} to ${count}: x ${fixed(podFactor)}`,
      "",
      ...factors.map((factor) => verdict(factor <= podFactor, `x ${fixed(factor)}`)),
    ];
  });
  printTable([title, "statuses", ...Object.values(FIGURES)], [...sizes, ...steps]);
}

export const growth = (rig, { rounds }) =>
  printGrowth("Real pods", [11, 110], rounds, (count) => powerOffRound(rig, AGENT, count));

export const fakeGrowth = (rig, { rounds }) =>
  printGrowth("Fake runtime", [110, 1100], rounds, (count) => fakeRuntimeRound(rig, count));
