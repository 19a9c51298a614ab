import { describe, expect, test } from "vitest";
import { Refusal } from "../../../src/base/errors.ts";
import { FakeNode, giveVolume, never } from "../support/fake-node.ts";
import { makePod, ownedBy } from "../support/pods.ts";

const BUDGET_MS = 100_000;
const db = (fields?) => makePod("db", { externalStorage: true, ...fields });
const engine = makePod("engine", { tierAnnotation: "storage" });

async function shutDown(pods, prepare = (_node, _volume) => {}, file = {}) {
  const node = await new FakeNode(pods, file).startAgent();
  node.detachMs = 3000;
  prepare(node, giveVolume(node, "uid-db"));
  await node.announce(true, BUDGET_MS);
  return node;
}

describe("the storage pods", () => {
  test("outlive the detach, and the node stays Ready for it", async () => {
    const node = await shutDown([db(), engine]);
    expect([node.at("SIGTERM engine/main"), node.at("setNotReady")]).toEqual([3000, 3000]);
    expect(node.reports[0]).toMatchObject({ outcome: "clean", volumes: [{ detachedMs: 3000 }] });
  });

  test.each([
    ["for half a minute", {}, 30_000],
    ["for the volumes period if that is longer", { tierGracePeriods: { volumes: "50s" } }, 50_000],
    ["never into their own time", { shutdownGracePeriod: "5s", shutdownGracePeriodCriticalPods: "0s" }, 15_000],
  ])("wait for a detach that never ends %s, and the report names it", async (_, file, waitMs) => {
    const node = await shutDown([db(), engine], (node) => (node.detachMs = Infinity), file);
    expect(node.at("SIGTERM engine/main")).toBe(waitMs);
    expect(node.reports[0].problems).toEqual([
      { step: "detach", message: expect.stringMatching(/^pv was still attached/) },
    ]);
  });

  test("wait on for as long as one detach follows another", async () => {
    const node = await shutDown([db(), engine], (node, volume) => {
      const detachedAtMs = { first: 20_000, second: 45_000 };
      node.ports.volumes.list = async () => Object.keys(detachedAtMs).map((id) => ({ ...volume, id }));
      node.ports.nodeApi.stillAttached = async (ids) => ids.filter((id) => node.clock.nowMs() < detachedAtMs[id]);
    });
    expect([node.at("SIGTERM engine/main"), node.reports[0].problems]).toEqual([45_000, []]);
  });

  test("stop waiting once a DaemonSet's replacement, which keeps the volume attached, is left pending", async () => {
    const node = await shutDown([db(ownedBy("DaemonSet")), engine], (node) => {
      node.detachMs = Infinity;
      void node.clock.sleep(900).then(() => {
        node.cache.remove("uid-db");
        node.bind(makePod("db-next", { ...ownedBy("DaemonSet"), externalStorage: true, started: false }));
      });
    });
    expect([node.at("SIGTERM engine/main"), node.reports[0].problems]).toEqual([1000, []]);
  });

  const refuse = (port, call) => (node) => (node.ports[port][call] = () => Promise.reject(new Refusal("no")));
  test.each([
    ["a pod that restarts in place", [db({ restartInPlace: true }), engine], undefined],
    ["a node with no storage pod", [db(), makePod("engine", { tierAnnotation: "network" })], undefined],
    ["a pod whose status was refused", [db(), engine], refuse("podApi", "recordEnd")],
    ["a volume whose delisting was refused", [db(), engine], refuse("nodeApi", "delistVolumes")],
    [
      "a volume that was not released",
      [db(), engine],
      (_, { unstage }) => unstage.mockRejectedValue(new Refusal("no")),
    ],
  ])("wait for no detach with %s", async (_, pods, prepare) => {
    const node = await shutDown(pods, prepare);
    expect([node.at("SIGTERM engine/main"), node.did(/stillAttached/)]).toEqual([0, []]);
  });

  test.each(["down", "hanging"])("wait for no detach while the API is %s", async (api) => {
    const node = await shutDown([db(), engine], (node) => (node.api = api));
    expect(node.at("SIGTERM engine/main")).toBe(node.at("exit db/main"));
  });

  test("stop waiting a second after the API has fallen silent", async () => {
    const node = await shutDown([db(), engine], (node) => {
      node.detachMs = Infinity;
      void node.clock.sleep(1900).then(() => (node.api = "hanging"));
    });
    expect(node.at("SIGTERM engine/main")).toBe(3000);
  });

  test("of a later part outlive the volume of an earlier one", async () => {
    const part = (name, component, fields?) =>
      makePod(name, { labels: { "longhorn.io/component": component }, ...fields });
    const node = await shutDown([
      part("db", "share-manager", { externalStorage: true }),
      part("engine", "instance-manager"),
    ]);
    expect([node.at("exit db/main"), node.at("SIGTERM engine/main")]).toEqual([0, 3000]);
  });

  test("of a later part give half of their time to the volume of a server that has used up all its own", async () => {
    const server = db({ labels: { app: "nfs-server" }, behaviour: { stopMs: Infinity } });
    const node = await shutDown([server, engine], (node, { unstage }) => {
      node.detachMs = 0;
      unstage.mockImplementation(() => node.clock.sleep(2000));
    });
    expect([node.at("exit db/main"), node.at("SIGTERM engine/main")]).toEqual([75_000, 77_000]);
  });

  test("are not stopped after a cancel, which ends the wait at once", async () => {
    const node = await new FakeNode([db(), engine]).startAgent();
    node.detachMs = Infinity;
    giveVolume(node, "uid-db");
    await node.announce(true, 2000);
    await node.announce(false, 5000);
    expect([node.at("kubelet start"), node.did(/SIGTERM engine/), node.reports[0].problems]).toEqual([2000, [], []]);
  });
});

test("a disk that a pod holds for its owner, a virtual machine, stays while that runs", async () => {
  const hotPlug = db({ ...ownedBy("Pod", "uid-vm"), labels: { "kubevirt.io": "hotplug-disk" } });
  const results = [];
  for (const stopFails of [false, true])
    results.push((await shutDown([hotPlug, makePod("vm", { behaviour: { stopFails } })])).reports[0].volumes[0].result);
  expect(results).toEqual(["released", "kept"]);
});

describe("a delete that someone else began", () => {
  test.each([
    ["runs", {}],
    ["has ended", { terminal: true, started: false }],
  ])("of a pod that %s is finished only after the unmount", async (_, fields) => {
    const node = await shutDown([db({ deleting: true, ...fields }), makePod("other")], (node, { unpublish }) =>
      unpublish.mockImplementation(() => node.clock.sleep(4000)),
    );
    expect([node.at("remove db"), node.reports[0].outcome]).toEqual([4000, "clean"]);
  });

  test.each([
    ["the unmount fails", (_, { unpublish }) => unpublish.mockRejectedValue(new Error("busy"))],
    ["the unmount hangs", (_, { unpublish }) => unpublish.mockImplementation(never)],
    ["only the kubelet can release it", (_, volume) => (volume.obstacle = "it is an in-tree disk")],
    ["the volumes cannot be listed", (node) => (node.ports.volumes.list = () => Promise.reject(new Error("EIO")))],
  ])("is left to the kubelet if %s", async (_, prepare) => {
    const node = await shutDown([db({ deleting: true }), makePod("web", { deleting: true })], prepare);
    expect(node.did(/^remove /)).toEqual(["remove web"]);
    expect(node.reports[0].problems).toContainEqual(expect.objectContaining({ step: "delete", pod: "default/db" }));
  });

  test.each([
    ["its status arrives in time", "up"],
    ["its status is delivered at the return", "down"],
  ])("is not finished after a cancel either, if %s", async (_, api) => {
    const node = await new FakeNode([db({ deleting: true, ...ownedBy("ReplicaSet") })]).startAgent();
    giveVolume(node, "uid-db").unpublish.mockRejectedValue(new Refusal("busy"));
    node.api = api;
    await node.announce(true, 20_000);
    Object.assign(node, { api: "up" }).stored.set("uid-db", { ...node.stored.get("uid-db"), mark: "stopped" });
    await node.announce(false, 20_000);
    expect([node.did(/terminated db|remove db/), node.record]).toEqual([["terminated db"], undefined]);
  });
});

describe("a volume that is in use but was never mounted", () => {
  const withPendingPod = (obstacle?) =>
    shutDown([db({ started: false }), engine], (node, volume) => {
      node.volumesInUse = ["id"];
      node.ports.volumes.list = async () => [];
      node.ports.volumes.neverMounted = async (ids) => ids.map((id) => ({ ...volume, id, podUids: [], obstacle }));
    });

  test("is delisted, and its detach awaited", async () => {
    const node = await withPendingPod();
    expect(node.reports[0].volumes).toMatchObject([{ result: "released", api: "acknowledged", detachedMs: 3000 }]);
  });

  test("is named in the report if it must stay", async () => {
    const node = await withPendingPod("it may be mounted");
    expect([node.did(/delist/), node.reports[0].volumes]).toMatchObject([
      [],
      [{ result: "kept", reason: "it may be mounted" }],
    ]);
  });
});

test.each([
  ["keeps", true, "kept"],
  ["releases", false, "released"],
])("a successor %s an unpublished disk if the loss of the journal is %s", async (_, losesJournal, result) => {
  const first = await new FakeNode([db()]).startAgent();
  Object.assign(giveVolume(first, "uid-db"), { sources: [{ fileSystem: "8:16", root: "/" }], unstage: never });
  await first.announce(true, 2000);

  const { record, journal, containers } = first;
  const node = Object.assign(new FakeNode([db()]), { record, journal: losesJournal ? [] : journal });
  Object.assign(node, { containers, preparing: true, kubeletRuns: false });
  Object.assign(giveVolume(node, "uid-db"), { sources: [], isUnmounted: true });
  await node.startAgent();
  await node.clock.advance(BUDGET_MS);
  expect(node.reports[0].volumes).toMatchObject([{ result }]);
});
