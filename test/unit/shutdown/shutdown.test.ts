import { describe, expect, test } from "vitest";
import { Refusal } from "../../../src/base/errors.ts";
import { KubeletUnit } from "../../../src/host/kubelet-unit.ts";
import { naturalPhase } from "../../../src/model/pod-end.ts";
import { CRITICAL_PRIORITY } from "../../../src/plan/policy.ts";
import { failNext, FakeClock, FakeNode, never } from "../support/fake-node.ts";
import { main, makePod, ownedBy } from "../support/pods.ts";

const BUDGET_MS = 100_000;
const TERMINAL = /^(terminated|rejected|Succeeded|Failed|remove) /;
const critical = { priority: CRITICAL_PRIORITY };
const slow = (stopMs) => ({ behaviour: { stopMs } });
const armed = (pods, file?) => new FakeNode(pods, file).startAgent();

async function shutDown(pods, file?, prepare = (_node) => {}) {
  const node = await armed(pods, file);
  prepare(node);
  await node.announce(true, BUDGET_MS);
  return node;
}

describe("a call that fails once is tried again", () => {
  test("the release", async () => {
    const node = await shutDown([makePod("a")], {}, (node) => failNext(node.ports.logind, "unlock", new Error("bus")));
    expect(node.at("unlock")).toBe(250);
  });

  test("raising logind's limit", async () => {
    const node = Object.assign(new FakeNode([]), { limitMs: 5000 });
    node.ports.logind.raiseLimit = async (wantedMs) => (node.limitMs = wantedMs);
    failNext(node.ports.logind, "raiseLimit", new Error("bus"));
    await (await node.startAgent()).clock.advance(20_000);
    expect(node.statuses.map(({ limitMs }) => limitMs)).toEqual([5000, BUDGET_MS]);
  });

  test("arming, under a limit with which a lock would keep the host up", async () => {
    const node = Object.assign(new FakeNode([]), { limitMs: Infinity });
    node.ports.logind.canUse = async (ms) => ms < Infinity;
    await (await node.startAgent()).clock.advance(20_000);
    expect([node.locked, node.statuses.at(-1).problem]).toEqual([false, expect.stringContaining("infinity")]);
    node.limitMs = BUDGET_MS;
    await node.clock.advance(2000);
    expect([node.locked, node.statuses.at(-1).kind]).toEqual([true, "armed"]);
  });

  test("looking for a higher limit, also where the agent does not raise it", async () => {
    const node = new FakeNode([], { manageLogindLimit: false });
    node.ports.logind.uncoverLimit = async () => ((node.limitMs = 2 * BUDGET_MS), "a.conf");
    node.limitMs = BUDGET_MS;
    failNext(node.ports.logind, "uncoverLimit", new Error("bus"));
    await (await node.startAgent()).clock.advance(20_000);
    expect(node.statuses.map(({ limitMs }) => limitMs)).toEqual([BUDGET_MS, 2 * BUDGET_MS]);
  });

  test("a step of the return, even after a refusal; only the taints are given up", async () => {
    const node = new FakeNode([]);
    failNext(node.ports.nodeApi, "removeOwnTaints", new Refusal("never"), Infinity);
    failNext(node.ports.nodeApi, "uncordon", new Refusal("not yet"), 8);
    await (await node.startAgent()).clock.advance(600_000);
    expect(node.did(/uncordon|Condition/)).toEqual(["uncordon", "clearShutdownCondition"]);
  });

  test("stopping the kubelet", async () => {
    const clock = new FakeClock();
    let down = false;
    const systemd = {
      stop: async () => (down = true),
      kill: async () => {},
      isDown: async () => down,
      hasJob: async () => false,
      property: async () => 0,
    };
    for (const name of ["stop", "isDown"]) failNext(systemd, name, new Error("bus"));
    const stopped = new KubeletUnit(systemd, "kubelet.service", clock).stop(new AbortController().signal);
    await clock.advance(10_000);
    await expect(stopped).resolves.toBeUndefined();
    expect(down).toBe(true);
  });

  test("the inventory: a running pod that the API shows as unstarted still gets its turn", async () => {
    const node = await shutDown([makePod("a"), makePod("pending", { started: false })], {}, (node) => {
      node.cache.put(makePod("a", { started: false }));
      failNext(node.ports.runtime, "sandboxes", new Error("slow"));
    });
    expect(node.did(/^(SIGTERM|terminated|rejected)/).sort()).toEqual([
      "SIGTERM a/main",
      "rejected pending",
      "terminated a",
    ]);
  });
});

describe("no terminal phase without confirmation", () => {
  test("a kubelet that comes back is stopped again before the next tier, and what it restarted is not evicted", async () => {
    const node = await armed([makePod("db"), makePod("slow", slow(2000)), makePod("b", critical)], {
      taints: ["k:NoExecute"],
    });
    await node.announce(true, 1000);
    node.kubeletRuns = true;
    node.containers[0].state = "running";
    await node.clock.advance(BUDGET_MS);
    expect(node.did(/^(kubelet|SIGTERM b|addTaints)/)).toEqual(["kubelet stop", "kubelet stop", "SIGTERM b/main"]);
  });

  test("a pod that arrives as unstarted but runs is neither rejected nor torn down", async () => {
    const node = await armed([makePod("slow", slow(2000))]);
    await node.announce(true, 1000);
    node.bind(makePod("late", { behaviour: { unwatched: true } }));
    node.cache.put(makePod("late", { started: false }));
    await node.clock.advance(BUDGET_MS);
    expect(node.did(/late/)).toEqual([]);
  });

  test("a kubelet that will not stop: nothing is touched, and the lock goes", async () => {
    const node = await shutDown(
      [makePod("a")],
      {},
      (node) => (node.ports.kubelet.stop = () => Promise.reject(new Error("stuck"))),
    );
    expect(node.did(/SIGTERM|^mark|^cordon|^terminated/)).toEqual([]);
    expect(node.locked).toBe(false);
    expect(node.reports[0].problems).toMatchObject([
      { message: "the kubelet did not stop, so no pod was touched: stuck" },
    ]);
  });

  test("a kubelet that someone starts again in mid-shutdown", async () => {
    const node = await armed([makePod("a", slow(2000))]);
    await node.announce(true, 1000);
    node.kubeletRuns = true;
    await node.clock.advance(BUDGET_MS);
    expect(node.did(TERMINAL)).toEqual([]);
    expect(node.reports[0].pods[0].api).toBe("refused");
  });

  test("a container that cannot be stopped, which costs no other pod its turn", async () => {
    const node = await shutDown(
      [makePod("stuck", { behaviour: { stopFails: true } }), makePod("b"), makePod("c", critical)],
      { taints: ["k:NoExecute"] },
    );
    expect(node.did(TERMINAL)).toEqual(["terminated b", "terminated c"]);
    expect(node.did(/addTaints|teardown uid-stuck/)).toEqual([]);
    expect(node.reports[0].problems.map(({ message }) => message)).toEqual([
      "container main still runs: the runtime gave up",
      "the NoExecute taints were not set, because pod default/stuck may still run",
    ]);
  });

  test("a running pod that the runtime has never heard of, as with the wrong socket", async () => {
    const node = await shutDown([makePod("a", { ...ownedBy("ReplicaSet"), behaviour: { absent: true } })]);
    expect(node.did(/ a$/)).toEqual([]);
    expect(node.reports[0].problems[0].message).toContain("check runtimeEndpoint");
  });

  test("a pod whose container the API does not show yet is stopped, not rejected", async () => {
    const node = await shutDown([makePod("a")], {}, (node) => node.cache.put(makePod("a", { started: false })));
    expect(node.did(/^(SIGTERM|exit|terminated|rejected)/)).toEqual(["SIGTERM a/main", "exit a/main", "terminated a"]);
  });
});

describe("no NoExecute taint after a cancel", () => {
  test.each([
    ["the last writes are awaited", "podApi", "recordEnd"],
    ["the mounts are checked", "volumes", "stillMounted"],
  ])("that comes while %s", async (_, port, call) => {
    const shutDownSlowly = async (cancels) => {
      const pods = [makePod("a"), makePod("etcd", { source: "mirror", tierAnnotation: "etcd" })];
      const node = await armed(pods, { taints: ["k:NoExecute"] });
      const real = node.ports[port][call];
      node.ports[port][call] = (...args) => node.clock.sleep(900).then(() => real(...args));
      await node.announce(true, 600);
      await node.announce(!cancels, BUDGET_MS);
      return node.did(/addTaints/);
    };
    expect([await shutDownSlowly(false), await shutDownSlowly(true)]).toEqual([["addTaints"], []]);
  });
});

describe("one bad answer from the runtime does not cost a pod its status", () => {
  const closed = new Error("ttrpc: closed");
  const expectClean = (node) => {
    expect(node.did(/^(exit|terminated)/)).toEqual(["exit a/main", "terminated a"]);
    expect(node.reports[0].problems).toEqual([]);
  };

  test.each([
    ["fails", () => Promise.reject(closed)],
    ["succeeds", () => Promise.resolve()],
  ])("the stop of a container that is ending by itself %s, and the listing lags behind", async (_, answer) => {
    const node = await shutDown([makePod("a", slow(700))], {}, ({ ports: { runtime } }) => {
      const { stopContainer } = runtime;
      let ending;
      runtime.stopContainer = (...args) => ((ending ??= stopContainer(...args)), answer());
    });
    expectClean(node);
  });

  test.each(["stopContainer", "exitOf"])("%s fails twice", async (call) => {
    expectClean(await shutDown([makePod("a")], {}, ({ ports }) => failNext(ports.runtime, call, closed, 2)));
  });

  test("the listing after the stop fails", async () => {
    const node = await shutDown([makePod("a")], {}, ({ ports: { runtime } }) => {
      const { stopContainer } = runtime;
      runtime.stopContainer = (...args) => stopContainer(...args).then(() => failNext(runtime, "containers", closed));
    });
    expectClean(node);
  });

  test("the exit code of a Job that had finished cannot be read at first", async () => {
    const containers = [{ name: "main", role: "main", restartPolicy: "Never" }];
    const node = await shutDown([makePod("a", { containers, behaviour: { state: "exited" } })], {}, ({ ports }) =>
      failNext(ports.runtime, "exitOf", closed),
    );
    expect(node.did(TERMINAL)).toEqual(["Succeeded a"]);
  });

  test("a stop that is tried again does not get its grace anew", async () => {
    const stubborn = makePod("a", { ...slow(Infinity), graceMs: 5000 });
    const plain = await shutDown([stubborn]);
    const retried = await shutDown([stubborn], {}, ({ ports }) => failNext(ports.runtime, "stopContainer", closed, 4));
    expect(retried.at("SIGTERM a/main")).toBeGreaterThan(plain.at("SIGTERM a/main") + 1000);
    expect(retried.at("exit a/main")).toBeCloseTo(plain.at("exit a/main"));
  });
});

describe("the deadline holds", () => {
  test.each([
    ["runtime", "containers"],
    ["runtime", "stopContainer"],
    ["runtime", "runPreStop"],
    ["runtime", "stopSandbox"],
    ["runtime", "exitOf"],
    ["kubelet", "stop"],
    ["kubelet", "state"],
    ["store", "writeShutdown"],
    ["store", "writeReport"],
    ["volumes", "stillMounted"],
    ["podApi", "recordEnd"],
    ["podApi", "markUnready"],
    ["nodeApi", "cordon"],
    ["nodeApi", "emit"],
  ])("when %s.%s hangs", async (port, call) => {
    const pods = [
      makePod("a", { behaviour: { preStop: { kind: "exec" } } }),
      makePod("cni", { hostPaths: ["/etc/cni"] }),
    ];
    const node = await shutDown(pods, { taints: ["k:NoExecute"] }, (node) => (node.ports[port][call] = never));
    expect(node.at("unlock")).toBeLessThanOrEqual(BUDGET_MS);
  });

  test("with logind's stock five seconds, a stubborn pod is still killed and recorded in time", async () => {
    const node = await shutDown([makePod("a", slow(Infinity))], {}, (node) => (node.limitMs = 5000));
    expect(node.at("exit a/main")).toBeGreaterThanOrEqual(4000);
    expect(node.at("terminated a")).toBeLessThanOrEqual(node.at("unlock"));
    expect(node.at("unlock")).toBeLessThan(5000);
  });

  test("pods that stop at once hold the host for no time", async () => {
    expect(
      (await shutDown([makePod("a"), makePod("b", critical), makePod("c", { tierAnnotation: "etcd" })])).at("unlock"),
    ).toBe(0);
  });

  test("a runtime that signals late takes nothing from the pod's own grace, but the tier's end stands", async () => {
    const behaviour = { stopMs: Infinity, signalDelayMs: 6000 };
    const node = await shutDown([makePod("own", { behaviour, graceMs: 10_000 }), makePod("tier", { behaviour })]);
    expect([node.at("exit own/main"), node.at("exit tier/main")]).toEqual([16_000, 40_000]);
  });

  test("every pod gets at least the grace that the kubelet would give it", async () => {
    const stubborn = { ...slow(Infinity), ready: true };
    const node = await shutDown([
      makePod("own", { ...stubborn, graceMs: 7000 }),
      makePod("a", stubborn),
      makePod("b", { ...stubborn, ...critical }),
    ]);
    const graceOf = (name) => node.at(`exit ${name}/main`) - node.at(`SIGTERM ${name}/main`);
    expect(["own", "a", "b"].map(graceOf)).toEqual([7000, 40_000, 20_000]);
  });
});

describe("without the API", () => {
  test.each(["refusing", "hanging"])(
    "%s: pods stop in order after one short wait, and their statuses are kept",
    async (api) => {
      const node = await shutDown([makePod("a", slow(1000)), makePod("b", critical)], {}, (node) => (node.api = api));
      expect([node.at("SIGTERM a/main"), node.at("SIGTERM b/main")]).toEqual([1000, 2000]);
      expect(node.at("unlock")).toBeLessThan(10_000);
      expect(node.reports[0].pods.map(({ api }) => api)).toEqual(["unconfirmed", "unconfirmed"]);
      expect(node.record.missed.map(({ pod }) => pod.name)).toEqual(["a", "b"]);
    },
  );

  test("an outage of a few seconds loses no status, even if the pods stop at once", async () => {
    const node = await armed([makePod("a")]);
    node.api = "refusing";
    await node.announce(true, 2500);
    node.api = "up";
    await node.clock.advance(BUDGET_MS);
    expect([node.did(TERMINAL), node.record.missed]).toEqual([["terminated a"], []]);
  });

  test("a static pod and a pod that the watch missed are found through the runtime", async () => {
    const unwatched = { behaviour: { unwatched: true } };
    const node = await shutDown([
      makePod("etcd-node", { ...unwatched, source: "mirror", hostNetwork: true }),
      makePod("new", unwatched),
    ]);
    expect(node.did(/^(SIGTERM|terminated)/)).toEqual(["SIGTERM new/main", "terminated new", "SIGTERM etcd-node/main"]);
  });

  test("after a cancel, missed statuses go out before the kubelet starts", async () => {
    const node = await shutDown([makePod("a")], {}, (node) => (node.api = "refusing"));
    node.api = "up";
    await node.announce(false, 10_000);
    expect(node.did(/^(terminated|kubelet start)/)).toEqual(["terminated a", "kubelet start"]);
  });

  test("they hold the kubelet for five seconds at most, and are never sent afterwards", async () => {
    const node = await shutDown([makePod("a")], {}, (node) => (node.api = "hanging"));
    await node.announce(false, 6000);
    expect(node.at("kubelet start")).toBe(BUDGET_MS + 5000);
    node.api = "up";
    await node.clock.advance(600_000);
    expect(node.did(TERMINAL)).toEqual([]);
    expect(node.record).toBeUndefined();
  });

  test("they are dropped if the kubelet has run since the boot, even though it is stopped now", async () => {
    const before = await shutDown([makePod("a")], {}, (node) => (node.api = "refusing"));
    const node = Object.assign(new FakeNode([makePod("a", { behaviour: { state: "exited" } })]), {
      record: { ...before.record, bootId: "boot-0" },
      kubeletRuns: false,
    });
    await (await node.startAgent()).clock.advance(10_000);
    expect(node.did(TERMINAL)).toEqual([]);
    expect(node.did(/uncordon|kubelet start/)).toEqual(["uncordon"]);
  });
});

describe("rejection", () => {
  const pending = (name, fields?) => makePod(name, { started: false, ...fields });

  test("an owner's pods are rejected at once, then after 1, 2, 4 and 8 seconds, and the last is flushed", async () => {
    const node = await armed([makePod("slow", slow(20_000)), pending("r0", ownedBy("ReplicaSet"))]);
    let made = 0;
    node.cache.onChange((pod) => pod.terminal && pod.owner && node.bind(pending(`r${++made}`, ownedBy("ReplicaSet"))));
    await node.announce(true, BUDGET_MS);
    expect(node.did(/^rejected/).map(node.at)).toEqual([0, 1000, 3000, 7000, 15_000, 20_000]);
  });

  test("other owners do not wait for it, and DaemonSet pods stay Pending", async () => {
    const node = await armed([
      makePod("slow", slow(5000)),
      ...["r1", "r2"].map((name) => pending(name, ownedBy("ReplicaSet"))),
    ]);
    await node.announce(true, 100);
    for (const pod of [pending("bare"), pending("job", ownedBy("Job")), pending("daemon", ownedBy("DaemonSet"))])
      node.bind(pod);
    await node.clock.advance(BUDGET_MS);
    expect(node.did(/^rejected/).map((what) => [what, node.at(what)])).toEqual([
      ["rejected r1", 0],
      ["rejected r2", 0],
      ["rejected bare", 100],
      ["rejected job", 100],
    ]);
  });
});

describe("deletes", () => {
  test("the agent's own is left open, and others' are finished after the terminal phase", async () => {
    const replica = ownedBy("ReplicaSet");
    const node = await shutDown([
      makePod("own", replica),
      makePod("theirs", { ...replica, deleting: true }),
      makePod("done", { terminal: true, deleting: true, behaviour: { state: "exited" } }),
      makePod("mirror", { source: "mirror", deleting: true }),
    ]);
    expect(node.did(/ own$/)).toEqual(["delete own", "terminated own"]);
    expect(node.did(/ theirs$/)).toEqual(["mark theirs", "terminated theirs", "remove theirs"]);
    expect(node.did(/^remove /)).toEqual(["remove done", "remove theirs"]);
  });

  test("the return deletes only the dead replicas that the agent marked", async () => {
    const dead = { terminal: true, started: false };
    const node = await armed([
      makePod("replica", { ...dead, mark: "stopped", ...ownedBy("ReplicaSet") }),
      makePod("daemon", { ...dead, mark: "stopped", ...ownedBy("DaemonSet") }),
      makePod("evicted", { ...dead, ...ownedBy("ReplicaSet") }),
      makePod("job", { ...dead, mark: "stopped", ...ownedBy("Job") }),
      makePod("survivor", { mark: "stopped", ...ownedBy("ReplicaSet") }),
    ]);
    expect(node.did(/^(remove|unmark) /).sort()).toEqual(["remove daemon", "remove replica", "unmark survivor"]);
  });
});

describe("the agent's life", () => {
  test("a shutdown announced again while the cancelled one winds down still has the lock, and its own deadline", async () => {
    const node = await armed([makePod("a", slow(20_000)), makePod("b", critical)]);
    await node.announce(true, 1000);
    await node.announce(false, 1000);
    await node.announce(true, BUDGET_MS);
    expect(node.did(/^(terminated b|unlock)/)).toEqual(["terminated b", "unlock"]);
    expect(node.record).toMatchObject({ startMs: 2000, stoppedKubelet: true });
  });

  test("storage waits for a workload that overruns its stage", async () => {
    const db = makePod("db", { behaviour: { stopMs: 1800, preStop: { kind: "sleep", ms: 600_000 } } });
    const node = await shutDown([db, makePod("csi", { tierAnnotation: "storage" })]);
    expect(node.did(/^(exit db|setNotReady|SIGTERM csi)/)).toEqual(["exit db/main", "setNotReady", "SIGTERM csi/main"]);
  });

  test("a node that hosts the API does not wait for it once it has stopped it", async () => {
    const mirror = { source: "mirror", hostNetwork: true };
    const node = await shutDown(
      [makePod("a"), makePod("apiserver", mirror), makePod("etcd-node", mirror)],
      {},
      (node) => {
        const { stopContainer } = node.ports.runtime;
        node.ports.runtime.stopContainer = (container, ...times) => (
          container.id === "apiserver/main" && (node.api = "refusing"),
          stopContainer(container, ...times)
        );
      },
    );
    expect(node.did(/^(terminated|SIGTERM)/)).toEqual([
      "SIGTERM a/main",
      "terminated a",
      "SIGTERM apiserver/main",
      "SIGTERM etcd-node/main",
    ]);
    expect([node.at("unlock"), node.reports[0].outcome, node.record.missed]).toEqual([0, "clean", []]);
  });

  test("starting and stopping it touches no pod", async () => {
    const node = await armed([makePod("a")]);
    await node.clock.advance(60_000);
    expect(node.locked).toBe(true);
    node.stop.abort();
    await node.exited;
    expect(node.locked).toBe(false);
    expect(node.did(/ a|kubelet|^cordon/)).toEqual([]);
  });

  test("a stop in mid-shutdown lets the work finish", async () => {
    const node = await armed([makePod("a", slow(3000)), makePod("b", critical)]);
    await node.announce(true, 1000);
    node.stop.abort();
    await node.clock.advance(5000);
    await node.exited;
    expect(node.did(TERMINAL)).toEqual(["terminated a", "terminated b"]);
  });

  test("a cancel starts no further tier, and returns the node to service", async () => {
    const node = await armed([makePod("a", slow(3000)), makePod("b", critical)]);
    await node.announce(true, 1000);
    await node.announce(false, 10_000);
    expect(node.did(/^(SIGTERM|terminated|kubelet)/)).toEqual([
      "kubelet stop",
      "SIGTERM a/main",
      "terminated a",
      "kubelet start",
    ]);
    expect(node.history.findLast(({ what }) => what.endsWith("cordon")).what).toBe("uncordon");
    expect([node.locked, node.timer, node.record, node.reports[0].outcome]).toEqual([
      true,
      false,
      undefined,
      "cancelled",
    ]);
  });

  test("a kubelet that an admin had stopped is not started by a cancel", async () => {
    const node = await shutDown([makePod("a")], {}, (node) => (node.kubeletRuns = false));
    await node.announce(false, 10_000);
    expect(node.did(/^(terminated|kubelet)/)).toEqual(["terminated a"]);
  });

  test("a start in mid-shutdown keeps the first deadline, and a marked Job that exited 0 counts as interrupted", async () => {
    const job = makePod("job", {
      mark: "stopped",
      containers: [main("main", "Never")],
      behaviour: { state: "exited" },
    });
    const node = new FakeNode([makePod("a", slow(Infinity)), job]);
    await node.clock.advance(30_000);
    const record = {
      bootId: "boot-1",
      trigger: "logind",
      startMs: 0,
      deadlineMs: BUDGET_MS,
      stoppedKubelet: true,
      released: false,
      missed: [],
    };
    await Object.assign(node, { record, preparing: true, kubeletRuns: false }).startAgent();
    await node.clock.advance(BUDGET_MS);
    expect(node.at("exit a/main")).toBeLessThan(42_000);
    expect(node.did(TERMINAL)).toEqual(["terminated job", "terminated a"]);
  });

  test("a start in mid-shutdown knows by the journal which deletes were the agent's, as they left no mark", async () => {
    const replica = (name, fields) => makePod(name, { ...ownedBy("ReplicaSet"), ...slow(5000), ...fields });
    const first = await new FakeNode([replica("own"), replica("theirs", { deleting: true })]).startAgent();
    await first.announce(true, 1000);
    const node = new FakeNode([...first.stored.values()]);
    await node.clock.advance(2000);
    const { record, journal } = first;
    await Object.assign(node, { record, journal, preparing: true, kubeletRuns: false }).startAgent();
    await node.clock.advance(BUDGET_MS);
    expect(first.stored.get("uid-own")).toMatchObject({ deleting: true, terminal: false });
    expect(node.did(/^remove /)).toEqual(["remove theirs"]);
    expect(node.stored.get("uid-own")).toMatchObject({ terminal: true, mark: "deleted" });
  });

  test("the lease is renewed for as long as the pods take", async () => {
    const { said } = await shutDown([makePod("a", slow(35_000))]);
    const times = said.filter(({ step }) => step === "workloads").map(({ atMs }) => atMs);
    expect(times).toEqual(Array.from({ length: 18 }, (_, index) => index * 2000));
  });

  test("sandboxes are torn down before the network pods stop", async () => {
    const node = await shutDown([makePod("a"), makePod("cni", { hostPaths: ["/etc/cni"] })], {}, (node) => {
      const { stopSandbox } = node.ports.runtime;
      node.ports.runtime.stopSandbox = (id) => node.clock.sleep(3000).then(() => stopSandbox(id));
    });
    expect([node.at("terminated a"), node.at("teardown uid-a"), node.at("SIGTERM cni/main")]).toEqual([0, 3000, 3000]);
  });
});

test.each([
  ["Never", { a: 0, b: 0 }, "Succeeded"],
  ["Never", { a: 0, b: 1 }, "Failed"],
  ["Never", { a: 1 }, undefined],
  ["Never", { init: 1 }, "Failed"],
  ["Never", { init: 0 }, undefined],
  ["Never", { sidecar: 1 }, undefined],
  ["OnFailure", { a: 0, b: 0, sidecar: 1 }, "Succeeded"],
  ["OnFailure", { a: 0, b: 1 }, undefined],
  ["OnFailure", { init: 1 }, undefined],
  ["Always", { a: 0, b: 0 }, undefined],
])("restartPolicy %s with exits %j is %s by itself", (restartPolicy, exits, phase) => {
  const containers = [
    { name: "init", role: "init", restartPolicy },
    { name: "sidecar", role: "sidecar", restartPolicy: "Always" },
    main("a", restartPolicy),
    main("b", restartPolicy),
  ];
  expect(naturalPhase(makePod("job", { containers }), new Map(Object.entries(exits)))).toBe(phase);
});
