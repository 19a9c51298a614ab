import { describe, expect, test } from "vitest";
import { lastReport, statusLine, READER_ROLE } from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { container, daemonSet, mounting, pod } from "../lab/workloads.ts";
import { backend, grantReaderRole, ON, register } from "./admission.ts";
import { askAgent, findingOf, metricsOf, viewOfNode } from "./operator.ts";
import { beginScenario, BOTH_FORMS, explainFailures } from "./scenario.ts";

explainFailures();

const CNI_CONFIG = "/etc/cni/net.d/10-lab.conflist";

/** Like some real ones, it provides the CNI configuration only while it runs. It takes a while to get ready. */
function networkDaemonSet(s) {
  const config = s.node.read(CNI_CONFIG);
  s.node.write("/opt/cni-agent/config", config);
  s.node.write(
    "/opt/cni-agent/run",
    `trap 'busybox rm ${CNI_CONFIG}; exit' TERM; cat /opt/cni-agent/config >${CNI_CONFIG}; sleep 4; echo >/tmp/ready; sleep 3600 & wait`,
  );
  s.afterwards(async () => {
    await s.kubectl("delete", "daemonset", "cni", "--cascade=foreground");
    s.node.write(CNI_CONFIG, config);
  });
  const { volumes, volumeMounts } = mounting({ "/etc/cni/net.d": {}, "/opt/cni-agent": {} });
  const readinessProbe = { exec: { command: ["cat", "/tmp/ready"] }, periodSeconds: 1 };
  const agent = container("main", { program: "sh /opt/cni-agent/run", volumeMounts, readinessProbe });
  return daemonSet("cni", { containers: [agent], volumes, hostNetwork: true, tolerations: [{ operator: "Exists" }] });
}

const inPlaceIn = (pods) =>
  Object.fromEntries(
    pods.filter((pod) => pod.restartInPlace).map((pod) => [pod.name.split("-")[0], pod.restartInPlace]),
  );

async function rebootAndAwait(s, ...apps) {
  await s.boot();
  const starts = await Promise.all(apps.map((app) => s.startOf(app, s.host("BOOT"), 120_000)));
  expect((await s.node.object()).spec.unschedulable).toBeUndefined();
  return Object.fromEntries(apps.map((app, at) => [app, starts[at].uid === s.uid(app) ? "same pod" : "new pod"]));
}

test("without the reader role doctor says what it cannot see, and a return that a webhook blocks says so everywhere", async () => {
  const s = await beginScenario();
  await s.start(1, ...(await backend(s, "guard")));
  const removeWebhook = await register(s, "guard", [ON.nodeUpdates]);
  expect(await findingOf(s, "reader-role")).toMatchObject({
    result: "warn",
    message: expect.stringContaining("cannot see the admission webhooks"),
    fix: expect.stringContaining(`kubectl apply -f ${READER_ROLE}`),
  });

  await s.powerOff();
  await s.node.boot();
  const refusal = /cannot uncordon the node.*failed calling webhook "guard\.lab\.invalid"/;
  await expect.poll(() => statusLine(s.node), { timeout: 90_000, interval: 1000 }).toMatch(refusal);
  expect(await statusLine(s.node)).toMatch(/^Armed, but the return to service is stuck.*failurePolicy/);
  expect(await findingOf(s, "return")).toMatchObject({
    result: "fail",
    message: expect.stringMatching(refusal),
    fix: expect.stringContaining("failurePolicy"),
  });
  expect((await metricsOf(s.node)).return_stuck).toBe(1);
  await expect
    .poll(() => viewOfNode(s), { timeout: 60_000, interval: 1000 })
    .toMatchObject({ problems: ["return-stuck"], stuckReturn: expect.stringMatching(refusal) });
  expect(await s.events("node-a")).toContainEqual(expect.objectContaining({ type: "Warning", reason: "ReturnStuck" }));

  await removeWebhook();
  await s.waitUntilInService();
  await expect.poll(() => statusLine(s.node)).toMatch(/^Armed: /);
  expect((await metricsOf(s.node)).return_stuck).toBe(0);
});

describe.each(BOTH_FORMS)("the only node, with %s,", (_, form) => {
  test("returns with no extra rights, though a webhook on new pods needs the network's DaemonSet", async () => {
    const s = await beginScenario(undefined, form);
    await s.start(2, networkDaemonSet(s), ...(await backend(s, "guard")));
    const objectSelector = { matchExpressions: [{ key: "app", operator: "NotIn", values: ["guard"] }] };
    await register(s, "guard", [{ ...ON.newPods, resources: ["pods"] }], { objectSelector });
    await s.powerOff();
    expect(inPlaceIn(lastReport(s.node).pods)).toEqual({ cni: "is a DaemonSet's pod in the network tier" });

    expect(await rebootAndAwait(s, "cni", "guard")).toEqual({ cni: "same pod", guard: "new pod" });
    await waitFor("the webhook to admit pods again", () => s.create(pod("new")));
    const sinceMs = s.host("BOOT");
    const uncordonedMs = s.at({ kind: "node", sinceMs, where: ({ what }) => !what.includes("cordoned") });
    expect(uncordonedMs).toBeGreaterThan(
      s.at({ kind: "pod", uid: s.uid("cni"), sinceMs, where: ({ what }) => what.includes("ready") }),
    );
  });

  test("returns with the reader role, though it serves a webhook on Node updates and one on its backend's own creation", async () => {
    const s = await beginScenario(undefined, form);
    await grantReaderRole(s);
    await s.start(2, ...(await backend(s, "nodes")), ...(await backend(s, "pods")));
    await register(s, "nodes", [ON.nodeUpdates]);
    await register(s, "pods", [ON.newPods]);
    const why = {
      nodes: "serves the webhook nodes.lab.invalid, which the uncordon needs, and no other node is known to take it",
      pods: "serves the webhook pods.lab.invalid, which its replacement may need",
    };
    expect(inPlaceIn((await askAgent(s, "plan")).stages.flatMap(({ pods }) => pods))).toEqual(why);
    const { checks } = await askAgent(s, "doctor");
    expect(checks.filter(({ id }) => /reader-role|webhooks/.test(id)).map(({ result }) => result)).toEqual([
      "pass",
      "pass",
    ]);

    await s.powerOff();
    expect(lastReport(s.node)).toMatchObject({ outcome: "clean" });
    expect(inPlaceIn(lastReport(s.node).pods)).toEqual(why);
    const shown = async (app) => (await s.statusColumn())[(await s.pods(app))[0].metadata.name];
    expect([await shown("nodes"), await shown("pods")]).toEqual(["Terminated", "Terminated"]);

    expect(await rebootAndAwait(s, "nodes", "pods")).toEqual({ nodes: "same pod", pods: "same pod" });
    await waitFor("the webhook to admit pods again", () => s.create(pod("new")));
    await waitFor("the backends to show as running", async () => (await shown("nodes")) === "Running");
    const [{ metadata, status }] = await s.pods("nodes");
    expect([
      metadata.annotations,
      status.reason,
      status.conditions.find(({ type }) => type === "DisruptionTarget"),
    ]).toEqual([undefined, undefined, undefined]);
  });
});
