import fc from "fast-check";
import { expect, test } from "vitest";
import { ApiClient } from "../../../src/kube/client.ts";
import { KubeLeases, NOTE_ANNOTATION, readLease, STEP_LABEL } from "../../../src/kube/leases.ts";
import { NODE_STEPS } from "../../../src/plan/node-steps.ts";
import { FakeClock } from "../support/fake-node.ts";
import { serve } from "../support/temporary.ts";

const { signal } = new AbortController();
const NOON = Date.parse("2030-01-01T12:00:00Z");
const ago = (seconds) => new Date(NOON - seconds * 1000).toISOString();
const RENEWAL = { "f:spec": { "f:renewTime": {} } };

/** This node's clock says 1970, and the server's noon in 2030. */
async function leasesWith(statusCode, body = {}) {
  const { port, requests } = await serve((_, response) =>
    response.writeHead(statusCode, { date: new Date(NOON).toUTCString() }).end(JSON.stringify(body)),
  );
  const clock = new FakeClock();
  const api = new ApiClient(async () => ({ server: `http://127.0.0.1:${port}`, tls: {}, headers: {} }), "test", clock);
  return { leases: new KubeLeases(api, "own", clock), requests };
}

const leaseOf = (name, managedFields, note = "{}") => ({
  metadata: { name, labels: { [STEP_LABEL]: "workloads" }, annotations: { [NOTE_ANNOTATION]: note }, managedFields },
  spec: { renewTime: ago(9999), leaseDurationSeconds: 40 },
});

test("a step of a shutdown renews the Lease, and one in service leaves that to the kubelet", async () => {
  const { leases, requests } = await leasesWith(200);
  await leases.say("storage", { budgetMs: 1, elapsedMs: 2 }, signal);
  await leases.say("armed", { budgetMs: 1, upMs: 3 }, signal);
  await leases.withdraw(signal);
  expect(requests.map(({ body }) => [body.metadata.labels[STEP_LABEL], body.spec?.renewTime])).toEqual([
    ["storage", "1970-01-01T00:00:00.000000Z"],
    ["armed", undefined],
    [null, undefined],
  ]);
  expect(readLease(requests[0].body, 0)).toMatchObject({ step: "storage", note: { budgetMs: 1, elapsedMs: 2 } });
  expect(readLease(requests[1].body, 0).note.upMs).toBe(3);
});

test("ages go by the server's clock, and a kubelet's renewal does not make a step young", async () => {
  const agent = { manager: "kubelet-shutdown-agent", time: ago(60) };
  const items = [
    leaseOf("stopping", [{ ...agent, time: ago(2), fieldsV1: RENEWAL }]),
    leaseOf("back", [agent, { manager: "kubelet", time: ago(1), fieldsV1: RENEWAL }]),
    leaseOf("own", []),
  ];
  const { leases } = await leasesWith(200, { items, metadata: { continue: "more" } });
  const page = await leases.list(["workloads"], undefined, signal);
  expect(
    page.leases.map((lease) => [lease.node, lease.said.agoMs, lease.renewed.agoMs, lease.isRenewedByAgent]),
  ).toEqual([
    ["stopping", 2000, 2000, true],
    ["back", 60_000, 1000, false],
  ]);
  expect(page.next).toBe("more");
});

test("the server picks the Leases, a page at a time", async () => {
  const { leases, requests } = await leasesWith(200);
  await leases.list(["closing", "workloads"], undefined, signal);
  await leases.list([...NODE_STEPS.slice(0, -2), "none"], "more", signal);
  expect(requests.map(({ url }) => Object.fromEntries(new URL(url, "http://api").searchParams))).toEqual([
    { labelSelector: `${STEP_LABEL} in (closing,workloads)`, limit: "16" },
    { labelSelector: `${STEP_LABEL} notin (static,done)`, limit: "16", continue: "more" },
  ]);
});

test("a refusal is a missing role, an outage is none, and a Lease that is gone has nothing to withdraw", async () => {
  expect(await (await leasesWith(403)).leases.list(["armed"], undefined, signal)).toBeUndefined();
  await expect((await leasesWith(503)).leases.list(["armed"], undefined, signal)).rejects.toThrow("503");
  await expect((await leasesWith(404)).leases.withdraw(signal)).resolves.toBeUndefined();
});

test("whatever another node writes on its Lease can be read", () => {
  const holds = fc.property(fc.jsonValue(), fc.oneof(fc.json(), fc.string()), (managedFields, note) => {
    const lease = readLease(leaseOf("odd", managedFields, note), NOON);
    expect(lease).toMatchObject({ node: "odd", step: "workloads", renewed: { agoMs: 9_999_000 } });
    expect(lease.said.agoMs).toBeGreaterThanOrEqual(0);
  });
  fc.assert(holds, { seed: 1, numRuns: 300 });
});
