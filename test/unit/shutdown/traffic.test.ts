import { describe, expect, test } from "vitest";
import { FakeNode, never } from "../support/fake-node.ts";
import { main, makePod, ownedBy } from "../support/pods.ts";

const service = (name, namespace = "default") => ({
  namespace,
  name,
  selector: [{ key: "app", operator: "In", values: [name] }],
});
const served = (name, fields = {}) =>
  makePod(name, { ready: true, graceMs: 30_000, labels: { app: "web" }, ...fields });
const replicas = (count, fields = {}) =>
  Array.from({ length: count }, (_, index) => served(`web-${index}`, { ...ownedBy("ReplicaSet"), ...fields }));

async function shutDown(pods, prepare = (_node) => {}) {
  const node = await new FakeNode(pods).startAgent();
  node.services = [service("web")];
  prepare(node);
  await node.announce(true, 100_000);
  return node;
}

/** The controller takes each pod out of its EndpointSlice at `unlistedAtMs(index)`. */
const withSlices =
  (unlistedAtMs, isServedElsewhere = true) =>
  (node) => {
    node.ports.clusterApi.followEndpoints = async (services, listener, signal) => {
      const uids = [...node.stored.keys()];
      const tell = () =>
        listener({
          here: new Set(uids.filter((_, index) => node.clock.nowMs() < unlistedAtMs(index))),
          servedElsewhere: new Set(isServedElsewhere ? services : []),
        });
      for (const atMs of [0, ...uids.map((_, index) => unlistedAtMs(index))])
        void node.clock.sleep(atMs, signal).then(tell);
      await node.clock.sleep(Infinity, signal);
      node.watchClosedAtMs = node.clock.nowMs();
    };
  };

const withWritesTaking = (ms) => (node) => {
  const { podApi } = node.ports;
  for (const [name, write] of Object.entries(podApi))
    podApi[name] = (...args) => node.clock.sleep(ms).then(() => write(...args));
};

const signalAt = (node, name) => node.at(`SIGTERM ${name}/main`);

describe("a pod behind a Service gets its signal", () => {
  test.each([0, 30, 1900])("1.5 s after it is seen to leave the EndpointSlices, at %i ms", async (atMs) => {
    const node = await shutDown(
      [served("a")],
      withSlices(() => atMs),
    );
    expect(signalAt(node, "a")).toBe(atMs + 1500);
  });

  test("later still while the controller works through other pods", async () => {
    const node = await shutDown(
      replicas(5),
      withSlices((index) => 1000 * (index + 1)),
    );
    expect(signalAt(node, "web-4")).toBe(6500);
  });

  test("after 2 s if the controller does nothing", async () => {
    expect(
      signalAt(
        await shutDown(
          [served("a")],
          withSlices(() => Infinity),
        ),
        "a",
      ),
    ).toBe(2000);
  });

  test.each([
    ["may not be read", async () => {}],
    ["fail", () => Promise.reject(new Error("reset"))],
  ])("after a lag that grows with the Services if the EndpointSlices %s", async (_, followEndpoints) => {
    const names = ["a", "b", "c", "d"];
    const node = await shutDown(
      names.map((app) => served(app, { labels: { app } })),
      (node) => {
        node.services = [...names, "of-no-pod-here"].map((name) => service(name));
        Object.assign(node.ports.clusterApi, { followEndpoints });
      },
    );
    expect([signalAt(node, "a"), node.reports[0].outcome]).toEqual([200 + 4 * 50 + 1500, "clean"]);
  });

  test("no later for a sleep hook that would have sufficed", async () => {
    const pod = served("a", { behaviour: { preStop: { kind: "sleep", ms: 5000 } } });
    expect(
      signalAt(
        await shutDown(
          [pod],
          withSlices(() => 0),
        ),
        "a",
      ),
    ).toBe(5000);
  });

  test("in time for its whole grace, however slow the controller is", async () => {
    const pod = served("a", { graceMs: 39_000, behaviour: { stopMs: Infinity } });
    const node = await shutDown(
      [pod],
      withSlices(() => 1900),
    );
    expect(signalAt(node, "a")).toBe(800);
    expect(node.at("exit a/main") - signalAt(node, "a")).toBe(39_000);
  });
});

test.each([
  ["no Service selects it", { labels: { app: "other" } }, () => {}],
  ["the Service is in another namespace", { namespace: "other" }, () => {}],
  ["its grace takes the whole tier", { graceMs: 600_000 }, () => {}],
  ["the Services may not be read", {}, (node) => (node.services = undefined)],
  ["no other node could take its requests", {}, withSlices(() => 1000, false)],
  [
    "the whole cluster goes down",
    {},
    (node) => node.declarations.push({ declared: { cluster: true }, ageMs: 0, faults: [] }),
  ],
])("a pod waits only 0.2 s after its withdrawal if %s", async (_, fields, prepare) => {
  const node = await shutDown([served("a", fields)], prepare);
  expect(signalAt(node, "a") - node.at("mark a")).toBe(200);
});

test.each([
  ["hang", never],
  ["fail", () => Promise.reject(new Error("reset"))],
])("where the Services %s a pod is taken to be behind one, and other namespaces do not notice", async (_, list) => {
  const node = await shutDown([served("a", { namespace: "unlucky" }), served("b", { labels: {} })], ({ ports }) => {
    const { services } = ports.clusterApi;
    ports.clusterApi.services = (namespace) => (namespace === "unlucky" ? list() : services(namespace));
  });
  expect([signalAt(node, "a"), signalAt(node, "b")]).toEqual([1700, 200]);
});

test("a Job that ends by itself while it waits gets no preStop hook, and keeps its success", async () => {
  const node = await shutDown(
    [served("a", { containers: [main("main", "Never")], behaviour: { preStop: { kind: "exec" } } })],
    (node) => {
      void node.clock.sleep(1000).then(() => (node.containers[0].state = "exited"));
    },
  );
  expect([node.did(/^(hook|terminated|Succeeded) /), node.reports[0].outcome]).toEqual([["Succeeded a"], "clean"]);
});

test("the watch of the EndpointSlices ends with the tier", async () => {
  const pods = [served("a"), makePod("cni", { hostPaths: ["/etc/cni"], behaviour: { stopMs: 5000 } })];
  const node = await shutDown(
    pods,
    withSlices(() => 0),
  );
  expect(node.watchClosedAtMs).toBe(node.at("exit a/main"));
});

describe("on a full node", () => {
  const unserved = { labels: {} };

  test.each([
    ["deleted", "delete", {}],
    ["turned unready", "mark", ownedBy("StatefulSet")],
  ])("every pod is %s before its signal, although that takes seconds", async (_, write, fields) => {
    const pods = replicas(110, { ...unserved, ...fields });
    const node = await shutDown(pods, withWritesTaking(300));
    expect(node.at(`${write} web-109`)).toBeGreaterThan(4000);
    expect(new Set(pods.map(({ name }) => signalAt(node, name) - node.at(`${write} ${name}`)))).toEqual(new Set([200]));
  });

  test("every pod is withdrawn before its signal also when the whole cluster goes down", async () => {
    const pods = replicas(110, { graceMs: 10_000 });
    const node = await shutDown(pods, (node) => {
      node.declarations.push({ declared: { cluster: true }, ageMs: 0, faults: [] });
      withWritesTaking(300)(node);
    });
    expect(node.at("mark web-109")).toBeGreaterThan(4000);
    expect(new Set(pods.map(({ name }) => signalAt(node, name) - node.at(`mark ${name}`)))).toEqual(new Set([200]));
  });

  test.each([
    ["their grace needs the time", 35_000, 5000],
    ["10 s have passed", 5000, 10_200],
  ])("a slow API holds the pods only until %s", async (_, graceMs, latestMs) => {
    const pods = replicas(250, { ...unserved, graceMs });
    const node = await shutDown(
      pods,
      (node) => ((node.ports.runtime.parallelStops = 250), withWritesTaking(450)(node)),
    );
    expect(Math.max(...pods.map(({ name }) => signalAt(node, name)))).toBe(latestMs);
  });

  test("an API that falls silent holds them no more than two short caps", async () => {
    const pods = replicas(110, unserved);
    const node = await shutDown(pods, (node) => {
      node.ports.runtime.parallelStops = 110;
      withWritesTaking(300)(node);
      void node.clock.sleep(1000).then(() => (node.api = "hanging"));
    });
    expect(Math.max(...pods.map(({ name }) => signalAt(node, name)))).toBeLessThanOrEqual(1000 + 2000 + 200);
  });
});
