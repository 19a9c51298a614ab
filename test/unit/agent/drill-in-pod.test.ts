import { expect, test } from "vitest";
import { Drill } from "../../../src/agent/drill.ts";
import { FakeNode } from "../support/fake-node.ts";
import { makePod, ownedBy } from "../support/pods.ts";

const ORDER = { through: "etcd", noApi: false, holdMs: 0, ignoredGuards: [] };

async function beginDrill() {
  const node = new FakeNode([makePod("db", ownedBy("StatefulSet")), makePod("agent", ownedBy("DaemonSet"))]);
  node.ports.site.agentPodUid = "uid-agent";
  await node.startAgent();
  const steps = [];
  const drill = new Drill(ORDER, (step) => steps.push(step));
  const ended = node.agent.drill(drill);
  await node.clock.advance(1000);
  return { node, drill, steps, ended };
}

test("a pod's drill says that it has begun while the kubelet still runs, and then has its whole window", async () => {
  const { node, steps, ended } = await beginDrill();
  expect([steps.map(({ kind }) => kind), node.kubeletRuns]).toEqual([["record"], true]);
  await node.clock.advance(10_000);
  const { report } = await ended;
  expect(report).toMatchObject({ outcome: "clean", windowMs: 100_000, startedAt: steps[0].record.startedAt });
  expect([node.at("kubelet stop"), report.durationMs < 1000, node.did(/SIGTERM/)]).toEqual([
    2000,
    true,
    ["SIGTERM db/main"],
  ]);
});

test("a cancel in that time touches nothing", async () => {
  const { node, drill, ended } = await beginDrill();
  drill.cancel();
  await node.clock.advance(10_000);
  expect([(await ended).report.outcome, node.did(/kubelet stop|SIGTERM|^cordon/)]).toEqual(["cancelled", []]);
});

test("a real shutdown in that time does not wait for it", async () => {
  const { node, ended } = await beginDrill();
  await node.announce(true, 10_000);
  expect([(await ended).report.outcome, node.at("kubelet stop"), node.locked]).toEqual(["interrupted", 1000, false]);
  expect(node.reports.at(-1)).toMatchObject({ trigger: "logind", outcome: "clean" });
});
