import { describe, expect, test } from "vitest";
import { Refusal } from "../../../src/base/errors.ts";
import { describeStatus } from "../../../src/model/status.ts";
import { failNext, FakeNode, never } from "../support/fake-node.ts";
import { makePod, ownedBy } from "../support/pods.ts";
import { backendOf, webhookOf } from "../support/webhooks.ts";

const MINUTE = 60_000;
const RECORD = {
  bootId: "boot-0",
  trigger: "logind",
  startedAt: "then",
  startMs: 0,
  deadlineMs: 1,
  stoppedKubelet: true,
  released: true,
  missed: [],
};
const cni = makePod("cni", { ...ownedBy("DaemonSet"), tierAnnotation: "network" });
const dead = makePod("dead", { ...ownedBy("ReplicaSet"), mark: "stopped", terminal: true, started: false });

async function booted(pods, prepare = (_node) => {}, file = {}) {
  const node = Object.assign(new FakeNode(pods, file), { record: RECORD });
  prepare(node);
  return node.startAgent();
}

describe("at boot the uncordon", () => {
  test("waits for the kubelet, then for the network's pods, and for no workload", async () => {
    const node = await booted(
      [cni, makePod("web")],
      (node) => (node.ports.nodeApi.isReadySince = async () => node.clock.nowMs() >= 5000),
    );
    node.cache.put({ ...cni, ready: true });
    await node.clock.advance(4000);
    node.cache.put(cni);
    await node.clock.advance(6000);
    expect([node.did(/uncordon/), node.statuses.at(-1).kind]).toEqual([[], "armed"]);
    node.cache.put({ ...cni, ready: true });
    await node.clock.advance(1000);
    expect(node.did(/uncordon/)).toHaveLength(1);
  });

  test("waits 90 s at most, also after a soft reboot", async () => {
    const node = await booted([cni], (node) =>
      Object.assign(node.ports.site, { bootId: RECORD.bootId, bootedAtMs: 1 }),
    );
    await node.clock.advance(5 * MINUTE);
    expect([node.at("uncordon"), node.did(/kubelet start/)]).toEqual([90_000, []]);
  });

  test("does not wait once an operator has asked for it", async () => {
    const node = await booted([cni]);
    void node.agent.restore();
    await node.clock.advance(1000);
    expect(node.did(/uncordon/)).toHaveLength(1);
  });
});

test.each([
  ["are refused", () => Promise.reject(new Refusal("a policy"))],
  ["fail", () => Promise.reject(new Error("failed calling webhook"))],
  ["hang", never],
])("the return ends, with a warning, if deletes %s", async (_, deleteNow) => {
  const events = [];
  const node = await booted([dead], ({ ports }) => {
    ports.podApi.deleteNow = deleteNow;
    ports.nodeApi.emit = async ({ reason }) => events.push(reason);
  });
  await node.clock.advance(15_000);
  expect([node.agent.isReturned, events]).toEqual([true, ["DeadReplicasLeft"]]);
});

test("taintsOnReturn apply once, even if the rest of the return outlasts the agent", async () => {
  const applied = [];
  const prepare = ({ ports: { nodeApi } }) => {
    nodeApi.removeOwnTaints = async (changes) => applied.push(changes.length);
    failNext(nodeApi, "uncordon", new Refusal("no"), Infinity);
  };
  const node = await booted([], prepare, { taintsOnReturn: ["a:NoSchedule"] });
  node.stop.abort();
  await node.clock.advance(1000);
  await node.startAgent();
  expect(applied).toEqual([1, 0]);
});

test.each([
  [new Error('PATCH /api/v1/nodes/n: 500 failed calling webhook "w"'), "failurePolicy"],
  [new Refusal('PATCH /api/v1/nodes/n: 403 admission webhook "w" denied the request'), "allow"],
  [new Refusal("PATCH /api/v1/nodes/n: 403 forbidden"), "credentials"],
  [new Error("GET /api/v1/nodes/n: ECONNREFUSED"), "API server"],
])("a return that keeps getting %s says so after 30 s, with the fix, and until it gets through", async (error, fix) => {
  const node = await booted([], ({ ports }) => (ports.nodeApi.uncordon = () => Promise.reject(error)));
  const statusLine = () => describeStatus(node.statuses.at(-1));
  await node.clock.advance(29_000);
  expect(statusLine()).toMatch(/^Armed: /);
  await node.clock.advance(20 * MINUTE);
  expect(statusLine()).toContain(`cannot uncordon the node (${error.message})`);
  expect(node.statuses.at(-1).stuckReturn.fix).toContain(fix);
  node.ports.nodeApi.uncordon = async () => {};
  await node.clock.advance(30_000);
  expect(statusLine()).toMatch(/^Armed: /);
});

test("an agent that starts while the API is away, with nothing to return from, is not stuck", async () => {
  const node = await Object.assign(new FakeNode([]), { api: "down" }).startAgent();
  await node.clock.advance(5 * MINUTE);
  expect(node.statuses.at(-1)).not.toHaveProperty("stuckReturn");
});

describe("while idle, the webhooks", () => {
  const GUARD = [webhookOf("guard", ["node"])];

  test("are read four times an hour, and at most once a minute however many pods arrive; the peers never", async () => {
    const [node, reads] = [new FakeNode([]), []];
    node.ports.clusterApi = {
      webhooks: async () => (reads.push("webhooks"), GUARD),
      peers: async () => reads.push("peers"),
    };
    await (await node.startAgent()).clock.advance(59 * MINUTE);
    expect(reads.splice(0)).toEqual(Array(4).fill("webhooks"));
    for (let second = 0; second < 180; second++) {
      node.bind(backendOf(`pod${second}`));
      await node.clock.advance(1000);
    }
    expect(reads).toEqual(Array(3).fill("webhooks"));
  });

  test("are forgotten after two refusals, and not after one", async () => {
    const node = await Object.assign(new FakeNode([]), { webhooks: GUARD }).startAgent();
    node.webhooks = undefined;
    await node.clock.advance(15.5 * MINUTE);
    expect(node.ports.webhooks.all()).toEqual(GUARD);
    await node.clock.advance(MINUTE);
    expect(node.ports.webhooks.all()).toEqual([]);
  });
});
