import { beforeAll, describe, expect, test } from "vitest";
import { RELEASE } from "../lab/chart.ts";
import { waitFor } from "../lab/shell.ts";
import { pod } from "../lab/workloads.ts";
import { ApiClient } from "../../src/kube/client.ts";
import { systemClock } from "../../src/base/clock.ts";
import { beginScenario, explainFailures, withNodes } from "./scenario.ts";

explainFailures();
withNodes(2);

let s, asAgent;

/** Returns a function that sends a request with `token`, and gives "allowed" or the refusal. */
function clientWith(token) {
  const credentials = {
    server: s.controlPlane.server,
    tls: { ca: s.controlPlane.ca.cert },
    headers: { Authorization: `Bearer ${token.trim()}` },
  };
  const api = new ApiClient(async () => credentials, "test", systemClock);
  return (method, path, body?, query = { dryRun: "All" }) =>
    api.request({ method, path, body, query, signal: AbortSignal.timeout(10_000) }).then(
      () => "allowed",
      ({ message }) => message,
    );
}

const podPath = (node) => `/api/v1/namespaces/${s.namespace}/pods/on-${node}`;
const event = (host, about) => ({
  metadata: { name: "probe" },
  source: { host },
  involvedObject: { kind: "Node", name: about },
});
const eviction = (node) => ({ apiVersion: "policy/v1", kind: "Eviction", metadata: { name: `on-${node}` } });

/** What an agent writes, each aimed at the node that it is given. */
const WRITES = {
  cordon: (node) => ["PATCH", `/api/v1/nodes/${node}`, { spec: { unschedulable: true } }],
  "node status": (node) => ["PATCH", `/api/v1/nodes/${node}/status`, { status: { volumesInUse: ["a"] } }],
  lease: (node) => [
    "PATCH",
    `/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${node}`,
    { spec: { leaseDurationSeconds: 1 } },
  ],
  "pod status": (node) => ["PATCH", `${podPath(node)}/status`, { status: { phase: "Failed" } }],
  "pod delete": (node) => ["DELETE", podPath(node)],
  "Event as the node": (node) => ["POST", "/api/v1/namespaces/default/events", event(node, "node-a")],
  "Event about the node": (node) => ["POST", "/api/v1/namespaces/default/events", event("node-a", node)],
};

describe("the token of node-a's agent", () => {
  beforeAll(async () => {
    s = await beginScenario(undefined, { asPod: true });
    await s.start(
      1,
      pod("on-node-a"),
      pod("on-node-b", { nodeName: "node-b" }),
      pod("on-none", { nodeName: undefined, schedulerName: "none" }),
    );
    const { uid } = (await s.release.podOn(s.node)).metadata;
    asAgent = clientWith(await s.node.sh(`cat /var/lib/kubelet/pods/${uid}/volumes/*projected/account/token`));
    await waitFor("the policy to take effect", async () => (await asAgent(...WRITES.cordon("node-b"))) !== "allowed");
  });

  test.each(Object.entries(WRITES))("%s: allowed on node-a, refused on node-b", async (_, write) => {
    expect(await asAgent(...write("node-a"))).toBe("allowed");
    expect(await asAgent(...write("node-b"))).toMatch(/403 .*the agent of node-a may /);
  });

  test("may not touch a pod that has no node yet", async () => {
    expect(await asAgent(...WRITES["pod delete"]("none"))).toMatch(/403 .*not on that node/);
  });

  test("may evict only as a dry run", async () => {
    const evict = (node, query?) => asAgent("POST", `${podPath(node)}/eviction`, eviction(node), query);
    expect(await evict("node-a")).toBe("allowed");
    expect(await evict("node-b", {})).toMatch(/403 .*only as a dry run/);
    expect(await evict("node-b")).toBe("allowed");
    expect(s.touches()).toEqual([]);
  });

  test("may not relabel even its own node or pods", async () => {
    for (const path of ["/api/v1/nodes/node-a", "/api/v1/nodes/node-a/status", `${podPath("node-a")}/status`])
      expect(await asAgent("PATCH", path, { metadata: { labels: { more: "x" } } })).toMatch(/403 .*labels or owners/);
  });

  test("may say its step on its own Lease, and write no other label there or that one elsewhere", async () => {
    const label = (path, labels) => asAgent("PATCH", path, { metadata: { labels } });
    const [step, lease] = ["kubelet-shutdown-agent/step", WRITES.lease("node-a")[1]];
    expect([await label(lease, { [step]: "done" }), await label(lease, { [step]: null })]).toEqual([
      "allowed",
      "allowed",
    ]);
    expect(await label(lease, { [step]: "done", more: "x" })).toMatch(/403 .*labels or owners/);
    expect(await label("/api/v1/nodes/node-a", { [step]: "done" })).toMatch(/403 .*labels or owners/);
    expect(await label("/api/v1/nodes/node-a", { "kubernetes.io/os": null })).toMatch(/403 .*labels or owners/);
  });

  test("has no right beyond its work", async () => {
    for (const request of [
      ["GET", "/api/v1/namespaces/kube-system/secrets"],
      ["GET", "/api/v1/nodes"],
      ["DELETE", "/api/v1/nodes/node-a"],
      ["PATCH", podPath("node-a"), {}],
      ["POST", `/api/v1/namespaces/${s.namespace}/pods`, pod("new")],
      ["DELETE", `/api/v1/namespaces/${s.namespace}/pods`],
    ])
      expect(await asAgent(...request)).toMatch(/403 .* cannot (list|delete|patch|create|deletecollection) resource/);
  });

  test("a token of the same account that is bound to no pod may write nothing", async () => {
    const unbound = clientWith(await s.release.kubectl("create", "token", RELEASE));
    expect(await unbound(...WRITES.cordon("node-a"))).toMatch(/403 .*must be that of its pod/);
  });
});
