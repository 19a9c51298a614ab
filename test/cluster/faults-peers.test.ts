import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { explainFailures, withNodes } from "../e2e/scenario.ts";
import { configureAgent, installAgent, lastReport } from "../lab/agent.ts";
import { providePackage, RELEASE_0_2_0 } from "../lab/history.ts";
import { runner } from "../lab/relay.ts";
import {
  beginRelay,
  cutAnnounced,
  expectLocksHeld,
  expectOffInTime,
  expectOrder,
  phasesOn,
  ROOMY,
  SHORT,
  signalled,
  TAKING_TURNS,
  waitOf,
  when,
} from "./faults.ts";

explainFailures();
withNodes(2);

test("nodes begin 15 s apart: the first stops nothing until the second is cordoned", async () => {
  const s = await beginRelay(ROOMY, TAKING_TURNS);
  await s.takeDown(s.nodes, async () => {
    await cutAnnounced(s.otherNode);
    await sleep(s.host("SHUTDOWN", s.otherNode) + 15_000 - performance.now());
    await cutAnnounced(s.node);
  });

  const cordonedMs = s.at({ kind: "node", node: s.node.name, where: ({ object }) => object.spec.unschedulable });
  expect(when(s, "workloads", s.otherNode, "SIGTERM")).toBeGreaterThan(cordonedMs);
  expectOrder(s, s.nodes);
  expectLocksHeld(s, s.nodes);
  expectOffInTime(s, s.nodes);
  expect(await phasesOn(s, s.nodes)).toEqual(["Running"]);
  expect(waitOf(s.otherNode, "workloads")).toEqual({ ending: "passed", peers: [s.node.name] });
});

test("a peer with a longer budget hangs in its workloads: the other waits to its offsets, and is off in time", async () => {
  const s = await beginRelay(SHORT, { "workloads-node-a": 30 });
  await configureAgent(s.node, ROOMY.config);
  await s.takeDown(s.nodes, () => cutAnnounced(...s.nodes));

  // The join and the workloads' period, which are 12.8 s together.
  expect(when(s, "storage", s.otherNode, "SIGTERM") - s.host("SHUTDOWN", s.otherNode)).toBeGreaterThan(12_000);
  expect(s.host("UNLOCKED", s.otherNode)).toBeLessThan(when(s, "workloads", s.node, "EXIT"));
  for (const node of s.nodes) expectOrder(s, [node]);
  expectOffInTime(s, [s.otherNode]);
  expectOffInTime(s, [s.node], ROOMY.windowMs);
  expect(waitOf(s.otherNode, "storage")).toEqual({ ending: "time", peers: [s.node.name] });
});

test("a peer's agent freezes: the other outwaits its workload, and the watchdog's new agent finishes", async () => {
  const s = await beginRelay(ROOMY, { "workloads-node-a": 5 });
  await s.takeDown(s.nodes, async () => {
    await cutAnnounced(...s.nodes);
    await signalled(s, "workloads", s.node);
    await s.signalAgent("STOP");
  });

  expectOrder(s, s.nodes, ["workloads", "storage"]);
  for (const node of s.nodes) expectOrder(s, [node]);
  expect(when(s, "storage", s.otherNode, "SIGTERM") - when(s, "workloads", s.node, "SIGTERM")).toBeLessThan(22_000);
  expectOffInTime(s, s.nodes);
  expect(await phasesOn(s, s.nodes)).toEqual(["Running"]);
});

test("one node cancels: it returns to service, and the other stops waiting for it", async () => {
  const s = await beginRelay(ROOMY, { "workloads-node-a": 5 });
  await s.takeDown([s.otherNode], async () => {
    await cutAnnounced(...s.nodes);
    await signalled(s, "workloads", s.node);
    await sleep(2500);
    // logind cancels once the locks are gone, since it cannot start its target.
    s.afterwards(() => s.allowPowerOff());
    await s.node.sh("systemctl mask --runtime poweroff.target; systemctl stop kubelet-shutdown-agent-lock");
  });
  await s.waitUntilInService();

  const resumedMs = when(s, "storage", s.otherNode, "SIGTERM");
  expect(resumedMs).toBeGreaterThan(s.host("CANCEL", s.node));
  expect(resumedMs - when(s, "workloads", s.node, "EXIT")).toBeLessThan(8000);
  expectOrder(s, [s.otherNode]);
  expectOffInTime(s, [s.otherNode]);
  expect(waitOf(s.otherNode, "storage")).toEqual({ ending: "passed", peers: [s.node.name] });

  expect(lastReport(s.node).outcome).toBe("cancelled");
  expect((await s.node.object()).spec.unschedulable).toBeUndefined();
  expect(s.all(runner("storage", s.node, "SIGTERM"))).toEqual([]);
  await s.waitForEntry(runner("workloads", s.node, "START"));
});

test("a node still runs 0.2.0: the new node's storage outlives its workloads", async () => {
  const replaceAgent = async (node, commit?) => {
    await node.sh("dpkg --purge kubelet-shutdown-agent");
    await providePackage(node, commit);
    await installAgent(node);
  };
  const prepare = (s) => replaceAgent(s.otherNode, RELEASE_0_2_0);
  // Longer than 0.2.0 takes between two renewals, and than a peer may be silent.
  const s = await beginRelay(ROOMY, { "workloads-node-b": 18 }, { prepare });
  const [newer, older] = s.nodes;
  expect((await older.lease()).metadata.labels).toBeUndefined();
  await s.takeDown(s.nodes, () => Promise.all([cutAnnounced(newer), older.powerOff()]));

  expect(when(s, "storage", newer, "SIGTERM")).toBeGreaterThan(when(s, "workloads", older, "EXIT"));
  for (const node of s.nodes) expectOrder(s, [node]);
  expectOffInTime(s, s.nodes);
  expect(waitOf(newer, "storage")).toEqual({ ending: "silent", peers: [older.name] });
});
