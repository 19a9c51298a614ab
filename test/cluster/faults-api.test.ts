import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { explainFailures, withNodes } from "../e2e/scenario.ts";
import { waitFor } from "../lab/shell.ts";
import {
  beginRelay,
  cutAnnounced,
  expectLocksHeld,
  expectOffInTime,
  expectOrder,
  phasesOn,
  readerRole,
  ROOMY,
  SHORT,
  signalled,
  TAKING_TURNS,
  when,
} from "./faults.ts";

explainFailures();
withNodes(2);

function hang(s) {
  s.afterwards(() => s.controlPlane.freezeApiServer(false));
  s.controlPlane.freezeApiServer(true);
}

function cutOff(s, nodes = s.nodes) {
  for (const node of nodes) s.afterwards(() => node.reconnectApi());
  return Promise.all(nodes.map((node) => node.cutOffApi()));
}

async function expectOrderlyEnd(s, begin) {
  await s.takeDown(s.nodes, begin);
  s.controlPlane.freezeApiServer(false);
  expectOrder(s, s.nodes);
  expectLocksHeld(s, s.nodes);
  expectOffInTime(s, s.nodes);
  expect(await phasesOn(s, s.nodes)).toEqual(["Running"]);
}

test("the API is gone before the power cut: the offsets keep the order", async () => {
  const s = await beginRelay(SHORT, TAKING_TURNS);
  await expectOrderlyEnd(s, async () => {
    await cutOff(s);
    await cutAnnounced(...s.nodes);
  });
});

test("the API hangs in the join, before the second node has begun", async () => {
  const s = await beginRelay(SHORT, TAKING_TURNS);
  await expectOrderlyEnd(s, async () => {
    await cutAnnounced(s.otherNode);
    await waitFor("the cordon", async () => (await s.otherNode.object()).spec.unschedulable);
    hang(s);
    await cutAnnounced(s.node);
  });
});

// Once all are at the network, the waits outlast the API by only 3 s. The slow pod there takes 2 s.
test.each([
  ["workloads", "is out of reach", 0, cutOff],
  ["storage", "hangs", 1, hang],
  ["network", "is out of reach", 0, cutOff],
  ["static", "hangs", 1, hang],
])("while %s pods stop, the API %s: the order holds", async (tier, _, slowIndex, lose) => {
  const s = await beginRelay(SHORT, { ...TAKING_TURNS, "static-node-b": 1 });
  let lostMs;
  await expectOrderlyEnd(s, async () => {
    await cutAnnounced(...s.nodes);
    await signalled(s, tier, s.nodes[slowIndex]);
    await lose(s);
    lostMs = performance.now();
  });
  expect(lostMs).toBeLessThan(when(s, tier, s.nodes[slowIndex], "GONE"));
});

test("one node alone loses the API: it keeps to its offsets, and the other's storage outlives its workloads", async () => {
  const s = await beginRelay(SHORT, TAKING_TURNS);
  await s.takeDown(s.nodes, async () => {
    await cutAnnounced(...s.nodes);
    await signalled(s, "workloads", s.node);
    await cutOff(s, [s.node]);
  });

  expectOrder(s, s.nodes, ["workloads", "storage", "network"]);
  for (const node of s.nodes) expectOrder(s, [node]);
  expectOffInTime(s, s.nodes);
});

test("without the reader role, storage outlives a workload that begins 15 s later and uses all its time", async () => {
  const prepare = (s) => (s.afterwards(() => readerRole(s, "apply")), readerRole(s, "delete"));
  const s = await beginRelay(ROOMY, { "workloads-node-a": "ignore" }, { prepare });
  await s.takeDown(s.nodes, async () => {
    await cutAnnounced(s.otherNode);
    await sleep(s.host("SHUTDOWN", s.otherNode) + 15_000 - performance.now());
    await cutAnnounced(s.node);
  });

  expectOrder(s, s.nodes, ["workloads", "storage"]);
  for (const node of s.nodes) {
    expectOrder(s, [node]);
    expect(when(s, "workloads", node, "SIGTERM") - s.host("SHUTDOWN", node)).toBeLessThan(5000);
  }
  expectOffInTime(s, s.nodes);
  expect(await phasesOn(s, s.nodes)).toEqual(["Running"]);
});
