// The longer cases, and those with faults, are in test/cluster.
import { expect, test } from "vitest";
import {
  DEPUTY_UNIT,
  BRAKE_UNIT,
  lastReport,
  lockHolder,
  waitUntilDeputyArmed,
  waitUntilReturned,
} from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { statefulSet } from "../lab/workloads.ts";
import { expectLadderClimbed, expectLadderTerminated, startLadder } from "./ladder.ts";
import { expectInService } from "./operator.ts";
import { beginScenario, explainFailures } from "./scenario.ts";

explainFailures();

const AS_POD = { asPod: true };

test("through an upgrade whose image never comes, the node keeps its lock, its order and its way back", async () => {
  const s = await beginScenario(undefined, AS_POD);
  await startLadder(s);
  const holder = await lockHolder(s.node);
  await s.release.apply({ image: { tag: "missing", pullPolicy: "Never" } });
  await waitUntilDeputyArmed(s.node);
  expect([await lockHolder(s.node), await s.node.logindLimitSeconds(), s.touches()]).toEqual([holder, 100, []]);

  await s.powerOff();
  expectLadderClimbed(s);
  expectLadderTerminated(s);
  expect(lastReport(s.node)).toMatchObject({ trigger: "logind", outcome: "clean" });
  expect((await s.node.object()).spec.unschedulable).toBe(true);

  await s.node.boot();
  await waitUntilReturned(s.node);
  expect((await s.node.object()).spec.unschedulable).toBeUndefined();
  await waitFor("the deputy to start the brake", () => s.node.isActive(BRAKE_UNIT));

  const deputysHolder = await lockHolder(s.node);
  await s.configure();
  expect([await s.node.isActive(DEPUTY_UNIT), await lockHolder(s.node)]).toEqual([false, deputysHolder]);
  await expectInService(s.node);
});

test("a status that the API has missed arrives at the boot, before the kubelet could start that pod again", async () => {
  const s = await beginScenario(undefined, AS_POD);
  await s.start(1, statefulSet("db"));
  await s.waitUntilSaved("db");
  s.afterwards(() => s.node.reconnectApi());
  await s.node.cutOffApi();
  await s.powerOff();
  expect(lastReport(s.node).pods).toMatchObject([{ name: "db-0", api: "unconfirmed" }]);
  await s.node.reconnectApi();
  await s.boot();
  expect(s.final("db").status.reason).toBe("Terminated");
  expect((await s.startOf("db", s.host("BOOT"))).uid).not.toBe(s.uid("db"));
  await expectInService(s.node);
});
