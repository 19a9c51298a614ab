import { beforeAll, describe, expect, test } from "vitest";
import { lastReport, statusLine } from "../lab/agent.ts";
import { conditionOf } from "../lab/timeline.ts";
import { container, deployment, pod } from "../lab/workloads.ts";
import { beginScenario, explainFailures, isTerminal } from "./scenario.ts";

explainFailures();

describe("keepTerminatedPods and the kubelet's messages, on a node that an admin has cordoned", () => {
  let s;

  beforeAll(async () => {
    s = await beginScenario("keepTerminatedPods: true\nmessages: kubelet\ntaints: [example.com/down:NoSchedule]\n");
    await s.start(1, deployment("web", { containers: [container("main", { onTerm: 3 })] }));
    await s.kubectl("cordon", "node-a");
    s.afterwards(() => s.kubectl("uncordon", "node-a"));
    await s.powerOff(async () => {
      await s.waitForEntry({ what: "SIGTERM" });
      await s.create(pod("latecomer"));
    });
  });

  test("the wording is the kubelet's", async () => {
    const terminated = "Pod was terminated in response to imminent node shutdown.";
    expect(s.final("web").status).toMatchObject({ phase: "Failed", reason: "Terminated", message: terminated });
    expect(conditionOf(s.final("web"), "DisruptionTarget").message).toBe(terminated);

    const [rejected] = await s.pods("latecomer");
    const message = "Pod was rejected as the node is shutting down.";
    expect(rejected.status).toMatchObject({ reason: "NodeShutdown", message: `Pod was rejected: ${message}` });
    expect(await s.events(rejected.metadata.uid)).toEqual([{ type: "Warning", reason: "NodeShutdown", message }]);
  });

  test("credentials that may not taint are warned of at the start, and the shutdown runs all the same", () => {
    const warnedAt = s.shutdownJournal.lastIndexOf("These credentials may not taint the node");
    expect(warnedAt).toBeGreaterThan(-1);
    expect(warnedAt).toBeLessThan(s.shutdownJournal.lastIndexOf("The host is shutting down"));
    expect(lastReport(s.node).problems).toEqual([
      { step: "taints", message: expect.stringContaining("not allowed to modify taints") },
    ]);
  });

  test("the replica is unreadied, is never deleted, and is still there after the boot", async () => {
    expect(s.at({ uid: s.uid("web"), what: "Running disruption-target" })).toBeLessThan(s.when("web", "SIGTERM"));
    await s.boot();
    const kept = (await s.pods("web")).find(({ metadata }) => metadata.uid === s.uid("web"));
    expect([kept.status.phase, kept.metadata.deletionTimestamp]).toEqual(["Failed", undefined]);
  });

  test("the admin's cordon stays", async () => {
    expect((await s.node.object()).spec.unschedulable).toBe(true);
  });
});

test("a replica annotated keep is not deleted, and a cordon that an admin renews while the node is down stays", async () => {
  const s = await beginScenario();
  await s.start(2, deployment("kept", { annotations: { "kubelet-shutdown-agent/keep": "true" } }), deployment("plain"));
  await s.powerOff();
  expect(lastReport(s.node)).toMatchObject({ outcome: "clean", problems: [] });
  const deleted = { kind: "pod", uid: s.uid("plain"), where: ({ what }) => what.includes("deleting") };
  expect(s.at(deleted)).toBeLessThan(s.when("plain", "SIGTERM"));
  await s.kubectl("uncordon", "node-a");
  await s.kubectl("cordon", "node-a");
  s.afterwards(() => s.kubectl("uncordon", "node-a"));
  await s.boot();

  const dead = (await s.pods()).filter((object) => isTerminal({ object }));
  expect(dead.map(({ metadata }) => [metadata.uid, metadata.deletionTimestamp])).toEqual([[s.uid("kept"), undefined]]);
  expect((await s.node.object()).spec.unschedulable).toBe(true);
});

test("observeOnly logs and reports the plan, and touches nothing", async () => {
  const s = await beginScenario({ observeOnly: true });
  await s.start(1, deployment("web"));
  expect(await statusLine(s.node)).toMatch(/^Observing only/);
  await s.powerOff();

  const { name } = s.originals[0].metadata;
  expect(s.shutdownJournal).toContain(
    `Would stop pod pod=${s.namespace}/${name} tier=workloads/0 grace=10s reason="is a workload at priority 0"`,
  );
  expect(lastReport(s.node)).toMatchObject({
    observeOnly: true,
    pods: [{ name, tier: "workloads", graceMs: 10_000, result: "waiting" }],
  });
  expect(s.when("web", "SIGTERM")).toBeGreaterThan(s.host("UNLOCKED"));
  expect(s.all({ kind: "pod", where: ({ what }) => /disruption-target|deleting|Terminated/.test(what) })).toEqual([]);
  expect(s.all({ kind: "node", where: ({ what }) => /cordoned|shutting-down/.test(what) })).toEqual([]);

  await s.boot();
  expect(await s.node.logindLimitSeconds()).toBe(30);
});

test("a node with no conditions at all, whose kubelet is already stopped, still has its pods stopped and recorded", async () => {
  const s = await beginScenario();
  await s.start(1, pod("web"));
  await s.node.sh("systemctl stop kubelet");
  await s.kubectl(
    "patch",
    "node",
    "node-a",
    "--subresource=status",
    "--type=merge",
    "-p",
    '{"status":{"conditions":null}}',
  );
  await s.powerOff();
  expect(s.final("web").status.reason).toBe("Terminated");
  expect(lastReport(s.node)).toMatchObject({ outcome: "clean", problems: [] });
  expect(conditionOf(await s.node.object(), "Ready").status).toBe("False");
});
