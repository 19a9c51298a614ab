/** The operator's hooks on the way down. The shutdown begins at 0. */
import { describe, expect, test } from "vitest";
import { hookThat } from "../support/fake-hooks.ts";
import { FakeNode, giveVolume, never } from "../support/fake-node.ts";
import { among, peer, stepsOf } from "../support/peers.ts";
import { makePod } from "../support/pods.ts";

const taking = (name, stopMs, fields = {}) => makePod(name, { behaviour: { stopMs }, ...fields });
const web = taking("web", 1000, { externalStorage: true });
const disks = taking("disks", 1000, { tierAnnotation: "storage" });
const cni = taking("cni", 1000, { tierAnnotation: "network" });
const MOMENTS = ["before-workloads", "before-storage", "before-network", "after-pods"];
const atEveryMoment = (behaviour) => MOMENTS.map((when) => hookThat(when, when, behaviour));

async function shutDown(pods, hooks, { file = {}, script = {}, prepare = (_node) => {} } = {}) {
  const node = await new FakeNode(pods, { hooks, ...file }).startAgent();
  node.history = [];
  prepare(node);
  for (const [atMs, act] of Object.entries(script)) void node.clock.sleep(Number(atMs)).then(() => act(node));
  await node.announce(true, 400_000);
  return Object.assign(node, { report: node.reports[0] });
}
const resultsOf = ({ report }) => report.hooks.map(({ result }) => result);

test("each moment lies between the steps that it names, and those of one moment run in turn", async () => {
  const hooks = [...atEveryMoment({ ms: 500 }).reverse(), hookThat("second", "before-workloads", { ms: 500 })];
  const prepare = (node) => giveVolume(node, web.uid);
  const node = await shutDown([web, disks, cni], hooks, { prepare });
  const ran = (name) => [`start ${name}`, `end ${name}`];
  const stopped = (name) => [`SIGTERM ${name}/main`, `exit ${name}/main`];
  expect(
    node.did(/^(cordon|start |end |kubelet|SIGTERM|exit|delist|teardown uid-disks|terminated cni|unlock)/),
  ).toEqual([
    ...["cordon", ...ran("before-workloads"), ...ran("second"), "kubelet stop", ...stopped("web"), "delistVolumes"],
    ...[...ran("before-storage"), ...stopped("disks"), "teardown uid-disks", ...ran("before-network")],
    ...[...stopped("cni"), "terminated cni", ...ran("after-pods"), "unlock"],
  ]);
  expect(node.report).toMatchObject({ outcome: "clean", budgetMs: 150_000 });
  expect(node.report.hooks[1]).toEqual({
    ...{ name: "second", when: "before-workloads", result: "ok", exitCode: 0, timeoutMs: 10_000 },
    ...{ startMs: 500, endMs: 1000, output: "first\nlast words of second\n" },
  });
});

test("a tier's hooks run on a node that has no pod of it, and wait for the detach", async () => {
  const prepare = (node) => ((node.detachMs = 3000), giveVolume(node, web.uid));
  const node = await shutDown([web], atEveryMoment({ ms: 0 }), { prepare });
  expect(resultsOf(node)).toEqual(["ok", "ok", "ok", "ok"]);
  expect(node.at("start before-storage")).toBeGreaterThanOrEqual(node.at("delistVolumes") + 3000);
});

test("a hook is told the shutdown's facts", async () => {
  const declared = { cluster: true, reason: "UPS low" };
  const prepare = (node) => {
    node.declarations.push({ declared, ageMs: 0, faults: [] });
    giveVolume(node, "uid-slow");
  };
  const slow = taking("slow", Infinity, { graceMs: 3000, externalStorage: true });
  const node = await shutDown([slow, disks], atEveryMoment({ ms: 0 }), { prepare });
  expect(node.hooks.factsOf("before-storage")).toEqual({
    ...{ hook: "before-storage", when: "before-storage", timeoutMs: node.report.hooks[1].timeoutMs, node: "node" },
    ...{ id: "19700101T000000000Z", startedAt: "1970-01-01T00:00:00.000Z", trigger: "logind", drill: false },
    ...{ cluster: true, reason: "UPS low", outcome: null, rebooted: false },
    pods: [
      { namespace: "default", name: "slow", result: "terminated", killed: true },
      { namespace: "default", name: "disks", result: "waiting", killed: false },
    ],
    volumes: [{ name: "pv", result: "released" }],
  });
  expect(node.hooks.factsOf("before-workloads").pods.map(({ name }) => name)).toEqual(["slow", "disks"]);
  expect(node.hooks.runs[0].environment).toEqual({
    SHUTDOWN_NODE: "node",
    SHUTDOWN_DRILL: "false",
    SHUTDOWN_CLUSTER: "true",
  });
});

describe("a hook has no veto", () => {
  const stubborn = [web, disks, cni].map((pod) => ({ ...pod, graceMs: 600_000, behaviour: { stopMs: Infinity } }));
  const gracesOf = (node) => stubborn.map(({ name }) => node.at(`exit ${name}/main`) - node.at(`SIGTERM ${name}/main`));

  test("those that hang cost their time-outs, and no pod any grace", async () => {
    const [without, node] = [await shutDown(stubborn, []), await shutDown(stubborn, atEveryMoment({ timeout: "7s" }))];
    // The workloads also get the second that is kept for the kubelet's stop, which takes no time here.
    expect([gracesOf(without), gracesOf(node)]).toEqual([
      [40_000, 40_000, 5000],
      [41_000, 40_000, 5000],
    ]);
    expect(node.at("unlock")).toBe(without.at("unlock") + 1000 + 4 * 7000);
    expect([resultsOf(node), node.report.outcome]).toEqual([Array(4).fill("timeout"), "degraded"]);
    expect(node.report.problems[0].message).toMatch(
      /^the hook before-workloads was killed, as it had not ended after 7s/,
    );
  });

  test("one that fails is reported with its last line, and the next one runs", async () => {
    const hooks = [
      hookThat("bad", "before-storage", { ms: 0, code: 3 }),
      hookThat("good", "before-storage", { ms: 0 }),
    ];
    const node = await shutDown([disks], hooks);
    expect([resultsOf(node), node.report.pods[0].result]).toEqual([["failed", "ok"], "terminated"]);
    expect(node.report.problems).toEqual([
      { step: "host-hook", message: "the hook bad failed with exit code 3: last words of bad" },
    ]);
  });

  test.each([
    ["refuses", () => Promise.reject(new Error("no bus")), 0, /could not be started: no bus$/],
    ["hangs", never, 10_500, /was killed/],
  ])("nor has a host that %s", async (_, answer, lostMs, message) => {
    const prepare = (node) => Object.assign(node.hooks, { start: answer, kill: answer, awaitEnd: answer });
    const node = await shutDown([web], [hookThat("first", "before-workloads")], { prepare });
    expect([node.at("SIGTERM web/main"), node.report.problems[0].message]).toEqual([
      lostMs,
      expect.stringMatching(message),
    ]);
  });

  test("in a short window they shrink, and every pod and hook still has its turn", async () => {
    const node = await shutDown(stubborn, atEveryMoment(), { prepare: (node) => (node.limitMs = 15_000) });
    expect(node.report.hooks.map(({ result, timeoutMs }) => [result, timeoutMs])).toEqual(
      [812, 812, 812, expect.toSatisfy((ms) => ms > 0 && ms <= 812)].map((ms) => ["timeout", ms]),
    );
    expect(node.report.pods.map(({ result }) => result)).toEqual(Array(3).fill("terminated"));
    expect(node.at("unlock")).toBeLessThan(15_000);
  });

  test("a pod that cannot be stopped leaves the last hook its time", async () => {
    const prepare = (node) => (node.ports.runtime.stopContainer = node.ports.runtime.killContainer = never);
    const node = await shutDown([web], [hookThat("last", "after-pods", { ms: 9000 })], { prepare });
    expect([resultsOf(node), node.hooks.factsOf("last").pods[0].result]).toEqual([["ok"], "stopping"]);
  });
});

test("after a cancel the hook that runs finishes, no other begins, and the kubelet never stops", async () => {
  const script = { 1000: (node) => node.announce(false, 0) };
  const hooks = [hookThat("one", "before-workloads", { ms: 3000 }), hookThat("two", "before-workloads", { ms: 0 })];
  const node = await shutDown([web], hooks, { script });
  expect([node.did(/^(start|end|kubelet stop|SIGTERM|.*cordon)/), node.timer]).toEqual([
    ["cordon", "start one", "end one", "uncordon"],
    false,
  ]);
  expect(node.report).toMatchObject({ outcome: "cancelled", hooks: [{ result: "ok" }] });
});

test("the recovery timer is set before the cordon, since it alone would remove that of a dead agent", async () => {
  let hadTimer;
  const prepare = (node) => (node.ports.nodeApi.cordon = async () => void (hadTimer = node.timer));
  await shutDown([web], [hookThat("one", "before-workloads", { ms: 0 })], { prepare });
  expect(hadTimer).toBe(true);
});

test("none runs again when logind gives way to a shutdown that bypassed it", async () => {
  const script = { 500: (node) => ((node.systemStopping = true), node.announce(false, 0)) };
  const node = await shutDown([web, disks], atEveryMoment({ ms: 0 }), { script });
  expect(node.did(/^start/)).toEqual(MOMENTS.map((when) => `start ${when}`));
  expect(node.reports.at(-1)).toMatchObject({ trigger: "bypassed-logind", hooks: Array(4).fill({ result: "ok" }) });
});

test("an observer runs none", async () => {
  const node = await shutDown([web], atEveryMoment({ ms: 0 }), { file: { observeOnly: true } });
  expect([node.hooks.runs, resultsOf(node)]).toEqual([[], Array(4).fill("waiting")]);
});

describe("among other nodes", () => {
  const hooks = [hookThat("nfs", "before-storage", { ms: 2000 })];
  const withPeer = (steps) => ({ prepare: (node) => among(node, peer("b", steps)) });

  test("a hook waits for the peers' workloads, and holds their later storage back", async () => {
    const node = await shutDown([web], hooks, withPeer({ 0: "workloads", 9000: "front-ends" }));
    expect(node.at("start nfs")).toBeGreaterThanOrEqual(9000);
    expect(stepsOf(node).slice(-2)).toEqual([
      ["front-ends", 1000],
      ["done", node.at("end nfs")],
    ]);
  });

  test("the last hook holds the peers' static pods and hosts, and not their storage", async () => {
    const node = await shutDown([web], [hookThat("last", "after-pods", { ms: 5000 })], withPeer({ 0: "storage" }));
    expect(stepsOf(node).slice(-2)).toEqual([
      ["network", 1000],
      ["done", 6000],
    ]);
  });

  test("a storage pod that hangs with its volume leaves the network's hook its time", async () => {
    const prepare = (node) => {
      among(node, peer("b", { 0: "network" }));
      node.ports.runtime.stopSandbox = never;
      giveVolume(node, "uid-disks").unpublish = never;
    };
    const hung = { ...disks, externalStorage: true, graceMs: 600_000, behaviour: { stopMs: Infinity } };
    const node = await shutDown([web, hung], [hookThat("bgp", "before-network", { ms: 1900, timeout: "2s" })], {
      prepare,
    });
    expect(resultsOf(node)).toEqual(["ok"]);
  });

  test("but not past its own time, so that the storage pods keep theirs", async () => {
    const node = await shutDown([disks], hooks, withPeer({ 0: "workloads" }));
    expect([node.at("start nfs"), resultsOf(node)]).toEqual([70_500, ["ok"]]);
    expect(node.report.problems[0].message).toMatch(/^the before-storage hooks could wait no longer for b/);
  });

  test.each([
    [
      "have run their first hooks, even one that began late",
      { 0: "armed", 15_000: "closing", 24_000: "workloads" },
      24_000,
      "passed",
    ],
    ["have had the join and the hooks' time", { 0: "closing" }, 30_000, "time"],
    ["have let the join pass in service", { 0: "armed" }, 20_000, "time"],
  ])("in a cluster shutdown the kubelet runs until the peers %s", async (_, steps, atMs, ending) => {
    const prepare = (node) => {
      among(node, peer("b", steps));
      node.declarations.push({ declared: { cluster: true }, ageMs: 0, faults: [] });
    };
    const node = await shutDown([web], [hookThat("first", "before-workloads", { ms: 3000 })], { prepare });
    expect(stepsOf(node).slice(1, 3)).toEqual([
      ["closing", 0],
      ["workloads", 3000],
    ]);
    expect([node.at("kubelet stop"), node.report.waits[0].ending]).toEqual([
      expect.toSatisfy((ms) => ms >= atMs && ms < atMs + 500),
      ending,
    ]);
  });

  test("without the API a cluster shutdown runs it at its offset", async () => {
    const prepare = (node) => (
      (node.api = "down"),
      node.declarations.push({ declared: { cluster: true }, ageMs: 0, faults: [] })
    );
    const node = await shutDown([web, disks], hooks, { prepare });
    // The join's 20 s, and the 70 s of the earlier tiers shrunk by 75/95.
    expect(node.at("start nfs")).toBeGreaterThan(20_000 + 55_000);
    expect(node.at("start nfs")).toBeLessThan(20_000 + 57_000);
    expect(node.at("SIGTERM disks/main")).toBeGreaterThanOrEqual(node.at("start nfs") + 10_000);
  });
});
