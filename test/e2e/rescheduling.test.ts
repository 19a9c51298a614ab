import { beforeAll, expect, test } from "vitest";
import { container, deployment, hostPath, statefulSet } from "../lab/workloads.ts";
import { beginScenario, explainFailures, isTerminal, withNodes } from "./scenario.ts";

explainFailures();
withNodes(2);

const tolerations = ["not-ready", "unreachable"].map((state) => ({
  key: `node.kubernetes.io/${state}`,
  operator: "Exists",
  effect: "NoExecute",
  tolerationSeconds: 10,
}));

let s;

/** Even at a rate of zero the controller's limiter starts with one token. A node that exists only in the API takes it. */
async function spendEvictionToken() {
  const status = { conditions: [{ type: "Ready", status: "False" }] };
  await s.create({ apiVersion: "v1", kind: "Node", metadata: { name: "decoy" }, status });
  await s.waitForEntry({ name: "decoy", where: ({ what }) => what.includes("NoExecute") });
  await s.kubectl("delete", "node", "decoy");
}

beforeAll(async () => {
  s = await beginScenario();
  await s.controlPlane.restartControllerManager({ "node-eviction-rate": 0 });
  s.afterwards(() => s.controlPlane.restartControllerManager());
  await spendEvictionToken();
  await s.start(
    5,
    deployment("stateless", { tolerations }),
    deployment("with-disk", { tolerations, ...hostPath("/srv/data") }),
    statefulSet("db", { tolerations }),
    statefulSet("deleted-meanwhile", { containers: [container("main", { onTerm: 6 })] }),
    deployment("pinned", { nodeName: "node-a", tolerations: [{ operator: "Exists" }] }),
  );
  await s.powerOff(async () => {
    await s.waitForEntry({ name: "deleted-meanwhile-0", what: "SIGTERM" });
    await s.kubectl("delete", "pod", "deleted-meanwhile-0", "--wait=false");
  });
});

test.each(["stateless", "with-disk", "db"])(
  "%s runs again on the other node, with no NoExecute taint to evict it",
  async (app) => {
    const started = await s.waitForEntry({ what: "START", node: "node-b", where: ({ name }) => name.startsWith(app) });
    expect(started.uid).not.toBe(s.uid(app));
    expect(s.all({ kind: "node", name: "node-a", where: ({ what }) => what.includes("NoExecute") })).toEqual([]);
  },
);

test("the controller really adds no NoExecute taint, though the node is not Ready", async () => {
  const notReady = await s.waitForEntry({
    kind: "node",
    name: "node-a",
    where: ({ what }) => what.includes("not-ready:NoSchedule"),
  });
  // Two of the controller's five-second passes.
  await new Promise((resolve) => setTimeout(resolve, notReady.atMs + 11_000 - performance.now()));
  expect((await s.node.object()).spec.taints.map(({ effect }) => effect)).not.toContain("NoExecute");
});

test("a delete that someone else began is finished, but only after the containers have exited", async () => {
  const removed = await s.waitForEntry({ kind: "pod", uid: s.uid("deleted-meanwhile"), change: "DELETED" });
  expect(removed.atMs).toBeGreaterThan(s.when("deleted-meanwhile", "EXIT"));
  expect(removed.atMs).toBeLessThan(s.host("OFF"));
  await s.waitForEntry({ name: "deleted-meanwhile-0", what: "START", node: "node-b" });
});

test("a replica that keeps coming back to the node is rejected at growing intervals, and none is left after the boot", async () => {
  const rejected = s.all({
    kind: "pod",
    where: (entry) => entry.name.startsWith("pinned-") && entry.what.startsWith("Failed/NodeShutdown"),
  });
  const times = [...new Map(rejected.toReversed().map(({ uid, atMs }) => [uid, atMs])).values()].sort((a, b) => a - b);
  expect(times.length).toBeGreaterThanOrEqual(3);
  expect(times.length).toBeLessThanOrEqual(5);
  expect(times[2] - times[1]).toBeGreaterThan(1500);

  await s.boot();
  await s.waitForEntry({ what: "START", sinceMs: s.host("BOOT"), where: ({ name }) => name.startsWith("pinned-") });
  expect((await s.pods()).filter((object) => isTerminal({ object })).map(({ metadata }) => metadata.name)).toEqual([]);
});
