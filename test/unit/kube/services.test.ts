import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { KubeClusterApi } from "../../../src/kube/cluster-api.ts";
import { readServices } from "../../../src/kube/services.ts";
import { FakeClock } from "../support/fake-node.ts";

const { signal } = new AbortController();
const WEB = { namespace: "shop", name: "web", selector: [{ key: "app", operator: "In", values: ["web"] }] };

const serviceObject = (spec) => ({
  metadata: { namespace: "shop", name: "web" },
  spec: { selector: { app: "web" }, clusterIP: "10.96.0.7", ...spec },
});
const endpoint = (uid, conditions = {}, nodeName = "here") => ({ targetRef: { uid }, conditions, nodeName });
const slice = (uid, endpoints, namespace = "shop") => ({
  metadata: { uid, namespace, labels: { "kubernetes.io/service-name": "web" } },
  endpoints,
});

async function follow(items, events) {
  const [requests, heard, elsewhere] = [[], [], []];
  const api = {
    request: async (request) => (requests.push(request), { metadata: { resourceVersion: "7" }, items }),
    stream: async (request) => (
      requests.push(request),
      Readable.from(
        events.map(([type, object]) => Buffer.from(`${JSON.stringify({ type, object })}\n`)),
        { objectMode: false },
      )
    ),
  };
  await new KubeClusterApi(api, "here", new FakeClock()).followEndpoints(
    [WEB],
    ({ here, servedElsewhere }) => (heard.push([...here]), elsewhere.push(servedElsewhere.has(WEB))),
    signal,
  );
  return { requests, heard, elsewhere };
}

test("a Service counts if a proxy serves it and drops its unready pods", () => {
  const others = [
    { clusterIP: "None" },
    { type: "ExternalName" },
    { publishNotReadyAddresses: true },
    { selector: null },
  ];
  expect(readServices({ items: [{}, ...others].map(serviceObject) })).toEqual([WEB]);
});

test("no answer makes a Service that selects every pod, or throws", () => {
  const check = (spec, other) => {
    const services = readServices({ items: [{ spec }, { spec: { selector: spec } }, other] });
    expect(services.filter(({ selector }) => selector.length === 0)).toEqual([]);
  };
  fc.assert(fc.property(fc.jsonValue(), fc.jsonValue(), check), { seed: 20, numRuns: 200 });
});

test("a pod is in traffic until no slice of its Services has it ready", async () => {
  const { heard, elsewhere } = await follow(
    [
      slice("v4", [endpoint("a", { ready: true }), endpoint("b"), endpoint("far", { ready: true }, "there")]),
      slice("v6", [endpoint("a", { ready: true })]),
      slice("namesake", [endpoint("c", { ready: true })], "other"),
    ],
    [
      ["MODIFIED", slice("v4", [endpoint("a", { ready: false, serving: true, terminating: true }), endpoint("b")])],
      ["DELETED", slice("v6", [endpoint("a", { ready: true })])],
      ["MODIFIED", slice("v4", null)],
    ],
  );
  expect(heard).toEqual([["a", "b"], ["b", "a"], ["b"], []]);
  expect(elsewhere).toEqual([true, false, false, false]);
});

test("only the Services' slices are asked for, and the watch begins where the list ended", async () => {
  const labelSelector = "kubernetes.io/service-name in (web)";
  expect((await follow([], [])).requests.map(({ query }) => query)).toEqual([
    { labelSelector, resourceVersion: "0" },
    { labelSelector, resourceVersion: "7", watch: "true" },
  ]);
});

test("an error in the watch is thrown, and a lack of rights is not", async () => {
  await expect(follow([], [["ERROR", { message: "too old" }]])).rejects.toThrow("too old");
  const api = { request: () => Promise.reject(Object.assign(new Error("forbidden"), { statusCode: 403 })) };
  const cluster = new KubeClusterApi(api, "here", new FakeClock());
  expect(await cluster.services("shop", signal)).toBeUndefined();
  expect(await cluster.followEndpoints([WEB], () => expect.unreachable(), signal)).toBeUndefined();
});
