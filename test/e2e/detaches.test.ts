import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, describe, expect, test } from "vitest";
import { lastReport } from "../lab/agent.ts";
import { using } from "../lab/csi/objects.ts";
import { waitFor } from "../lab/shell.ts";
import { pod } from "../lab/workloads.ts";
import { withDisks } from "./disks.ts";
import { askAgent } from "./operator.ts";
import { beginScenario, BOTH_FORMS, explainFailures, shortPeriods } from "./scenario.ts";

explainFailures();

const DETACH_MS = 3000;
const IN_PLACE = { annotations: { "kubelet-shutdown-agent/restart-in-place": "true" } };

let s, disks;

const inOrder = (times) => expect(times).toEqual(times.toSorted((a, b) => a - b));
const removals = (app) => s.all({ kind: "pod", uid: s.uid(app), what: "removed" });
const untilInUse = (...names) =>
  waitFor(`${names} to be in use and attached`, async () => {
    const { volumesAttached = [] } = (await s.node.object()).status;
    const inUse = await disks.inUse();
    return names.every(
      (name) => inUse.includes(name) && volumesAttached.some((v) => v.name.endsWith(disks.handles[name])),
    );
  });

function withLabels(object, labels) {
  Object.assign(object.metadata.labels, labels);
  return object;
}

describe.each(BOTH_FORMS)("a power-off with %s and detaches that take 3 s", (_, form) => {
  beforeAll(async () => {
    s = await beginScenario(undefined, form);
    disks = await withDisks(s);
    const claims = [];
    for (const name of ["db", "stays", "export", "doomed", "first", "unmounted"])
      claims.push(...(await disks.claim(name, { detachMs: DETACH_MS })));
    disks.breakCall("stage", "unmounted", "fail");
    await s.start(
      6,
      ...claims,
      pod("db", using("db")),
      pod("stays", { ...using("stays"), ...IN_PLACE }),
      withLabels(pod("export", using("export")), { "longhorn.io/component": "share-manager" }),
      pod("doomed", { ...using("doomed", { onTerm: 3 }), terminationGracePeriodSeconds: 30 }),
      pod("first", using("first", { subPath: "first" })),
      pod("unmounted", using("unmounted")),
    );
    // Only once the disk is attached under the first name, by which the lab's storage knows it.
    await s.start(
      7,
      ...(await disks.claim("second", { twinOf: "first" })),
      pod("second", using("second", { subPath: "second", onTerm: 1 })),
    );
    await untilInUse("unmounted");

    const letUnpublish = disks.breakCall("unpublish", "doomed", "hang");
    await s.powerOff(async () => {
      await s.waitForEntry({ what: "SIGTERM", uid: s.uid("doomed") });
      await s.kubectl("delete", "pod", "doomed", "--wait=false");
      await s.waitForEntry(disks.step("HANGING", "doomed"));
      await sleep(2000);
      letUnpublish();
    });
  });

  test("the storage pods outlive every detach, though volumesAttached is cleared before it begins", () => {
    const detachedMs = s.at(disks.step("DETACH", "doomed"));
    const isUnlisted = ({ object }) =>
      !JSON.stringify(object.status.volumesAttached ?? []).includes(disks.handles.doomed);
    const unlistedMs = s.at({ kind: "node", node: "node-a", sinceMs: s.powerOffMs, where: isUnlisted });
    inOrder([unlistedMs + DETACH_MS / 2, detachedMs, s.when("export", "SIGTERM"), s.when("driver", "SIGTERM")]);
    expect(lastReport(s.node).problems).toEqual([]);
    expect(disks.reportOf("doomed").detachedMs).toBeGreaterThan(disks.reportOf("doomed").endMs + DETACH_MS / 2);
  });

  test("the driver outlives the detach of a storage pod's own volume too", () => {
    inOrder([s.when("export", "GONE"), s.at(disks.step("DETACH", "export")), s.when("driver", "SIGTERM")]);
  });

  test("nothing waits for the volume of a pod that restarts in place, which stays attached", () => {
    expect([disks.reportOf("stays").result, s.all(disks.step("DETACH", "stays"))]).toEqual(["released", []]);
    expect(lastReport(s.node).problems.filter(({ step }) => step === "detach")).toEqual([]);
  });

  test("two PersistentVolumes with one handle are unstaged once, after both pods and their subPaths", () => {
    const unstages = s.all(disks.step("UNSTAGE", "first"));
    expect([unstages.length, disks.reportOf("first").pods.length]).toEqual([1, 2]);
    inOrder([s.when("second", "GONE"), unstages[0].atMs]);
    expect(s.all(disks.step("DETACH", "first"))).toMatchObject([{ detail: "clean" }]);
  });

  test("a delete that someone else began is finished, but only after the pod's volume is unmounted", () => {
    inOrder([s.final("doomed").atMs + 1000, s.at(disks.step("UNPUBLISH", "doomed")), removals("doomed")[0].atMs]);
  });

  test("a volume that was attached but never mounted is delisted and detached", async () => {
    expect(disks.reportOf("unmounted")).toMatchObject({ result: "released", api: "acknowledged" });
    inOrder([s.at(disks.step("DETACH", "unmounted")), s.when("driver", "SIGTERM")]);
    expect(await disks.inUse()).toEqual([]);
  });
});

describe.each(BOTH_FORMS)("a power-off with %s and volumes that do not go", (_, form) => {
  let notes, finding;

  beforeAll(async () => {
    s = await beginScenario(shortPeriods(3, 3), form);
    disks = await withDisks(s);
    const claims = [...(await disks.claim("staging")), ...(await disks.claim("doomed"))];
    claims.push(...(await disks.claim("slow", { detachMs: 15_000 })));
    disks.breakCall("stage", "staging", "hang");
    const iscsi = { targetPortal: "127.0.0.1:3260", iqn: "iqn.2000-01.invalid.lab:disk", lun: 0 };
    const inTree = { ...using("none"), volumes: [{ name: "data", iscsi }] };
    await s.start(
      3,
      ...claims,
      ...["staging", "slow"].map((name) => pod(name, using(name))),
      pod("doomed", { ...using("doomed", { onTerm: 1.5 }), terminationGracePeriodSeconds: 30 }),
      pod("in-tree", inTree),
      pod("gpu", { resourceClaims: [{ name: "card", resourceClaimName: "card" }] }),
    );
    await s.waitForEntry({ ...disks.step("HANGING", "staging"), sinceMs: s.sinceMs });
    await waitFor("the in-tree disk's listing", async () =>
      (await s.node.object()).status.volumesInUse.join().includes("iscsi"),
    );
    notes = (await askAgent(s, "plan")).notes;
    finding = (await askAgent(s, "doctor")).checks.find(({ id }) => id === "block-volumes");

    disks.breakCall("unpublish", "doomed", "lie");
    await s.powerOff(async () => {
      await s.waitForEntry({ what: "SIGTERM", uid: s.uid("doomed") });
      await s.kubectl("delete", "pod", "doomed", "--wait=false");
    });
  });

  test("plan and doctor name an in-tree disk and a resource claim beforehand", () => {
    for (const text of [notes.join(), finding.message]) {
      expect(text).toContain(`data of ${s.namespace}/in-tree (it is an in-tree iscsi volume`);
      expect(text).toContain(`card of ${s.namespace}/gpu (it is a resource claim`);
    }
  });

  test("a volume that its driver is still staging stays in use, as does the in-tree disk, and the report names both", async () => {
    expect(await disks.inUse()).toContain("staging");
    expect(disks.reportOf("staging")).toMatchObject({
      result: "kept",
      reason: expect.stringContaining("may still be staging it"),
    });
    expect(lastReport(s.node).volumes).toContainEqual(
      expect.objectContaining({ id: expect.stringContaining("/iscsi/"), result: "kept" }),
    );
  });

  test("a delete is not finished while the pod's volume stays mounted", () => {
    expect([s.final("doomed").status.reason, removals("doomed")]).toEqual(["Terminated", []]);
    expect(lastReport(s.node).problems).toContainEqual(
      expect.objectContaining({ step: "delete", pod: `${s.namespace}/doomed` }),
    );
  });

  test("a detach that outlasts the tier is reported, and the host goes down by the deadline", () => {
    expect(lastReport(s.node).problems).toContainEqual({
      step: "detach",
      message: expect.stringContaining(disks.handles.slow),
    });
    expect(s.host("UNLOCKED") - s.host("SHUTDOWN")).toBeLessThan(12_000);
  });
});

test("without the API the storage pods wait for no detach", async () => {
  s = await beginScenario();
  disks = await withDisks(s);
  await s.start(2, ...(await disks.claim("db", { detachMs: DETACH_MS })), pod("db", using("db")));
  await s.waitUntilSaved("db");
  await s.node.cutOffApi();
  s.afterwards(() => s.node.reconnectApi());
  await s.powerOff();
  expect(disks.reportOf("db")).toMatchObject({ result: "released", api: "unconfirmed" });
  expect(lastReport(s.node).stages.find(({ tier }) => tier === "volumes").endMs).toBeLessThan(10_000);
});
