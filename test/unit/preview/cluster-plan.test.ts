import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { isBefore } from "../../../src/plan/node-steps.ts";
import { planNodes } from "../../../src/preview/cluster-plan.ts";
import { viewOfCluster } from "../../../src/preview/cluster-view.ts";
import { parseClusterList } from "../../../src/preview/pod-list.ts";
import { prospectOf } from "../../../src/preview/prospect.ts";
import { renderCluster } from "../../../src/preview/render-cluster.ts";
import { createStyle } from "../../../src/text/style.ts";
import { leaseObject } from "../fleet/objects.ts";
import { settingsOf, SITE } from "../support/pods.ts";

const tier = (name) => ({ annotations: { "kubelet-shutdown-agent/tier": name } });
const OSD = { labels: { app: "rook-ceph-osd" } };
const claiming = (claimName) => ({ volumes: [{ name: "data", persistentVolumeClaim: { claimName } }] });
const podOn = (nodeName, name, seconds, metadata = {}, spec = {}) => ({
  kind: "Pod",
  metadata: { name, namespace: "shop", ...metadata },
  spec: { nodeName, containers: [{ name: "main" }], terminationGracePeriodSeconds: seconds, ...spec },
  status: { phase: "Running" },
});
const volume = (name, driver) => ({
  kind: "PersistentVolume",
  spec: { csi: { driver }, claimRef: { namespace: "shop", name } },
});

function planOf(items, bounds = {}, encode = (list) => JSON.stringify(list)) {
  const input = parseClusterList(encode({ items, kind: "List" }), "pods.json");
  const { plans, notes } = planNodes(input, settingsOf(), SITE, bounds);
  return { notes, ...viewOfCluster(plans, bounds) };
}
const linesOf = (view, columns = 80) => renderCluster(view, createStyle(false, columns));
const textOf = (view) => linesOf(view, 400).join("\n");

const THREE = [
  podOn("node-1", "web", 10),
  podOn("node-2", "db-0", 60, {}, claiming("db")),
  podOn("node-3", "nfs", 4, tier("storage")),
  ...["node-1", "node-2", "node-3"].map((node) => podOn(node, `cni-${node}`, 2, tier("network"))),
  podOn(
    "node-1",
    "apiserver",
    2,
    { annotations: { "kubernetes.io/config.mirror": "x" } },
    { hostNetwork: true, priority: 2e9 },
  ),
  volume("db", "driver.longhorn.io"),
  ...["node-1", "node-2", "node-3"].map((node) => leaseObject(node, "armed")),
];

test("each step waits for the nodes of the one before it, and the times are those of the declared window", () => {
  const view = planOf(THREE, { withinMs: 60_000 });
  expect(view.steps.map(({ step, nodes, waitsFor }) => [step, nodes.join(), waitsFor?.nodes.join()])).toEqual([
    ["workloads", "node-1,node-2", undefined],
    ["storage", "node-3", "node-1,node-2"],
    ["network", "node-1,node-2,node-3", "node-3"],
    ["static", "node-1", "node-1,node-2,node-3"],
  ]);
  // After a join of 15s, 40s are left for periods of 95s, of which 85s come before the static pods.
  expect(view.steps.at(-1).latestStartMs / 1000).toBeCloseTo(15 + (40 * 85) / 95, 1);
  expect(view.worstCaseMs).toBe(view.steps.at(-1).latestStartMs + 2000 + 5000);
  expect(view).toMatchObject({ notes: [], deadlineMs: 60_000, cutPods: 1, overtaking: [] });
});

test("the manual shows that plan, and names the fields", () => {
  const [, section] = /## The whole cluster([^]*?)\n## /.exec(readFileSync("docs/plan.md", "utf8"));
  const view = planOf(THREE, { withinMs: 60_000 });
  expect(linesOf(view).join("\n")).toContain(/```\n([^]*?)\n```/.exec(section)[1]);
  const keys = [view, view.steps[0], view.nodes[0]].flatMap(Object.keys);
  expect(keys.filter((key) => !new RegExp(`\`${key}(\\[\\])?\``).test(section))).toEqual([]);
});

test("only a Longhorn volume lets a pod move, a Job's pod ends, and the agent's own is left out", () => {
  const agent = {
    labels: { "app.kubernetes.io/name": "kubelet-shutdown-agent" },
    ownerReferences: [{ kind: "DaemonSet", controller: true }],
  };
  const { nodes } = planOf([
    podOn("n", "on-longhorn", 1, {}, claiming("a")),
    podOn("n", "scratch", 1, {}, { volumes: [{ name: "tmp", ephemeral: {} }] }),
    podOn("n", "on-ceph", 1, {}, claiming("b")),
    podOn("n", "job", 1, {}, { restartPolicy: "Never" }),
    podOn("n", "agent", 600, agent),
    ...[
      volume("a", "driver.longhorn.io"),
      volume("scratch-tmp", "driver.longhorn.io"),
      volume("b", "rbd.csi.ceph.com"),
    ],
  ]);
  expect(nodes).toMatchObject([
    { pods: 4, podsInPlace: 1, podsThatMayMove: ["shop/on-longhorn", "shop/scratch"], podsThatEnd: ["shop/job"] },
  ]);
});

test.each([
  ["rke2", ["shop/db-0"]],
  ["k3s", []],
])("on %s, the pods with a Longhorn volume that may move are %j", (name, moving) => {
  const input = parseClusterList(JSON.stringify({ items: THREE, kind: "List" }), "pods.json");
  const { plans } = planNodes(input, settingsOf(), SITE, {}, prospectOf(name));
  expect(viewOfCluster(plans, {}).nodes.flatMap(({ podsThatMayMove }) => podsThatMayMove)).toEqual(moving);
});

test("a file without volumes or Leases says what is assumed", () => {
  expect(planOf(THREE.filter(({ kind }) => kind === "Pod")).notes).toEqual([
    expect.stringMatching(/100s, as their own budget is not known: node-1, node-2, node-3/),
    expect.stringMatching(/1 pod with a claim may .*kubectl get pods,pv,leases/),
  ]);
});

test("a node with a shorter budget is named as one that may not wait long enough", () => {
  const view = planOf([...THREE, leaseObject("node-3", "armed", { budgetMs: 30_000 })]);
  expect(view.nodes.map(({ budgetMs }) => budgetMs)).toEqual([100_000, 100_000, 30_000]);
  expect(textOf(view)).toContain("storage on node-3 may have to stop without waiting for node-1, node-2.");
  expect(textOf(view)).toMatch(/^On node-3: .* 30s budget/m);
});

test.each([-1, 0, 5000, 1e99, "soon"])("a Lease's budget of %j is not believed", (budgetMs) => {
  const { nodes } = planOf([podOn("n", "a", 1), leaseObject("n", "armed", { budgetMs })]);
  expect(nodes).toMatchObject([{ budgetMs: 100_000, isBudgetOwn: false }]);
});

test("YAML with a BOM and CRLF gives the same plan", () => {
  const saved = (list) => `\ufeff${stringify(list).replaceAll("\n", "\r\n")}`;
  expect(planOf(THREE, {}, saved)).toEqual(planOf(THREE));
});

test("a thousand nodes, each with another budget, fit a screen or two", () => {
  const items = Array.from({ length: 1000 }, (_, at) => [
    podOn(`node-${at}`, `db-${at}`, 600),
    podOn(`node-${at}`, `osd-${at}`, 30, OSD),
    leaseObject(`node-${at}`, "armed", { budgetMs: 100_000 + at * 1000 }),
  ]);
  const view = planOf(items.flat());
  const lines = [...view.notes, ...linesOf(view)];
  expect([lines.length < 40, lines.join("").length < 3000]).toEqual([true, true]);
  expect(textOf(view)).toContain("waits for workloads on all 1000 nodes");
});

test("names cannot reach the terminal as an escape or a line of their own", () => {
  const node = "a\x1b[2J\nb";
  const items = [podOn(node, node, 600), podOn("c", "d", 9, OSD), leaseObject("c", "armed", { budgetMs: 9000 })];
  expect(linesOf(planOf(items)).filter((line) => /\p{Cc}/u.test(line))).toEqual([]);
});

test("in any cluster each pod has one step and one fate, nothing passes the deadline, and like budgets keep the order", () => {
  const anyPod = fc.tuple(
    fc.constantFrom("a", "b", "c", "d"),
    fc.nat(200),
    fc.constantFrom({}, OSD, ...["storage", "network", "static", "etcd"].map(tier)),
    fc.constantFrom({}, claiming("db"), { restartPolicy: "Never" }, { priority: 2e9 }),
  );
  const anyTime = fc.option(fc.integer({ min: 7000, max: 400_000 }), { nil: undefined });
  const holds = fc.property(fc.array(anyPod, { minLength: 1 }), anyTime, anyTime, (rows, withinMs, budgetMs) => {
    const pods = rows.map(([node, ...rest], at) => podOn(node, `p${at}`, ...rest));
    const others = [
      volume("db", "driver.longhorn.io"),
      ...[..."abcd"].map((n) => leaseObject(n, "armed", { budgetMs })),
    ];
    const view = planOf([...pods, ...others], { withinMs });
    const total = (counts) => counts.reduce((a, b) => a + b);
    const fates = view.nodes.map((node) => node.podsInPlace + node.podsThatMayMove.length + node.podsThatEnd.length);
    expect([total(view.steps.map((step) => step.pods)), total(fates)]).toEqual([pods.length, pods.length]);
    expect(view.steps.filter(({ step, waitsFor }) => waitsFor && !isBefore(waitsFor.step, step))).toEqual([]);
    expect([view.deadlineMs, view.overtaking]).toEqual([Math.min(withinMs ?? Infinity, budgetMs ?? 100_000), []]);
    expect(view.worstCaseMs).toBeLessThanOrEqual(view.deadlineMs);
    expect(planOf([...others, ...pods.toReversed()], { withinMs })).toEqual(view);
  });
  fc.assert(holds, { seed: 16, numRuns: 100 });
});
