import { expect, test } from "vitest";
import { beginScenario, explainFailures, withControlPlaneOnNodes, withNodes } from "../e2e/scenario.ts";
import { expectColdStart, expectOrder, expectOrderlyShutdown, preparePowerCut } from "../e2e/whole-cluster.ts";

explainFailures();
withNodes(3);
withControlPlaneOnNodes();

/** Long enough for the cluster to call the node unreachable. */
const LATE_MS = 60_000;

test("with three etcd members as static pods, the control plane goes last, and comes back with a member a minute late", async () => {
  const s = await beginScenario();
  const story = await preparePowerCut(s);
  await expectOrderlyShutdown(s, story);
  expectOrder(story, ["cni"], ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd"]);
  const onNodeA = (app, what) => story.all(app, what).find(({ node }) => node === "node-a").atMs;
  expect(onNodeA("etcd", "SIGTERM")).toBeGreaterThan(onNodeA("kube-apiserver", "EXIT"));
  await expectColdStart(s, story, LATE_MS);
  expect(
    s.all({ kind: "node", name: "node-c", sinceMs: story.offMs, where: ({ what }) => /unreachable/.test(what) }),
  ).not.toEqual([]);
  expect(story.all("etcd", "START").map(({ node }) => node)).toEqual(["node-b", "node-a", "node-c"]);
});
