import fc from "fast-check";
import { expect, test } from "vitest";
import { KubeClusterApi } from "../../../src/kube/cluster-api.ts";
import { finalPatch } from "../../../src/kube/pod-patches.ts";
import { readWebhooks } from "../../../src/kube/read-webhooks.ts";
import { webhooksFile } from "../../../src/model/formats.ts";
import { FakeClock } from "../support/fake-node.ts";

const { signal } = new AbortController();
const SERVICE = { service: { namespace: "policy", name: "guard" } };
const rule = (operation, resource, fields = {}) => ({
  operations: [operation],
  apiGroups: [""],
  resources: [resource],
  ...fields,
});
const listOf = (...webhooks) => ({
  items: [{ webhooks: webhooks.map((fields) => ({ name: "w", clientConfig: SERVICE, ...fields })) }],
});

/** `answers` maps the end of a path to what is there, or to a status code. */
function clusterWith(answers) {
  const request = async ({ path }) => {
    const answer = Object.entries(answers).find(([end]) => path.endsWith(end))?.[1] ?? 403;
    if (typeof answer === "number") throw Object.assign(new Error(String(answer)), { statusCode: answer });
    return answer;
  };
  return new KubeClusterApi({ request }, "own", new FakeClock());
}

test.each([
  [rule("CREATE", "pods"), ["creation"]],
  [rule("CREATE", "pods/*"), ["creation", "binding"]],
  [rule("*", "*"), ["creation", "readiness", "node"]],
  [rule("*", "*/*", { scope: "Cluster" }), ["node"]],
  [rule("UPDATE", "nodes/status"), ["node"]],
  [rule("DELETE", "pods"), undefined],
  [rule("CREATE", "pods", { apiGroups: ["metrics.k8s.io"] }), undefined],
])("a webhook with the rule %j judges %j, unless it fails open", (one, judges) => {
  expect(readWebhooks(listOf({ rules: [one] }))[0]?.judges).toEqual(judges);
  expect(readWebhooks(listOf({ rules: [one], failurePolicy: "Ignore" }))).toEqual([]);
});

test("a backend is its Service's pods, or its URL's address without the path", async () => {
  const rules = [rule("UPDATE", "nodes")];
  const urls = ["https://guard.policy.svc:443/x", "https://[fd00::1]:8443/hunter2", "https://gone.policy.svc"];
  const webhooks = await clusterWith({
    validatingwebhookconfigurations: listOf({ rules }),
    mutatingwebhookconfigurations: listOf(...urls.map((url) => ({ rules, clientConfig: { url } }))),
    "services/guard": { spec: { selector: { app: "guard" } } },
    "services/gone": 404,
  }).webhooks(signal);
  const pods = { namespace: "policy", selector: [{ key: "app", operator: "In", values: ["guard"] }] };
  expect(webhooks.map(({ backend }) => backend)).toEqual([pods, pods, { host: "fd00::1", port: 8443 }]);
});

test("whatever the API holds is read without a failure, into what the disk can keep", async () => {
  const junk = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constant(undefined));
  const selector = fc.oneof(
    junk,
    fc.record({
      matchLabels: junk,
      matchExpressions: fc.array(fc.record({ key: junk, operator: junk, values: junk })),
    }),
  );
  const webhook = fc.record({
    name: junk,
    rules: fc.oneof(junk, fc.constant([rule("*", "*/*")])),
    clientConfig: fc.oneof(junk, fc.constant(SERVICE), fc.record({ url: fc.oneof(junk, fc.webUrl()) })),
    namespaceSelector: selector,
    objectSelector: selector,
  });
  const holds = fc.asyncProperty(fc.array(webhook, { maxLength: 3 }), junk, async (all, selector) => {
    const cluster = clusterWith({ configurations: listOf(...all), guard: { spec: { selector } } });
    const webhooks = await cluster.webhooks(signal);
    expect(webhooksFile.parse({ webhooks })).toEqual({ webhooks });
  });
  await fc.assert(holds, { seed: 1, numRuns: 300 });
});

test("without the role there is no answer, and a failure is not taken for that", async () => {
  expect([await clusterWith({}).webhooks(signal), await clusterWith({}).peers(signal)]).toEqual([undefined, undefined]);
  await expect(clusterWith({ configurations: 500 }).webhooks(signal)).rejects.toThrow("500");
});

test("a peer is another node whose kubelet renews its Lease, and that is Ready if that can be seen", async () => {
  const lease = (name, ageMs = 0, manager = "kubelet") => ({
    metadata: { name, managedFields: [{ manager, fieldsV1: { "f:spec": { "f:renewTime": {} } } }] },
    spec: { renewTime: new Date(-ageMs).toISOString(), leaseDurationSeconds: 40 },
  });
  const node = (status) => ({ spec: { unschedulable: true }, status: { conditions: [{ type: "Ready", status }] } });
  const items = [
    lease("own"),
    lease("unseen"),
    lease("silent", 25_000),
    lease("stopping", 0, "kubelet-shutdown-agent"),
    lease("sick"),
    lease("cordoned"),
  ];
  expect(
    await clusterWith({ leases: { items }, sick: node("False"), cordoned: node("True") }).peers(signal),
  ).toMatchObject([
    { name: "unseen" },
    { name: "cordoned", node: { taints: [{ key: "node.kubernetes.io/unschedulable" }] } },
  ]);
});

test("a stop in place writes neither a phase nor a reason, unless the pod has been deleted since", () => {
  const end = { kind: "terminated", message: "m", containers: [], inPlace: true };
  const written = (metadata) => finalPatch({ metadata }, end, new Date(0)).status;
  expect(Object.keys(written({}))).toEqual(["conditions"]);
  expect(written({ deletionTimestamp: "then" })).toMatchObject({ phase: "Failed", reason: "Terminated" });
});
