import { expect, test } from "vitest";
import { FakeNode } from "../support/fake-node.ts";
import { makePod, ownedBy } from "../support/pods.ts";

const replicas = (count, fields = (_index) => ({})) =>
  Array.from({ length: count }, (_, index) => makePod(`web-${index}`, { ...ownedBy("ReplicaSet"), ...fields(index) }));

async function shutDown(pods, prepare = (_node) => {}) {
  const node = await new FakeNode(pods).startAgent();
  prepare(node);
  await node.announce(true, 100_000);
  return node;
}

test("while pods keep ending, teardowns and Events wait for the last status, and then all happen", async () => {
  const node = await shutDown(replicas(20, (index) => ({ behaviour: { stopMs: 100 * index } })));
  const steps = node.did(/^(terminated|teardown|emit)/).map((what) => what.split(" ")[0]);
  const fromFirstStatus = steps.slice(steps.indexOf("terminated"));
  expect(fromFirstStatus.slice(0, 20)).toEqual(Array(20).fill("terminated"));
  expect(node.did(/^teardown/)).toHaveLength(20);
  expect(fromFirstStatus.filter((step) => step === "emit").length).toBeGreaterThanOrEqual(20);
});

test("a slow pod holds another's teardown up for half a second, not until it ends", async () => {
  const node = await shutDown(replicas(2, (index) => ({ behaviour: { stopMs: 10_000 * index } })));
  expect(node.at(`teardown ${node.containers[0].sandboxId}`) - node.at("terminated web-0")).toBe(500);
});

test("pods that end one after another for a long time hold a teardown up for 10 s", async () => {
  const node = await shutDown(replicas(60, (index) => ({ behaviour: { stopMs: 400 * index } })));
  const delays = node.containers.map(
    ({ pod, sandboxId }) => node.at(`teardown ${sandboxId}`) - node.at(`terminated ${pod.name}`),
  );
  expect(Math.max(...delays)).toBe(10_000);
});

test("statuses that trickle through a slow API hold the teardowns up for a second", async () => {
  const node = await shutDown(replicas(30), ({ ports: { podApi }, clock }) => {
    const { recordEnd } = podApi;
    let calls = 0;
    podApi.recordEnd = (...args) => clock.sleep(300 * ++calls).then(() => recordEnd(...args));
  });
  expect(node.did(/^teardown/)).toHaveLength(30);
  expect(node.at(node.did(/^teardown/).at(-1)) - node.at("exit web-0/main")).toBe(1000);
});

test("at 50 ms a request, every pod of a full node gets its Event", async () => {
  const sent = [];
  await shutDown(
    replicas(110, (index) => ({ behaviour: { stopMs: 20 * index } })),
    ({ ports: { nodeApi }, clock }) => {
      nodeApi.emit = (event, signal) => clock.sleep(50, signal).then(() => signal.aborted || sent.push(event));
    },
  );
  expect(sent.filter(({ reason }) => reason === "Terminated")).toHaveLength(110);
});

test("a pod that only turns unready does not queue behind the replicas' deletes", async () => {
  const node = await shutDown([...replicas(110), makePod("z-db")], ({ ports: { podApi }, clock }) => {
    for (const [name, write] of Object.entries(podApi))
      podApi[name] = (...args) => clock.sleep(10).then(() => write(...args));
  });
  expect([node.at("mark z-db"), node.at("delete web-0")]).toEqual([10, 10]);
});

test("a status that hangs holds no teardown up for good", async () => {
  const node = await shutDown(replicas(3), (node) => {
    node.ports.podApi.recordEnd = (_pod, _end, signal) => node.clock.sleep(Infinity, signal);
  });
  expect(node.did(/^teardown/)).toHaveLength(3);
});

test("a replica costs two writes, and the second says that the delete was the agent's", async () => {
  const node = await shutDown(replicas(1));
  expect(node.did(/ web-0$/)).toEqual(["delete web-0", "terminated web-0"]);
  expect(node.stored.get("uid-web-0")).toMatchObject({ deleting: true, mark: "deleted" });
});

test("a backlog of teardowns does not hold the host at the end, but a few do", async () => {
  const lastSecond = async (count) => {
    const node = await shutDown(
      replicas(count),
      ({ ports, clock }) => (ports.runtime.stopSandbox = () => clock.sleep(200)),
    );
    return node.at("unlock") - node.at(node.did(/^terminated/).at(-1));
  };
  expect([await lastSecond(110), await lastSecond(6)]).toEqual([0, 200]);
});

test("withdrawals that hang keep no pod from its stop signal, however many wait behind them", async () => {
  const node = await shutDown(replicas(110), (node) => (node.api = "hanging"));
  const times = node.did(/^SIGTERM/).map(node.at);
  expect(times).toHaveLength(110);
  expect(new Set(times).size).toBe(1);
});

test("a status that waits for its turn checks the kubelet when that comes, not before", async () => {
  const node = await shutDown(replicas(110), (node) => {
    const { podApi } = node.ports;
    const { recordEnd } = podApi;
    podApi.recordEnd = async (...args) => {
      await node.clock.sleep(100);
      node.kubeletRuns = true;
      return recordEnd(...args);
    };
  });
  expect(node.did(/^terminated/)).toHaveLength(32);
  expect(node.reports[0].pods.filter(({ api }) => api === "refused")).toHaveLength(78);
});
