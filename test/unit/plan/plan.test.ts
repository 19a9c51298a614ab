import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { planShutdown } from "../../../src/plan/plan.ts";
import { CRITICAL_PRIORITY as CRITICAL, TIERS } from "../../../src/plan/policy.ts";
import { makePod, ownedBy, settingsOf, SITE } from "../support/pods.ts";

const periods = (total, critical) => ({
  shutdownGracePeriod: `${total}s`,
  shutdownGracePeriodCriticalPods: `${critical}s`,
});
const plan = (pods, file = {}, limitMs = Infinity, site = SITE) => planShutdown(pods, settingsOf(file), site, limitMs);
const planned = (result) => result.stages.flatMap(({ tier, pods }) => pods.map((entry) => ({ tier, ...entry })));
const workloads = (result) => result.stages.filter(({ tier }) => tier === "workloads");

describe("groups as the kubelet does", () => {
  test.each([
    [periods(300, 120), { 0: 180_000, [CRITICAL]: 120_000 }],
    [periods(100, 0), { 0: 100_000, [CRITICAL]: 0 }],
    [periods(10.9, 2.5), { 0: 8000, [CRITICAL]: 2000 }],
  ])("%j", (file, expected) => {
    expect(Object.fromEntries(workloads(plan([], file)).map(({ priority, periodMs }) => [priority, periodMs]))).toEqual(
      expected,
    );
  });

  test.each([
    [periods(300, 120), [0, 1e9, 2e9], [[0, 1e9], [2e9]]],
    [
      {
        shutdownGracePeriodByPodPriority: [1, 2, 3, 4].map((priority) => ({
          priority,
          shutdownGracePeriodSeconds: priority * 10,
        })),
      },
      [0, 1, 2, 3, 4, 5],
      [[0, 1], [2], [3], [4, 5]],
    ],
  ])("%j with priorities %j", (file, priorities, expected) => {
    const result = plan(
      priorities.map((priority) => makePod(`p${priority}`, { priority })),
      file,
    );
    expect(workloads(result).map(({ pods }) => pods.map(({ pod }) => pod.priority))).toEqual(expected);
  });

  test.each([
    [periods(30, 10), [[0], [CRITICAL]], [20, 10]],
    [periods(30, 10), [[0], [0, 2], [0, 1000], [CRITICAL], [CRITICAL, 2]], [20, 2, 20, 10, 2]],
    [periods(30, 0), [[0], [CRITICAL]], [30, 0]],
    [periods(5, 5), [[0], [CRITICAL]], [0, 5]],
    // Beyond the kubelet: the time that the first group cannot use is passed on.
    [periods(30, 10), [[0, 5], [CRITICAL]], [5, 25]],
  ])("%j gives pods %j the graces %j", (file, pods, expected) => {
    const result = plan(
      pods.map(([priority, grace], index) => makePod(`p${index}`, { priority, graceMs: grace && grace * 1000 })),
      file,
    );
    expect(planned(result).map(({ graceMs }) => graceMs / 1000)).toEqual(expected);
  });
});

test.each([
  ["workloads", {}],
  [
    "workloads",
    { hostPaths: ["/", "/var/lib/kubelet", "/var/lib/kubelet/plugins-old", "/var/lib/kubelet/device-plugins"] },
  ],
  ["workloads", { source: "mirror" }],
  ["workloads", { hostNetwork: true, labels: { component: "etcd" } }],
  ["workloads", { labels: { "k8s-app": "kube-dns" } }],
  ["workloads", { labels: { app: "rook-ceph-operator" } }],
  ["workloads", { tierAnnotation: "volumes" }],
  ["storage", { hostPaths: ["/var/lib/kubelet/plugins_registry/"] }],
  ["storage", { hostPaths: ["/var/lib//kubelet/plugins/csi.example.com"] }],
  ["storage", { labels: { app: "rook-ceph-osd" } }],
  ["storage", { labels: { "longhorn.io/component": "instance-manager" } }],
  ["storage", { namespace: "ruled" }],
  ["storage", { namespace: "ruled", hostPaths: ["/etc/cni/net.d"], tierAnnotation: "nonsense" }],
  ["network", { hostPaths: ["/opt/cni/bin", "/var/lib/kubelet/plugins"] }],
  ["network", { namespace: "kube-system", labels: { "k8s-app": "kube-dns" } }],
  ["network", { namespace: "kube-system", labels: { "k8s-app": "kube-proxy" } }],
  ["network", { namespace: "ruled", tierAnnotation: "network" }],
  ["static", { source: "mirror", hostNetwork: true, labels: { component: "kube-apiserver" } }],
  ["etcd", { source: "mirror", hostNetwork: true, labels: { component: "etcd" } }],
  ["etcd", { source: "unmirrored", hostNetwork: true, name: "etcd-node1" }],
])("%s holds %j", (tier, fields) => {
  const rules = [
    { namespace: "ruled", tier: "storage" },
    { namespace: "ruled", tier: "etcd" },
  ];
  expect(planned(plan([makePod("p", fields)], { rules }))[0].tier).toBe(tier);
});

test("the plugin folders follow the kubelet's root", () => {
  const pod = makePod("csi", { hostPaths: ["/data/kubelet/plugins"] });
  expect(planned(plan([pod], {}, Infinity, { kubeletRootDir: "/data/kubelet/" }))[0]).toMatchObject({
    tier: "storage",
    reason: "mounts /data/kubelet/plugins",
  });
});

test.each([
  ["delete", {}, {}],
  ["unready", {}, { keepTerminatedPods: true }],
  ["unready", { keep: true }, {}],
  ["unready", { externalStorage: true }, {}],
  ["unready", { hostPaths: ["/srv"] }, {}],
  ["unready", { tierAnnotation: "storage" }, {}],
  ["unready", { tierAnnotation: "workloads", labels: { app: "rook-ceph-osd" } }, {}],
  ["unready", { labels: { app: "rook-ceph-nvmeof" } }, { rules: [{ namespace: "default", tier: "workloads" }] }],
  ["unready", ownedBy("StatefulSet"), {}],
  ["unready", { source: "mirror" }, {}],
])("%s is the way out for a replica with %j under %j", (withdrawal, fields, file) => {
  expect(planned(plan([makePod("p", { ...ownedBy("ReplicaSet"), ...fields })], file))[0].withdrawal).toBe(withdrawal);
});

test("a pod is placed by the volumes of its neighbours, and then restarts in place as its tier does", () => {
  const server = makePod("server", { ...ownedBy("DaemonSet"), ip: "10.0.0.9" });
  const client = makePod("client", { traits: { ports: [], capabilities: [], volumeServers: ["10.0.0.9"] } });
  expect(planned(plan([server, client]))[1]).toMatchObject({ tier: "storage", inPlace: expect.any(String) });
});

test("under a low limit, empty tiers give up their time before any pod's is cut", () => {
  const pods = [makePod("a"), makePod("b", { priority: CRITICAL })];
  expect(plan(pods, periods(24, 8), 30_000)).toMatchObject({ scale: 1, windowMs: 30_000, budgetMs: 64_000 });
  expect(planned(plan(pods, periods(60, 20), 30_000)).map(({ graceMs }) => graceMs)).toEqual([17_666, 8833]);
});

test("for any pods, settings and limit, each pod has one place and the plan fits its window", () => {
  const anyPod = fc.record({
    priority: fc.constantFrom(-10, 0, 5, 1000, CRITICAL),
    graceMs: fc.option(
      fc.nat(400).map((seconds) => seconds * 1000),
      { nil: undefined },
    ),
    source: fc.constantFrom("api", "api", "mirror", "unmirrored"),
    hostNetwork: fc.boolean(),
    hostPaths: fc.subarray(["/etc/cni/net.d", "/var/lib/kubelet/plugins"], { maxLength: 1 }),
    externalStorage: fc.boolean(),
    tierAnnotation: fc.constantFrom(undefined, undefined, ...TIERS),
    started: fc.boolean(),
    terminal: fc.boolean(),
  });
  const anyGroups = fc.uniqueArray(
    fc.record({
      priority: fc.integer({ min: -20, max: 2000 }),
      shutdownGracePeriodSeconds: fc.integer({ min: 1, max: 300 }),
    }),
    {
      minLength: 1,
      selector: ({ priority }) => priority,
    },
  );
  fc.assert(
    fc.property(fc.array(anyPod, { maxLength: 30 }), anyGroups, fc.nat(900_000), (fields, groups, limitMs) => {
      const pods = fields.map((each, index) => makePod(`p${index}`, each));
      const result = plan([...pods, makePod("agent")], { shutdownGracePeriodByPodPriority: groups }, limitMs, {
        ...SITE,
        agentPodUid: "uid-agent",
      });
      const placed = [...planned(result).map(({ pod }) => pod), ...result.unstarted, ...result.finished];
      expect(placed.map(({ uid }) => uid).sort()).toEqual(pods.map(({ uid }) => uid).sort());
      expect(result.stages.at(-1).latestEndMs + result.reserveMs).toBeLessThanOrEqual(
        Math.min(limitMs, result.budgetMs),
      );
      expect([...new Set(result.stages.map(({ tier }) => tier))]).toEqual(TIERS);

      const priorities = workloads(result).flatMap(({ pods }) =>
        pods.map(({ pod }) => pod.priority).sort((a, b) => a - b),
      );
      expect(priorities).toEqual(priorities.toSorted((a, b) => a - b));
      for (const stage of result.stages) {
        for (const { pod, graceMs } of stage.pods) {
          expect(graceMs).toBeGreaterThanOrEqual(Math.min(pod.graceMs ?? Infinity, stage.periodMs));
          expect(graceMs).toBeLessThanOrEqual(
            Math.min(pod.graceMs ?? Infinity, stage.latestEndMs - stage.latestStartMs),
          );
        }
      }
    }),
    { seed: 1, numRuns: 500 },
  );
});
