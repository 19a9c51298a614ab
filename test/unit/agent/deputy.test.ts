import { describe, expect, test, vi } from "vitest";
import { untilNoPodComes } from "../../../src/agent/deputy-term.ts";
import { Refusal } from "../../../src/base/errors.ts";
import { FakeNode } from "../support/fake-node.ts";
import { makePod } from "../support/pods.ts";

const agentPod = (fields = {}) => ({
  ...makePod("agent"),
  owner: { kind: "DaemonSet", uid: "set" },
  labels: { "app.kubernetes.io/name": "kubelet-shutdown-agent" },
  started: false,
  ...fields,
});

function nodeOf(role, pods = [], file = {}) {
  const node = new FakeNode(pods, file);
  node.ports.daemonSet = role && { role, isHeldBack: async () => true };
  return node;
}

describe("a deputy's wait for the pod", () => {
  function waiting(pods, isIdle = () => true) {
    const node = nodeOf("deputy", [makePod("web"), ...pods]);
    void untilNoPodComes(node.ports, isIdle).then((reason) => (node.end = { reason, atMs: node.clock.nowMs() }));
    return node;
  }

  test.each([
    ["there is none", [], 32_000, /no pod of the DaemonSet/],
    ["it is being deleted", [agentPod({ deleting: true })], 32_000, /no pod of the DaemonSet/],
    ["it has ended", [agentPod({ terminal: true })], 32_000, /no pod of the DaemonSet/],
    ["only a Job has its label", [agentPod({ owner: { kind: "Job", uid: "job" } })], 32_000, /no pod/],
    ["it runs and takes nothing over", [agentPod({ started: true })], 62_000, /has not taken the node over/],
  ])("ends when %s", async (_, pods, atMs, reason) => {
    const node = waiting(pods);
    await node.clock.advance(100_000);
    expect(node.end).toEqual({ atMs, reason: expect.stringMatching(reason) });
  });

  test("lasts, with no request, while the pod does not start, whatever its status from before the boot says", async () => {
    const node = waiting([agentPod({ started: true, behaviour: { state: "exited" } })]);
    await node.clock.advance(600_000);
    expect([node.end, node.history]).toEqual([undefined, []]);
  });

  test("lasts while the API is away, or knows of a pod that the watch has missed", async () => {
    const [away, missed] = [waiting([]), waiting([agentPod({ behaviour: { unwatched: true } })])];
    away.api = "down";
    for (const node of [away, missed]) await node.clock.advance(300_000);
    expect([away.end, missed.end]).toEqual([undefined, undefined]);
    away.api = "up";
    await away.clock.advance(32_000);
    expect(away.end).toBeDefined();
  });

  test("begins anew after a shutdown or a drill, and after a pod that came and went", async () => {
    let isIdle = false;
    const node = waiting([], () => isIdle);
    await node.clock.advance(100_000);
    expect(node.history).toEqual([]);
    isIdle = true;
    await node.clock.advance(20_000);
    node.cache.put(agentPod());
    await node.clock.advance(4000);
    node.cache.remove(agentPod().uid);
    await node.clock.advance(100_000);
    expect(node.end.atMs).toBe(156_000);
  });
});

describe("a deputy's return", () => {
  async function afterBoot(role, file, declared?) {
    const node = nodeOf(role, [], file);
    node.record = { bootId: "boot-0", trigger: "logind", startedAt: new Date(0).toISOString(), missed: [], declared };
    return node.startAgent();
  }

  test.each([
    ["a deputy with nothing to taint", "deputy", {}],
    ["a pod with taints", "pod", { taints: ["down:NoSchedule"] }],
  ])("%s lifts the cordon at once", async (_, role, file) => {
    const node = await afterBoot(role, file);
    await node.clock.advance(1000);
    expect(node.did(/uncordon/)).toEqual(["uncordon"]);
  });

  test.each([
    ["taints", { taints: ["down:NoSchedule"] }, undefined],
    ["taints for the return", { taintsOnReturn: ["back:NoSchedule"] }, undefined],
    ["a cluster shutdown", {}, { cluster: true }],
  ])("with %s is left to the pod, for two minutes of the API", async (_, file, declared) => {
    const taken = await afterBoot("deputy", file, declared);
    await taken.clock.advance(119_000);
    taken.stop.abort();
    await taken.clock.advance(60_000);
    expect([taken.did(/uncordon|Taints/), taken.record?.bootId]).toEqual([[], "boot-0"]);

    const alone = nodeOf("deputy", [], file);
    Object.assign(alone, { api: "down", record: taken.record });
    await alone.startAgent();
    await alone.clock.advance(300_000);
    alone.api = "up";
    await alone.clock.advance(119_000);
    expect(alone.did(/uncordon/)).toEqual([]);
    await alone.clock.advance(10_000);
    expect(alone.did(/uncordon/)).toEqual(["uncordon"]);
  });

  test("that is refused the taints for the return lifts the cordon, and leaves the pod the record", async () => {
    const node = await afterBoot("deputy", { taintsOnReturn: ["back:NoSchedule"] });
    node.ports.nodeApi.removeOwnTaints = async (then) => then.length > 0 && Promise.reject(new Refusal("forbidden"));
    await node.clock.advance(300_000);
    expect([node.did(/uncordon/), node.record?.bootId]).toEqual([["uncordon"], "boot-0"]);
  });
});

test("a deputy, with its lesser rights, keeps the webhooks that the pod has read, and tries no taint", async () => {
  const node = nodeOf("deputy", [], { taints: ["down:NoSchedule"] });
  const replaceAll = vi.spyOn(node.ports.webhooks, "replaceAll");
  await node.startAgent();
  await node.clock.advance(3_600_000);
  expect([replaceAll.mock.calls, node.did(/probeTainting/)]).toEqual([[], []]);
});

test.each([
  ["pod", true],
  ["deputy", true],
  [undefined, false],
])("an agent that exits as %s leaves the lock held: %s", async (role, locked) => {
  const node = await nodeOf(role).startAgent();
  node.stop.abort();
  await node.clock.advance(5000);
  await node.exited;
  expect(node.locked).toBe(locked);
});
