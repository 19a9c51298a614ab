import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { ksa } from "../e2e/operator.ts";
import { beginScenario, explainFailures, shortPeriods, withNodes } from "../e2e/scenario.ts";
import { AGENT_UNIT, keptReports, lastReport, waitUntilReturned } from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { statefulSet } from "../lab/workloads.ts";
import { beginRelay, cutAnnounced, expectOrder, ROOMY, waitOf, when } from "./faults.ts";

explainFailures();
withNodes(2);

const hook = (when, script, timeout = "10s") => ({ name: when, when, command: ["sh", "-ec", script], timeout });
const outputsOf = (node) =>
  Object.fromEntries(lastReport(node).hooks.map(({ name, result, output }) => [name, `${result}: ${output}`]));

test("a first hook that outlasts a peer's patience with silence keeps the order, though its kubelet renews the Lease", async () => {
  const hooks = [
    hook("before-workloads", '[ "$SHUTDOWN_NODE" = node-b ] || sleep 22', "30s"),
    hook("before-storage", "sleep 1", "5s"),
  ];
  const s = await beginRelay({ ...ROOMY, config: { ...ROOMY.config, hooks } }, {});
  await s.takeDown(s.nodes, async () => {
    await cutAnnounced(...s.nodes);
    await sleep(18_000);
    expect(await s.otherNode.isActive("kubelet")).toBe(true);
  });

  expect(when(s, "workloads", s.otherNode, "SIGTERM") - s.host("SHUTDOWN")).toBeGreaterThan(22_000);
  expect(when(s, "storage", s.otherNode, "SIGTERM") - when(s, "workloads", s.node, "GONE")).toBeGreaterThan(1000);
  expectOrder(s, s.nodes);
  expect(waitOf(s.otherNode, "workloads")).toEqual({ ending: "passed", peers: [s.node.name] });
  expect(s.nodes.map((node) => lastReport(node).outcome)).toEqual(["clean", "clean"]);
});

test("hooks run while systemd stops the system without logind", async () => {
  const s = await beginScenario({
    hooks: ["before-workloads", "after-pods"].map((when) => hook(when, "grep -o bypassed-logind")),
  });
  await s.start(1, statefulSet("db"));
  await s.powerOff(undefined, { bypassLogind: true });
  expect(outputsOf(s.node)).toEqual({
    "before-workloads": "ok: bypassed-logind\n",
    "after-pods": "ok: bypassed-logind\n",
  });
});

test("with the agent dead for good in a first hook, the host ends that hook, uncordons the node and runs the last", async () => {
  const hooks = [hook("before-workloads", "echo begun; exec sleep 7001", "3s"), hook("after-return", "echo back")];
  const s = await beginScenario({ ...shortPeriods(1), hooks });
  const isHookRunning = async () => (await s.node.trySh("pgrep -fx 'sleep 7001'")).status === 0;
  await ksa(s.node, "drill --confirm node-a --detach");
  await waitFor("the hook", isHookRunning);
  await s.killAgentForGood();
  expect((await s.node.object()).spec.unschedulable).toBe(true);
  await waitFor("the hook's end", async () => !(await isHookRunning()));
  await waitUntilReturned(s.node);
  expect([(await s.node.object()).spec.unschedulable, await s.node.isActive(AGENT_UNIT)]).toEqual([undefined, false]);
  expect(keptReports(s.node).at(-1).hooks.at(-1)).toMatchObject({
    when: "after-return",
    result: "ok",
    output: "back\n",
  });
});
