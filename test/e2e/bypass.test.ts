import { expect, test } from "vitest";
import { lastReport } from "../lab/agent.ts";
import { using } from "../lab/csi/objects.ts";
import { container, execHook, pod } from "../lab/workloads.ts";
import { LONG_NAME, withDisks } from "./disks.ts";
import { expectLadderClimbed, expectLadderTerminated, startLadder } from "./ladder.ts";
import { beginScenario, explainFailures } from "./scenario.ts";

explainFailures();

const BYPASS = { bypassLogind: true };

test("a shutdown that bypasses logind gets the whole sequence, and the report names the trigger", async () => {
  const s = await beginScenario();
  await startLadder(s);
  await s.powerOff(undefined, BYPASS);
  expect(s.all({ what: "SHUTDOWN" })).toEqual([]);
  expectLadderClimbed(s);
  expectLadderTerminated(s);
  expect((await s.node.object()).spec.unschedulable).toBe(true);
  expect(lastReport(s.node)).toMatchObject({ trigger: "bypassed-logind", outcome: "clean", windowMs: 100_000 });
  await s.boot();
  expect((await s.node.object()).spec.unschedulable).toBeUndefined();
});

test("it may take longer than the unit's stop timeout, and volumes are released too", async () => {
  const s = await beginScenario();
  const disks = await withDisks(s);
  const spec = { ...using("db", { subPath: "db", name: LONG_NAME, onTerm: 18 }), terminationGracePeriodSeconds: 30 };
  await s.start(2, ...(await disks.claim("db")), pod("db", spec));
  await s.powerOff(undefined, BYPASS);
  expect(s.final("db").status.containerStatuses[0].state.terminated.exitCode).toBe(0);
  expect((await s.waitForEntry(disks.step("DETACH", "db"))).detail).toBe("clean");
  expect(s.at(disks.step("UNSTAGE", "db"))).toBeLessThan(s.when("driver", "SIGTERM"));
  expect(lastReport(s.node)).toMatchObject({ outcome: "clean", volumes: [{ result: "released" }] });
});

test("if the agent is killed in it, another process finishes, though systemd restarts nothing any more", async () => {
  const s = await beginScenario();
  await startLadder(s, pod("hooked", { containers: [container("main", { preStop: execHook("sleep 3") })] }));
  await s.powerOff(async () => {
    await s.waitForEntry({ what: "PRESTOP", uid: s.uid("hooked") });
    await s.signalAgent("KILL");
  }, BYPASS);
  expect(s.all({ what: "PRESTOP", uid: s.uid("hooked") })).toHaveLength(1);
  expect(s.when("network", "SIGTERM")).toBeGreaterThan(s.when("critical", "EXIT"));
  expectLadderTerminated(s);
  expect(lastReport(s.node)).toMatchObject({
    trigger: "bypassed-logind",
    problems: expect.arrayContaining([expect.objectContaining({ step: "agent" })]),
  });
});
