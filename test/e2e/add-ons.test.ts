/** The pods are stand-ins: they have an add-on's labels and shape, and run the lab's workload. */
import { beforeAll, describe, expect, test } from "vitest";
import { lastReport } from "../lab/agent.ts";
import { container, daemonSet, deployment, hostPath, pod } from "../lab/workloads.ts";
import { beginScenario, BOTH_FORMS, explainFailures } from "./scenario.ts";

explainFailures();

const slow = { containers: [container("main", { onTerm: 1 })], terminationGracePeriodSeconds: 5 };

function labelled(object, labels) {
  Object.assign((object.spec.template ?? object).metadata.labels, labels);
  return object;
}

const STAND_INS = [
  deployment("web", slow),
  labelled(pod("virt-launcher", slow), { "kubevirt.io": "virt-launcher" }),
  deployment("rook-ceph-nvmeof", slow),
  pod("critical", { ...slow, priorityClassName: "system-cluster-critical" }),
  labelled(daemonSet("fluent-bit", { ...slow, ...hostPath("/var/log") }), { "app.kubernetes.io/name": "fluent-bit" }),
  labelled(daemonSet("virt-handler", slow), { "kubevirt.io": "virt-handler" }),
  deployment("rook-ceph-rgw", slow),
  deployment("rook-ceph-osd", slow),
  deployment("rook-ceph-mon", slow),
  labelled(pod("share-manager", slow), { "longhorn.io/component": "share-manager" }),
  labelled(pod("instance-manager", slow), { "longhorn.io/component": "instance-manager" }),
];

/** The first must be gone before the second is told to stop. */
const ORDER = [
  ["web", "fluent-bit"],
  ["critical", "fluent-bit"],
  ["virt-launcher", "virt-handler"],
  ["fluent-bit", "rook-ceph-rgw"],
  ["rook-ceph-rgw", "rook-ceph-osd"],
  ["rook-ceph-osd", "rook-ceph-mon"],
  ["share-manager", "instance-manager"],
];

describe.each(BOTH_FORMS)("with %s", (_, form) => {
  let s;

  beforeAll(async () => {
    // In its own tier no replica is deleted, whatever it serves.
    s = await beginScenario({ rules: [{ selector: "app=rook-ceph-nvmeof", tier: "workloads" }] }, form);
    await s.start(STAND_INS.length, ...STAND_INS);
    await s.powerOff();
  });

  test.each(ORDER)("%s is gone before %s gets SIGTERM", (earlier, later) => {
    expect(s.when(later, "SIGTERM")).toBeGreaterThan(s.when(earlier, "GONE"));
  });

  test("a replica that serves disks is not deleted, even among the workloads", () => {
    const isDeleted = (app) => s.final(app).metadata.deletionTimestamp !== undefined;
    expect(["web", "rook-ceph-nvmeof", "rook-ceph-rgw"].map(isDeleted)).toEqual([true, false, false]);
  });

  test("the report has a stage for each part, and the parts share the periods", () => {
    const { outcome, budgetMs, stages, pods } = lastReport(s.node);
    expect([outcome, budgetMs]).toEqual(["clean", 100_000]);
    const stageOf = (app) => {
      const { startMs } = pods.find(({ uid }) => uid === s.uid(app));
      return stages.findLastIndex((stage) => stage.startMs <= startMs);
    };
    for (const [earlier, later] of ORDER) expect(stageOf(earlier), earlier).toBeLessThan(stageOf(later));
    expect(stages.slice(stageOf("fluent-bit"), stageOf("fluent-bit") + 2)).toMatchObject([
      { tier: "workloads", part: "log shippers", pods: 1, periodMs: 5000 },
      { tier: "volumes", periodMs: 5000 },
    ]);
    const storage = stages.filter(({ tier }) => tier === "storage");
    expect(storage.reduce((total, { pods }) => total + pods, 0)).toBe(6);
    expect(storage.reduce((total, { periodMs }) => total + periodMs, 0)).toBe(10_000);
  });
});
