/** One node's part in the order across nodes. The shutdown begins at 0; its storage is due at 70 s and its network at 80 s. */
import { describe, expect, test } from "vitest";
import { Refusal } from "../../../src/base/errors.ts";
import { idOfCsiVolume } from "../../../src/model/volume-id.ts";
import { failNext, FakeNode, giveVolume } from "../support/fake-node.ts";
import { among, peer, stepsOf } from "../support/peers.ts";
import { main, makePod, OF_PARTS, ownedBy } from "../support/pods.ts";
import { backendOf, webhookOf } from "../support/webhooks.ts";

const web = makePod("web", ownedBy("ReplicaSet"));
const disks = makePod("disks", { tierAnnotation: "storage" });
const cni = makePod("cni", { tierAnnotation: "network" });
const apiServer = makePod("kube-apiserver", { source: "mirror", hostNetwork: true });
const taking = (pod, stopMs) => ({ ...pod, behaviour: { stopMs } });
const CLUSTER = { cluster: true };

/** `peers` undefined: no reader role. `script` maps a time to what happens then. */
async function shutDown(pods, peers, { declared, script = {}, prepare = (_node) => {} } = {}) {
  const node = await new FakeNode(pods).startAgent();
  if (peers) among(node, ...peers);
  if (declared) node.declarations.push({ declared, ageMs: 0, faults: [] });
  prepare(node);
  for (const [atMs, act] of Object.entries(script)) void node.clock.sleep(Number(atMs)).then(() => act(node));
  await node.announce(true, 110_000);
  return Object.assign(node, { report: node.reports[0], stopOf: (name) => node.at(`SIGTERM ${name}/main`) });
}
const crowd = (prefix, steps) => Array.from({ length: 20 }, (_, index) => peer(`${prefix}${index}`, steps, CLUSTER));
const loseApi = (node) => (node.api = "down");
const within = (fromMs, toMs) => expect.toSatisfy((ms) => ms >= fromMs && ms <= toMs, `from ${fromMs} to ${toMs}`);
const soonAfter = (ms) => within(ms, ms + 500);
const endings = ({ report }) => report.waits?.map(({ step, ending }) => `${step} ${ending}`);

describe("in any shutdown", () => {
  test.each([
    ["peers that stay", [peer("b", { 0: "armed" })]],
    ["a peer that died in a shutdown long ago", [peer("b", { [-99_000]: "workloads" }, { silentFromMs: -90_000 })]],
    ["no reader role", undefined],
  ])("a node with %s waits for nobody", async (_, peers) => {
    const node = await shutDown([web, disks, cni, apiServer], peers);
    expect([node.at("unlock"), node.report.waits, node.report.outcome]).toEqual([0, undefined, "clean"]);
  });

  test("each tier waits for the peers' earlier ones, and the report names them", async () => {
    const node = await shutDown(
      [web, disks, cni, apiServer],
      [
        peer("b", { 0: "workloads", 5000: "storage", 12_000: "done" }),
        peer("c", { 0: "workloads", 9000: "network", 20_000: "static" }),
      ],
    );
    expect(["web", "disks", "cni"].map(node.stopOf)).toEqual([0, soonAfter(9000), soonAfter(12_000)]);
    expect(node.stopOf("kube-apiserver")).toEqual(within(21_000, 22_000));
    expect(node.report.waits.map(({ step, ending, peers }) => [step, ending, peers[0]])).toEqual([
      ["storage", "passed", { node: "c", step: "workloads" }],
      ["network", "passed", { node: "b", step: "storage" }],
      ["static", "passed", { node: "c", step: "network" }],
    ]);
    expect(node.report.outcome).toBe("clean");
  });

  test("a step is said only once all before it is finished", async () => {
    const node = await shutDown([taking(web, 3000), taking(disks, 4000), taking(cni, 1000)], []);
    expect(stepsOf(node).slice(1)).toEqual([
      ["closing", 0],
      ["workloads", 0],
      ["storage", 3000],
      ["network", 7000],
      ["done", 8000],
    ]);
  });

  test("a node whose volume is still being detached is not past its workloads, though it has no storage pod", async () => {
    const prepare = (node) => (giveVolume(node, "uid-db"), (node.detachMs = 6000));
    const db = makePod("db", { externalStorage: true });
    const node = await shutDown([db], [peer("b", { 0: "storage" })], { prepare });
    expect(stepsOf(node).at(-1)).toEqual(["done", soonAfter(6000)]);
  });

  test("nor is one past its storage whose storage pod's own volume is still mounted", async () => {
    const gateway = makePod("gateway", { ...OF_PARTS.gateway, externalStorage: true });
    const prepare = (node) => (giveVolume(node, "uid-gateway").unstage = () => node.clock.sleep(4000));
    const node = await shutDown([gateway, cni], [peer("b", { 0: "disk-servers", 9000: "done" })], { prepare });
    expect(stepsOf(node).find(([step]) => step === "network")[1]).toEqual(soonAfter(4000));
  });

  test("Ceph's monitors wait for a peer's disk servers, and those for no monitor", async () => {
    const [osd, monitor] = [makePod("osd", OF_PARTS.osd), makePod("monitor", OF_PARTS.monitor)];
    const node = await shutDown([osd, monitor], [peer("b", { 0: "disk-servers", 7000: "monitors" })]);
    expect(["osd", "monitor"].map(node.stopOf)).toEqual([0, soonAfter(7000)]);
  });

  test("the node stays Ready while its storage serves a peer", async () => {
    const node = await shutDown([disks], [peer("b", { 0: "workloads", 9000: "done" })]);
    expect(node.at("setNotReady")).toEqual(soonAfter(9000));
  });

  test.each([
    ["falls silent", peer("b", { 0: "workloads" }, { silentFromMs: 4000 }), 19_000, "silent"],
    ["cancels", peer("b", { 0: "workloads", 6000: "armed" }), 6000, "passed"],
    ["never ends", peer("b", { 0: "workloads" }), 70_000, "time"],
  ])("a peer that %s costs a bounded wait", async (_, other, stopMs, ending) => {
    const node = await shutDown([taking(disks, 9000)], [other]);
    expect([node.stopOf("disks"), endings(node)]).toEqual([soonAfter(stopMs), [`storage ${ending}`]]);
    expect(node.report.pods[0].containers[0].killed).toBe(false);
    expect(node.report.problems.map(({ message }) => message)).toEqual(
      ending === "time" ? [expect.stringContaining("no longer for b, still stopping its workloads")] : [],
    );
  });

  test("a peer whose API server's clock is an hour behind counts from its next heartbeat", async () => {
    const other = peer("b", { 0: "workloads", 9000: "done" }, { clockAheadMs: -3_600_000 });
    expect((await shutDown([taking(web, 3000), disks], [other])).stopOf("disks")).toEqual(soonAfter(9000));
  });

  test("a peer that was seen counts for 15 s after the API is lost", async () => {
    const node = await shutDown([taking(web, 6000), disks], [peer("b", { 0: "workloads" })], {
      script: { 5000: loseApi },
    });
    expect(node.stopOf("disks")).toEqual(within(17_000, 21_000));
  });

  test("under a low limit the wait takes what the empty tiers gave up, and the pod keeps its period", async () => {
    const prepare = (node) => (node.limitMs = 30_000);
    const node = await shutDown([taking(disks, 9000)], [peer("b", { 0: "workloads" })], { prepare });
    expect([node.stopOf("disks"), node.report.pods[0].containers[0].killed]).toEqual([soonAfter(16_500), false]);
  });

  test("a cancel ends the wait, spares the storage and is said", async () => {
    const node = await new FakeNode([disks]).startAgent();
    among(node, peer("b", { 0: "workloads" }));
    await node.announce(true, 5000);
    await node.announce(false, 1000);
    expect([node.did(/SIGTERM/), node.reports[0].waits[0].ending]).toEqual([[], "cancelled"]);
    expect(stepsOf(node).slice(-2)).toEqual([
      ["storage", 0],
      ["armed", 5000],
    ]);
  });

  test("one live peer is found behind pages of dead ones, and a crowd is asked about less often", async () => {
    const dead = Array.from({ length: 40 }, (_, index) =>
      peer(`dead-${index}`, { [-99_000]: "workloads" }, { silentFromMs: -90_000 }),
    );
    const behindDead = await shutDown([disks], [...dead, peer("z", { 0: "workloads", 9000: "done" })]);
    expect(behindDead.stopOf("disks")).toEqual(soonAfter(9000));

    let requests = 0;
    const many = Array.from({ length: 1000 }, (_, index) => peer(`n${index}`, { 0: "workloads", 30_000: "storage" }));
    const prepare = ({ ports: { leases } }) => {
      const { list } = leases;
      leases.list = (...args) => (requests++, list(...args));
    };
    const node = await shutDown([disks], many, { prepare });
    expect([node.stopOf("disks"), requests]).toEqual([within(30_000, 31_000), within(35, 45)]);
  });

  test("where the label is refused the Lease is still renewed", async () => {
    const prepare = (node) => (node.ports.leases.say = () => Promise.reject(new Refusal("no labels")));
    const node = await shutDown([taking(web, 35_000)], [], { prepare });
    expect([node.did(/renewLease/).length, node.report.outcome]).toEqual([4, "clean"]);
  });
});

describe("in a cluster shutdown", () => {
  const declared = CLUSTER;
  const job = makePod("job", { ...ownedBy("Job"), containers: [main("main", "Never")] });
  const terminal = ({ stored }) => [...stored.values()].filter((pod) => pod.terminal).map(({ name }) => name);

  test("no pod stops before the last peer is cordoned, and those that can stay in place do", async () => {
    const late = peer("b", { [-5000]: "armed", 14_000: "closing", 15_000: "workloads", 16_000: "done" }, CLUSTER);
    const node = await shutDown([web, job, makePod("shy", { restartInPlace: false })], [late], { declared });
    expect([node.stopOf("web"), terminal(node), node.did(/delete/)]).toEqual([soonAfter(15_000), ["job"], []]);
    expect(node.report).toMatchObject({ outcome: "clean", declared, waits: [{ step: "workloads" }, { step: "done" }] });
  });

  test("a pod with a Longhorn volume ends for good, and one with another driver's stays", async () => {
    const db = makePod("db", { externalStorage: true });
    const withDriver = (driver) => (node) => (giveVolume(node, "uid-db").id = idOfCsiVolume({ driver, handle: "h" }));
    const nodes = ["driver.longhorn.io", "rbd.csi.ceph.com"].map((driver) =>
      shutDown([db], [], { declared, prepare: withDriver(driver) }),
    );
    expect((await Promise.all(nodes)).map(terminal)).toEqual([["db"], []]);
  });

  test("if a peer stays in service the workloads end as usual, and the waits for the others hold", async () => {
    const peers = [peer("deaf", { 0: "armed" }), peer("c", { 0: "workloads", 30_000: "done" }, CLUSTER)];
    const node = await shutDown([web, disks], peers, { declared });
    expect([node.stopOf("web"), node.stopOf("disks")]).toEqual([soonAfter(20_000), soonAfter(30_000)]);
    expect(terminal(node)).toContain("web");
    expect(node.report.problems).toEqual([{ step: "peers", message: expect.stringMatching(/^deaf did not begin/) }]);
  });

  test("a peer that has lost its power does not count as staying", async () => {
    const node = await shutDown([web], [peer("b", { 0: "armed" }, { silentFromMs: 0 })], { declared });
    expect([node.stopOf("web"), terminal(node)]).toEqual([soonAfter(15_000), []]);
  });

  test("an agent that knows no steps is waited for until it is silent", async () => {
    const old = peer("old", { 0: "none" }, { silentFromMs: 12_000 });
    expect((await shutDown([disks], [old], { declared })).stopOf("disks")).toEqual(soonAfter(25_000));
  });

  test("a node that begins late ends its workloads at the first node's offset", async () => {
    const stubborn = taking(makePod("stubborn", { graceMs: 600_000 }), Infinity);
    const endAfter = async (lagMs) => {
      const first = peer("b", { [-lagMs]: "workloads", 1000: "done" }, CLUSTER);
      return (await shutDown([stubborn], [first], { declared })).at("exit stubborn/main");
    };
    expect((await endAfter(0)) - (await endAfter(14_000))).toBe(14_000);
  });

  test("a node with no pods holds its host until the peers have reached their static pods", async () => {
    const node = await shutDown([], [peer("b", { 0: "workloads", 30_000: "static" }, CLUSTER)], { declared });
    expect([stepsOf(node).at(-1), node.at("unlock")]).toEqual([["done", 0], soonAfter(30_000)]);
  });

  // Of 100 s, the join has 20 and the reserve 5, so the periods are scaled by 75/95.
  const offset = (seconds) => 20_000 + Math.floor((seconds * 75_000) / 95) - 5;

  test.each([
    ["the reader role", undefined, () => {}],
    ["the API", [], loseApi],
    ["an answer", [], (node) => (node.api = "hanging")],
  ])("without %s the workloads stop at once and in place, and the rest at its offsets", async (_, peers, prepare) => {
    const node = await shutDown([web, disks, cni, apiServer], peers, { declared, prepare });
    expect(["web", "disks", "cni", "kube-apiserver"].map(node.stopOf)).toEqual([
      within(0, 2000),
      within(offset(70), offset(75) + 1000),
      within(offset(80), offset(80) + 1500),
      within(offset(85), offset(85) + 2500),
    ]);
    expect([node.record.missed, endings(node)]).toEqual([
      [],
      ["workloads", "storage", "network", "static"].map((step) => `${step} blind`),
    ]);
  });

  test("an API that is lost while a peer is behind leaves the offsets", async () => {
    const other = peer("b", { 0: "workloads", 9000: "done" }, CLUSTER);
    const node = await shutDown([disks], [other], { declared, script: { 5000: loseApi } });
    expect(node.stopOf("disks")).toEqual(within(offset(70), offset(75) + 1000));
  });

  test.each([
    ["was last heard before it", peer("b", { 0: "workloads" }, { ...CLUSTER, silentFromMs: 2000 }), 2500],
    ["began during it", peer("b", { 0: "armed" }, { silentFromMs: 0 }), 0],
  ])("after an outage, a peer that %s gets time to be heard again", async (_, before, lostAtMs) => {
    const after = peer("b", { 0: "workloads", 45_000: "done" }, CLUSTER);
    const other = (nowMs) => (nowMs < 35_000 ? before : after)(nowMs);
    const script = { [lostAtMs]: loseApi, 30_000: (node) => (node.api = "up") };
    const prepare = lostAtMs === 0 ? loseApi : () => {};
    expect((await shutDown([disks], [other], { declared, script, prepare })).stopOf("disks")).toEqual(
      soonAfter(45_000),
    );
  });

  test("an API that goes in its turn holds nobody up", async () => {
    const other = peer("b", { 0: "network" }, CLUSTER);
    const node = await shutDown([web], [other], { declared, script: { 5000: loseApi } });
    expect(node.at("unlock")).toEqual(within(8000, 9500));
  });

  test("nor does the way to it that goes with this node's network pod", async () => {
    const other = peer("b", { 0: "api-address" }, CLUSTER);
    const node = await shutDown([taking(cni, 3000), apiServer], [other], { declared, script: { 2000: loseApi } });
    expect(node.stopOf("kube-apiserver")).toEqual(within(5000, 15_000));
  });

  test("nor one that goes while a crowd is at its network", async () => {
    const node = await shutDown([], crowd("a", { 0: "network" }), { declared, script: { 5000: loseApi } });
    expect(node.at("unlock")).toEqual(within(8000, 10_000));
  });

  test("one request that fails does not stop the control plane under a peer", async () => {
    const script = { 2000: (node) => failNext(node.ports.leases, "list", new Error("reset")) };
    const node = await shutDown([apiServer], [peer("b", { 0: "network", 9000: "done" }, CLUSTER)], {
      declared,
      script,
    });
    expect(node.stopOf("kube-apiserver")).toEqual(within(10_000, 11_000));
  });

  test("a late node learns its lag behind a crowd that has yet to begin, and passes it on", async () => {
    const peers = [
      ...crowd("a", { 0: "armed", 3000: "workloads", 4000: "done" }),
      peer("first", { [-14_000]: "workloads", 4000: "done" }, CLUSTER),
    ];
    const { record, said } = await shutDown([taking(web, 5000)], peers, { declared });
    expect([record.joined.lagMs, said.find(({ atMs }) => atMs === 2000).elapsedMs]).toEqual([14_000, 15_000]);
  });

  test("a peer that stays is named even if the API shows it too late", async () => {
    const script = { 1500: (node) => (node.api = "up") };
    const node = await shutDown([web, disks], [peer("deaf", { 0: "armed" })], { declared, prepare: loseApi, script });
    expect([terminal(node), endings(node)]).toEqual([[], ["workloads blind", "storage time"]]);
    expect(node.report.problems.at(-1).message).toMatch(/^deaf did not begin.*too late/);
  });

  test("a crowd is waited for though the API is slow", async () => {
    const prepare = ({ clock, ports: { leases } }) => {
      const { list } = leases;
      leases.list = (...args) => clock.sleep(clock.nowMs() > 0 ? 1200 : 0).then(() => list(...args));
    };
    const peers = [...crowd("a", { 0: "closing", 500: "done" }), peer("z", { 0: "disk-servers", 30_000: "done" })];
    const node = await shutDown([cni], peers, { declared, prepare });
    expect(node.stopOf("cni")).toEqual(within(30_000, 35_000));
  });

  test("a backend that the uncordon needs does not count on a peer that may only be late", async () => {
    const prepare = (node) =>
      Object.assign(node, { webhooks: [webhookOf("guard", ["node"])], peers: [{ name: "late" }] });
    const late = peer("late", { 0: "armed", 22_000: "done" }, CLUSTER);
    expect(terminal(await shutDown([web, backendOf("guard")], [late], { declared, prepare }))).toEqual(["web"]);
  });

  test("without the reader role the API is asked every 5 s", async () => {
    let requests = 0;
    const prepare = (node) => (node.ports.leases.list = async () => void requests++);
    await shutDown([disks], undefined, { declared, prepare });
    expect(requests).toEqual(within(10, 25));
  });

  test("an API that is back within the join shows the peers that have yet to begin", async () => {
    const late = peer("b", { 0: "armed", 15_000: "workloads", 25_000: "done" }, CLUSTER);
    const script = { 3000: (node) => (node.api = "up") };
    const node = await shutDown([web, disks], [late], { declared, prepare: loseApi, script });
    expect([node.stopOf("web"), node.stopOf("disks")]).toEqual([within(0, 2000), soonAfter(25_000)]);
  });

  test.each([
    ["saw its peers", 0, 0],
    ["saw none", undefined, 15_000],
  ])("a process that takes over keeps to the join of one that %s", async (_, lagMs, unlockMs) => {
    const node = new FakeNode([web]);
    among(node, peer("b", { 0: "armed", 10_000: "workloads", 15_000: "done" }));
    const joined = { keepsPods: true, mustDetach: [], lagMs };
    const times = { startedAt: new Date(0).toISOString(), startMs: 0, deadlineMs: 100_000 };
    const first = { bootId: "boot-1", trigger: "logind", ...times, stoppedKubelet: true, released: false, missed: [] };
    Object.assign(node, { preparing: true, kubeletRuns: false, record: { ...first, declared, joined } });
    await (await node.startAgent()).clock.advance(30_000);
    expect([node.at("terminated web"), terminal(node), node.at("unlock")]).toEqual([0, [], soonAfter(unlockMs)]);
  });
});

describe("a declaration", () => {
  const stubborn = taking(makePod("stubborn", { graceMs: 600_000 }), Infinity);
  const found = (fields) => (node) => node.declarations.push({ ageMs: 0, faults: [], ...fields });

  test.each([
    [30_000, 4000, 26_000],
    [600_000, 0, 100_000],
  ])("of %i ms that is %i ms old leaves a window of %i ms", async (withinMs, ageMs, windowMs) => {
    const node = await shutDown([stubborn], [], { prepare: found({ declared: { cluster: false, withinMs }, ageMs }) });
    expect([node.report.windowMs, node.at("unlock")]).toEqual([windowMs, within(0, windowMs)]);
  });

  test("whose time has run out still leaves a report", async () => {
    const node = await new FakeNode([web]).startAgent();
    found({ declared: { cluster: false, withinMs: 1000 }, ageMs: 5000 })(node);
    node.ports.store.writeReport = async (report) => (await node.clock.sleep(50), node.reports.push(report));
    await node.announce(true, 1000);
    expect([node.at("unlock"), node.reports[0].outcome]).toEqual([50, "degraded"]);
  });

  test("that is wrong is reported, and the pods stop all the same", async () => {
    const node = await shutDown([web], [], { prepare: found({ faults: ["within takes a duration"] }) });
    expect([node.stopOf("web"), node.report.problems]).toEqual([
      0,
      [{ step: "declaration", message: "within takes a duration" }],
    ]);
  });
});
