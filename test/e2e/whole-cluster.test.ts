import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { lastReport } from "../lab/agent.ts";
import { ledgerPods } from "../lab/ledger.ts";
import { SHUTDOWN_COMMANDS } from "../lab/power-cut-story.ts";
import { grantReaderRole } from "./admission.ts";
import { ksa } from "./operator.ts";
import { beginScenario, explainFailures, withNodes } from "./scenario.ts";
import { expectColdStart, expectOrderlyShutdown, preparePowerCut } from "./whole-cluster.ts";

explainFailures();
withNodes(3);

test("a low battery takes three nodes down in order, and they come back with the same pods and every record", async () => {
  const s = await beginScenario();
  const story = await preparePowerCut(s);
  await expectOrderlyShutdown(s, story);
  await expectColdStart(s, story);
  expect((await ksa(s.otherNode, "report")).stdout).toMatch(/before storage, for node-[ac] \(stopping its workloads/);
}, 600_000);

test("of two nodes that systemctl powers off 2 s apart, the storage on one outlives its client on the other", async () => {
  const s = await beginScenario();
  const [clientNode, serverNode] = s.nodes;
  await grantReaderRole(s);
  // A replacement beside the storage would hold that up by itself.
  const nodeSelector = { "kubernetes.io/hostname": clientNode.name };
  await s.start(1, ...ledgerPods(serverNode, clientNode, { graceSeconds: 8, nodeSelector }));
  await s.waitForEntry({ what: "ACK" });
  await s.takeDown([clientNode, serverNode], async () => {
    await clientNode.powerOff();
    await sleep(2000);
    await serverNode.powerOff();
  });

  const serverSignalMs = s.at({ name: "ledger-0", what: "SIGTERM" });
  expect(serverSignalMs).toBeGreaterThan(s.when("writer", "EXIT"));
  expect(s.all({ what: "REFUSED", uid: s.uid("writer"), sinceMs: s.powerOffMs })).toEqual([]);
  expect(lastReport(serverNode)).toMatchObject({ outcome: "clean" });
  expect(lastReport(serverNode).waits).toContainEqual(
    expect.objectContaining({ step: "storage", ending: "passed", peers: [{ node: "node-a", step: "workloads" }] }),
  );
});

test("the DaemonSet does the same on a low battery, by the file in /run", async () => {
  const s = await beginScenario(undefined, { asPod: true });
  const story = await preparePowerCut(s, SHUTDOWN_COMMANDS.daemonSet);
  await expectOrderlyShutdown(s, story);
  await expectColdStart(s, story);
}, 600_000);
