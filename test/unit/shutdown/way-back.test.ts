/** What a shutdown does, or leaves undone, so that the node and its work come back. */
import { describe, expect, test } from "vitest";
import { Refusal, RuntimeAway } from "../../../src/base/errors.ts";
import { CRITICAL_PRIORITY } from "../../../src/plan/policy.ts";
import { failNext, FakeNode, never } from "../support/fake-node.ts";
import { main, makePod, ownedBy } from "../support/pods.ts";
import { backendOf, webhookOf } from "../support/webhooks.ts";

const later = makePod("later", { priority: CRITICAL_PRIORITY });
const replica = (name) => makePod(name, { ...ownedBy("ReplicaSet"), ready: true });
const problemsOf = (node) => node.reports[0].problems.map(({ message }) => message);

async function shutDown(pods, prepare = (_node) => {}, file = {}) {
  const node = await new FakeNode(pods, file).startAgent();
  prepare(node);
  await node.announce(true, 100_000);
  return node;
}

describe("a pod that restarts in place", () => {
  test("is not deleted, and is not among the statuses to deliver at boot", async () => {
    const node = await shutDown(
      [{ ...replica("a"), restartInPlace: true }, replica("b")],
      (node) => (node.api = "down"),
    );
    expect(node.record.missed.map(({ pod }) => pod.name)).toEqual(["b"]);
    expect(node.reports[0].pods[0]).toMatchObject({
      result: "terminated",
      restartInPlace: expect.stringContaining("annotated"),
    });
  });

  test("is known by a webhook that has only just been made, and stays Pending if it has no container yet", async () => {
    const pods = [
      backendOf("guard"),
      { ...backendOf("guard"), name: "new", uid: "new", runtimeUid: "new", started: false },
    ];
    const node = await shutDown(pods, (node) => (node.webhooks = [webhookOf("guard", ["creation"])]));
    expect([...node.stored.values()].map(({ terminal, deleting }) => terminal || deleting)).toEqual([false, false]);
    expect(node.reports[0].pods.map(({ result }) => result)).toEqual(["terminated", "left"]);
  });

  test("gets no status at all if its own webhook would keep it from turning Ready again", async () => {
    const node = await shutDown(
      [backendOf("guard", { hostNetwork: true })],
      (node) => (node.webhooks = [webhookOf("guard", ["readiness"])]),
    );
    expect(node.did(/ guard/)).toEqual(["SIGTERM guard/main", "exit guard/main"]);
  });

  test("keeps out the NoExecute taint that it does not tolerate, and no other", async () => {
    let added;
    const pod = makePod("a", { restartInPlace: true, tolerations: [{ key: "known" }] });
    const prepare = (node) => (node.ports.nodeApi.addTaints = async (taints) => (added = taints.map(({ key }) => key)));
    const node = await shutDown([pod], prepare, { taints: ["known:NoExecute", "other:NoExecute"] });
    expect([added, problemsOf(node)]).toEqual([
      ["known"],
      [expect.stringMatching(/^other:NoExecute was not set.*default\/a/)],
    ]);
  });
});

describe("a runtime that is away for 5 s", () => {
  const slow = (stopMs) => makePod("db", { graceMs: 12_000, behaviour: { stopMs } });

  /** It goes away `afterMs` into the first stop, or if that is undefined, before it. */
  const outage = (afterMs) => (node) => {
    const { clock, ports, containers } = node;
    const real = { ...ports.runtime };
    let awayUntilMs = afterMs === undefined ? clock.nowMs() + 5000 : undefined;
    const isAway = () => clock.nowMs() < awayUntilMs;
    ports.runtime.containers = (uid) =>
      afterMs !== undefined && isAway() ? Promise.reject(new Error("away")) : real.containers(uid);
    ports.runtime.stopContainer = async (container, ...times) => {
      if (isAway()) throw new RuntimeAway(false);
      if (awayUntilMs !== undefined) return real.stopContainer(container, ...times);
      void real.stopContainer(container, containers[0].stopMs, Infinity);
      await clock.sleep(afterMs);
      awayUntilMs = clock.nowMs() + 5000;
      throw new RuntimeAway(true);
    };
  };

  test("within a grace: one signal, and the next tier waits for the exit", async () => {
    const node = await shutDown([slow(9000), later], outage(1000));
    expect(node.did(/SIG|exit db/)).toEqual(["SIGTERM db/main", "exit db/main", "SIGTERM later/main"]);
    expect(node.reports[0]).toMatchObject({ outcome: "clean" });
  });

  test("within a grace that the pod outlasts: the agent kills it when the grace ends", async () => {
    const node = await shutDown([slow(1e9), later], outage(1000));
    expect(node.did(/SIG/)).toEqual(["SIGTERM db/main", "SIGKILL db/main", "SIGTERM later/main"]);
    expect(node.at("SIGKILL db/main") - node.at("SIGTERM db/main")).toBe(12_000);
  });

  test("before the signal: the pod still gets its whole grace", async () => {
    const node = await shutDown([slow(11_000), later], outage(undefined));
    expect([node.at("SIGTERM db/main") >= 5000, node.reports[0].outcome]).toEqual([true, "clean"]);
  });

  test("a successor of the agent does not signal again either", async () => {
    const node = await new FakeNode([slow(9000)]).startAgent();
    outage(1000)(node);
    await node.announce(true, 2000);
    const successor = new FakeNode([slow(1e9)]);
    Object.assign(successor, { journal: node.journal, record: node.record, preparing: true });
    await (await successor.startAgent()).clock.advance(100_000);
    expect(successor.did(/SIG/)).toEqual(["SIGKILL db/main"]);
  });
});

describe("a replica whose delete", () => {
  test.each([
    ["is refused", () => Promise.reject(new Refusal("a policy")), "a policy"],
    ["keeps failing", () => Promise.reject(new Error("a webhook is down")), "a webhook is down"],
    ["hangs", never, "it got no answer"],
  ])("%s leaves traffic by Ready=False before its signal", async (_, deleteGracefully, why) => {
    const node = await shutDown([replica("a")], (node) => Object.assign(node.ports.podApi, { deleteGracefully }));
    expect(node.did(/^(mark|SIGTERM|terminated) /)).toEqual(["mark a", "SIGTERM a/main", "terminated a"]);
    expect(problemsOf(node)).toEqual([`the pod could not be deleted, so it was set to Ready=False instead: ${why}`]);
  });

  test("fails once is deleted all the same, and is no problem", async () => {
    const node = await shutDown([replica("a")], ({ ports }) =>
      failNext(ports.podApi, "deleteGracefully", new Error("reset")),
    );
    expect([node.did(/^delete /), node.reports[0].outcome]).toEqual([["delete a"], "clean"]);
  });

  test("fails with the whole API is deleted once that is back", async () => {
    const node = await shutDown([{ ...replica("a"), behaviour: { stopMs: 20_000 } }], (node) => {
      node.api = "down";
      void node.clock.sleep(12_000).then(() => (node.api = "up"));
    });
    expect(node.did(/^(delete|terminated) /)).toEqual(["delete a", "terminated a"]);
  });

  test("is as slow as any write stays Ready, once the API's pace is known", async () => {
    const pods = Array.from({ length: 30 }, (_, n) => ({ ...replica(`p${n}`), behaviour: { stopMs: 20_000 } }));
    const node = await shutDown(pods, ({ ports: { podApi }, clock }) => {
      for (const [name, write] of Object.entries(podApi))
        podApi[name] = (...args) => clock.sleep(700).then(() => write(...args));
    });
    expect([node.did(/^delete /).length, node.did(/^mark /).length]).toEqual([30, 6]);
  });

  test("comes before its first container has run is rejected, and stays listed", async () => {
    const pod = { ...replica("a"), behaviour: { state: "created" } };
    const node = await shutDown([pod], (node) => node.cache.put({ ...node.cache.get(pod.uid), started: false }));
    expect(node.did(/^(delete|rejected|remove) a$/)).toEqual(["delete a", "rejected a"]);
  });

  test("is merely slow is no problem", async () => {
    const prepare = (node) => (node.ports.podApi.deleteGracefully = () => node.clock.sleep(700));
    expect((await shutDown([{ ...replica("a"), behaviour: { stopMs: 1000 } }], prepare)).reports[0].outcome).toBe(
      "clean",
    );
  });

  test("hangs keeps no other pod from its status, nor do deletes of others that hang", async () => {
    const pods = Array.from({ length: 100 }, (_, n) => ({ ...replica(`p${n}`), deleting: n % 2 === 0 }));
    const node = await shutDown(pods, ({ ports }) =>
      Object.assign(ports.podApi, { deleteGracefully: never, deleteNow: never }),
    );
    expect(node.did(/^terminated/)).toHaveLength(100);
  });
});

describe("with no status in the API, the containers that are removed of", () => {
  const job = (policy, ...others) => makePod("j", { ...ownedBy("Job"), containers: [main("main", policy), ...others] });
  const sidecar = { name: "proxy", role: "sidecar", restartPolicy: "Always" };
  const init = { name: "init", role: "init", restartPolicy: "Always" };

  test.each([
    ["a Job that never restarts are all", job("Never", sidecar), {}, ["proxy", "main"]],
    [
      "a Job that restarts are those cut off",
      job("OnFailure", main("done", "OnFailure")),
      { done: { state: "exited" } },
      ["main"],
    ],
    ["a Job that had finished are none", job("Never"), { main: { state: "exited" } }, []],
    ["a Job that fails on the signal are none", job("Never", sidecar), { main: { code: 143 } }, []],
    [
      "a Job with a success beside a failure are all",
      job("Never", main("proxy", "Never")),
      { proxy: { code: 143 } },
      ["proxy", "main"],
    ],
    ["a pod in its init container are that", makePod("j", { containers: [init, main()] }), {}, ["init"]],
    ["a replica are none", replica("j"), {}, []],
  ])("%s", async (_, pod, states, removed) => {
    const node = await shutDown([pod], (node) => {
      node.api = "down";
      for (const container of node.containers) Object.assign(container, states[container.name]);
    });
    expect(node.did(/^remove container/)).toEqual(removed.map((name) => `remove container j/${name}`));
    expect(node.record.cutOff).toEqual([]);
  });

  test("a Job whose status did arrive are none, so that its log stays", async () => {
    expect((await shutDown([job("Never")])).did(/^(remove|terminated) /)).toEqual(["terminated j"]);
  });
});

describe("a start that the kubelet's stop has cut off", () => {
  const cutOff = (node) => (node.ports.runtime.exitOf = async () => ({ code: 128, reason: "StartError" }));

  test("is not a Job's own failure", async () => {
    const pod = makePod("j", { containers: [main("main", "Never")], behaviour: { state: "exited" } });
    expect((await shutDown([pod], cutOff)).did(/^(Failed|terminated)/)).toEqual(["terminated j"]);
  });

  test("is no pod at all, if its container was only created in a sandbox of an earlier boot", async () => {
    const node = await shutDown(
      [makePod("ghost", { behaviour: { state: "created", unwatched: true } })],
      ({ ports: { runtime } }) => {
        const { sandboxes } = runtime;
        runtime.sandboxes = async (uid) => (await sandboxes(uid)).map((sandbox) => ({ ...sandbox, ready: false }));
      },
    );
    expect(node.reports[0].pods).toEqual([]);
  });
});

describe("a kubelet that was stopped already, and that something starts in mid-shutdown,", () => {
  async function startedMeanwhile(prepare = (_node) => {}) {
    const node = await Object.assign(new FakeNode([makePod("a", { behaviour: { stopMs: 2000 } }), later]), {
      kubeletRuns: false,
    }).startAgent();
    await node.announce(true, 1000);
    node.kubeletRuns = true;
    prepare(node);
    await node.clock.advance(100_000);
    return node;
  }

  test("is stopped with a record and a timer, and comes back after a cancel", async () => {
    const node = await startedMeanwhile();
    expect([node.record.stoppedKubelet, node.timer]).toEqual([true, true]);
    await node.announce(false, 1000);
    expect(node.kubeletRuns).toBe(true);
  });

  test.each([
    ["fails", ({ ports }) => failNext(ports.kubelet, "stop", new Error("stuck"))],
    ["hangs", ({ ports }) => (ports.kubelet.stop = never)],
  ])("costs the later tiers no turn if its stop %s", async (_, prepare) => {
    const node = await startedMeanwhile(prepare);
    expect(node.did(/(SIGTERM|terminated) later/)).toEqual(["SIGTERM later/main"]);
  });
});
