import { expect, test } from "vitest";
import { promptPod, quietScenario } from "../simulation/quiet.ts";
import { TRIGGER_MS } from "../simulation/scenario.ts";
import { simulate } from "../simulation/simulate.ts";

const TIERS = ["workloads", "storage", "network", "static", "etcd"];
const stubborn = (tier) => ({
  ...promptPod,
  tier,
  owner: "StatefulSet",
  graceMs: 600_000,
  main: { stopMs: Infinity, codeOnSignal: 0, hook: { kind: "exec", fault: "hangs" } },
});

const shutDown = (withinMs, changes, cluster = false) =>
  simulate({ ...quietScenario, periods: {}, declaration: { cluster, withinMs, aheadMs: 0 }, ...changes });

const signalledMs = ({ containers }) => containers[0].signalledAtMs - TRIGGER_MS;
const killedMs = ({ stoppedAtMs }) => stoppedAtMs - TRIGGER_MS;

test.for([2000, 5000, 12_000, 30_000])(
  "within %i ms, with a slow kubelet and a hanging API, each tier is signalled and gone before the next",
  async (withinMs) => {
    const { pods, violations } = await shutDown(withinMs, {
      pods: TIERS.map(stubborn),
      kubeletStopMs: 2500,
      apiAtStart: "hanging",
    });
    const times = [0, ...pods.flatMap((pod) => [signalledMs(pod), killedMs(pod)]), withinMs];

    expect(violations).toEqual([]);
    for (const [index, timeMs] of times.slice(1).entries()) expect(timeMs).toBeGreaterThan(times[index]);
  },
);

test("a hook that a drill began does not outlast the shorter window of the shutdown that takes over", async () => {
  const drill = { through: "etcd", holdMs: 0, mishaps: [], shutdownCue: { after: "hook", ms: 100 } };
  const { pods, violations } = await shutDown(5000, { pods: [stubborn("workloads")], drill });

  expect(violations).toEqual([]);
  expect(signalledMs(pods[0])).toBeLessThan(4000);
});

test("in a cluster shutdown a storage pod is gone when the peers' network is due", async () => {
  const { pods } = await shutDown(20_000, { pods: [stubborn("storage")] }, true);
  // The join, and of the 12.5 s that it and the reserve leave, the share of the 80 s up to the end of storage.
  const dueMs = 5000 + (12_500 * 80) / 95;

  expect(Math.abs(killedMs(pods[0]) - dueMs)).toBeLessThan(50);
});
