import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { expect, test } from "vitest";
import { version } from "../../package.json";
import { STATUS_ANNOTATION } from "../../src/fleet/annotation.ts";
import { LEASES_PATH, microTime } from "../../src/kube/leases.ts";
import { AGENT_UNIT } from "../lab/agent.ts";
import { embedded, kubeconfigText } from "../lab/pki.ts";
import { waitFor } from "../lab/shell.ts";
import { pod } from "../lab/workloads.ts";
import { leaseObject } from "../unit/fleet/objects.ts";
import { grantReaderRole } from "./admission.ts";
import { beginScenario, explainFailures, withNodes } from "./scenario.ts";

explainFailures();
withNodes(2);

const KUBECONFIG = "/root/.kube/config";
/** With the others, more than one page. */
const FILLERS = 500;

/** Makes node-b the workstation of a user who has the role in docs/nodes.md, and no other. */
async function workstation(s) {
  const { ca, server } = s.controlPlane;
  const role = "kubelet-shutdown-agent-nodes";
  const [, manifest] = /```yaml\n(apiVersion: rbac[^]*?)```/.exec(readFileSync("docs/nodes.md", "utf8"));
  await s.controlPlane.kubectl(["apply", "-f", "-"], manifest);
  await s.kubectl("create", "clusterrolebinding", role, `--clusterrole=${role}`, "--user=operator");
  s.afterwards(() => s.kubectl("delete", "clusterrolebinding,clusterrole", role));
  s.otherNode.write(KUBECONFIG, kubeconfigText(server, ca, embedded(await ca.issue("operator", "/CN=operator"))));
  s.afterwards(() => s.otherNode.remove(KUBECONFIG));
  return async (flags = "") => {
    const { status, stdout, stderr } = await s.otherNode.trySh(`kubelet-shutdown-agent nodes -o json ${flags}`);
    if (stdout === "") throw new Error(stderr);
    const view = JSON.parse(stdout);
    return { status, ...view, named: (wanted) => view.nodes.find(({ name }) => name === wanted) };
  };
}

test("a node shows as stale, absent, armed, down with the cluster, cordoned and armed again, for one write each; then its drill shows", async () => {
  const s = await beginScenario();
  const nodes = await workstation(s);
  const annotation = ({ metadata }) => JSON.parse(metadata.annotations[STATUS_ANNOTATION] ?? "null");
  const waitForState = (state) =>
    waitFor(`the state ${state}`, async () => annotation(await s.node.object())?.state === state);
  await waitForState("armed");
  const written = new Set();
  const watching = new AbortController();
  s.afterwards(() => watching.abort());
  const note = (_, node) =>
    node.metadata.name === "node-a" && written.add(node.metadata.annotations[STATUS_ANNOTATION]);
  const first = (await s.node.object()).metadata.annotations[STATUS_ANNOTATION];
  await s.controlPlane.watch("/api/v1/nodes", note, watching.signal);

  s.afterwards(() => s.node.isUp && s.node.sh(`systemctl start ${AGENT_UNIT}`));
  await s.node.sh(`systemctl stop ${AGENT_UNIT}`);
  const stopped = await nodes();
  expect([stopped.status, stopped.named("node-a")]).toMatchObject([1, { agent: "stale", version }]);
  expect(stopped.named("node-a").problems).toContain("agent-stopped");
  await s.kubectl("annotate", "node", "node-a", `${STATUS_ANNOTATION}-`);
  expect((await nodes()).named("node-a")).toMatchObject({ agent: "absent", problems: ["agent-absent"] });
  await s.node.sh(`systemctl start ${AGENT_UNIT}`);
  await waitForState("armed");
  expect((await nodes()).named("node-a")).toMatchObject({ ready: "True", agent: "armed", version });

  // node-b stays up, so the shutdown waits for it in vain. A made-up peer is late at the boot.
  await grantReaderRole(s);
  const peer = `${LEASES_PATH}/peer`;
  const peerAt = (step) => ({
    metadata: leaseObject("peer", step, { cluster: true }).metadata,
    spec: { renewTime: microTime(new Date()) },
  });
  await s.controlPlane.send("POST", LEASES_PATH, peerAt("closing"));
  s.afterwards(() => s.controlPlane.send("DELETE", peer));
  await s.takeDown([s.node], async () => {
    await s.node.sh("kubelet-shutdown-agent poweroff --cluster --within 90s --reason 'on <battery>'");
    await waitFor("the cordon", async () => (await s.node.object()).spec.unschedulable);
    await sleep(1000);
    await s.controlPlane.patch(peer, peerAt("done"));
  });
  const off = (await nodes()).named("node-a");
  expect(off).toMatchObject({ ready: "False", agent: "stale", note: "shut down", problems: ["not-back"] });
  await s.node.boot();
  const back = await waitFor("node-a to show as armed", async () => {
    const view = await nodes();
    return view.named("node-a").agent === "armed" && view.named("node-a").ready === "True" && view;
  });
  expect(back.named("node-a").note).toBe("back, still cordoned");
  await s.controlPlane.patch(peer, peerAt("armed"));
  await s.waitUntilInService();
  expect((await nodes()).named("node-a").note).toBe(null);
  expect(await s.node.sh("kubelet-shutdown-agent report")).toMatch(
    /whole cluster, within 90s\nReason +on <battery>\n[^]*poweroff --within allowed[^]*Waited +[\d.]+s before workloads, for node-b [^]*\nwait for node-b +─/,
  );
  expect(back.named("node-a")).toMatchObject({ lastShutdown: { outcome: "degraded" }, problems: [] });
  await waitFor("the end of the return", async () => !annotation(await s.node.object()).returning);
  await sleep(3000);
  const states = [...written].filter((text) => text && text !== first).map((text) => JSON.parse(text));
  expect(states.map(({ state, returning }) => (returning ? "returning" : state))).toEqual([
    "stopped",
    "armed",
    "returning",
    "armed",
  ]);

  await s.node.sh("kubelet-shutdown-agent drill --confirm node-a");
  const { outcome, startedAt } = JSON.parse(await s.node.sh("kubelet-shutdown-agent report -o json"));
  await waitFor("the drill's outcome", async () => annotation(await s.node.object()).lastDrill?.at === startedAt);
  expect((await nodes()).named("node-a")).toMatchObject({
    agent: "armed",
    lastShutdown: back.named("node-a").lastShutdown,
    lastDrill: { outcome, at: startedAt },
  });

  const asKubelet = await s.node.trySh("kubelet-shutdown-agent nodes --kubeconfig /etc/kubernetes/kubelet.conf");
  expect(asKubelet).toMatchObject({ status: 1, stderr: expect.stringContaining("credentials that may list nodes") });
});

test("nodes that the controller leaves untainted are flagged across pages, and a repair evicts their pods", async () => {
  const s = await beginScenario();
  const nodes = await workstation(s);
  await s.controlPlane.restartControllerManager({ "node-eviction-rate": 0 });
  s.afterwards(() => s.controlPlane.restartControllerManager());
  s.afterwards(() => s.controlPlane.send("DELETE", "/api/v1/nodes?labelSelector=made-up"));
  const madeUp = (name, ready, spec = {}) =>
    s.controlPlane.send("POST", "/api/v1/nodes", {
      metadata: { name, labels: { "made-up": "" } },
      spec,
      status: {
        conditions: ready ? [{ type: "Ready", status: ready, lastTransitionTime: "2020-01-01T00:00:00Z" }] : [],
      },
    });
  // Even at a rate of zero the controller has one token.
  await madeUp("decoy", "False");
  await s.waitForEntry({ name: "decoy", where: ({ what }) => what.includes("NoExecute") });

  const theirs = { key: "example.com/theirs", value: "kept", effect: "NoSchedule" };
  await madeUp("z-not-ready", "False", { taints: [theirs] });
  await madeUp("z-unreachable", "Unknown");
  await madeUp("z-blank");
  // At its first sight of a node the controller removes both taints, which would undo an earlier repair.
  await waitFor("the controller to register the nodes", async () => {
    const { items } = await s.controlPlane.get("/api/v1/events?fieldSelector=reason=RegisteredNode");
    const registered = items.map(({ involvedObject }) => involvedObject.name);
    return ["z-not-ready", "z-unreachable"].every((name) => registered.includes(name));
  });
  const tolerations = [{ operator: "Exists", effect: "NoExecute", tolerationSeconds: 0 }];
  await s.create(pod("stranded", { nodeName: "z-unreachable", tolerations }));
  await pLimit(16).map(Array(FILLERS).keys(), (index) => madeUp(`filler-${index}`, "True"));

  const flags = (view) =>
    ["decoy", "z-not-ready", "z-unreachable", "z-blank"].map((name) =>
      view.named(name).problems.filter((id) => id !== "agent-absent"),
    );
  const before = await nodes();
  expect([before.status, new Set(before.nodes.map(({ name }) => name)).size]).toEqual([1, FILLERS + 6]);
  expect(flags(before)).toEqual([
    [],
    ["taint-missing"],
    ["down-without-notice", "taint-missing"],
    ["no-ready-condition"],
  ]);
  const isEvicted = async () => (await s.pods("stranded"))[0].metadata.deletionTimestamp !== undefined;
  expect(await isEvicted()).toBe(false);

  const after = await nodes("--repair");
  expect(after.repair.nodes.map(({ node, result }) => [node, result])).toEqual([
    ["z-blank", "skipped"],
    ["z-not-ready", "tainted"],
    ["z-unreachable", "tainted"],
  ]);
  expect(flags(after)).toEqual([[], [], ["down-without-notice"], ["no-ready-condition"]]);
  await waitFor("the stranded pod's eviction", isEvicted);
  expect((await s.controlPlane.get("/api/v1/nodes/z-not-ready")).spec.taints).toEqual(
    expect.arrayContaining([
      theirs,
      { key: "node.kubernetes.io/not-ready", effect: "NoExecute", timeAdded: expect.any(String) },
    ]),
  );
  expect((await nodes("--repair")).repair.nodes).toMatchObject([{ node: "z-blank" }]);

  const run = (command) => s.controlPlane.kubectl(command.split(" ").slice(2));
  const offered = after.named("z-unreachable").outOfService;
  await run(offered.taintCommand);
  expect((await nodes()).named("z-unreachable").outOfService.isTainted).toBe(true);
  await waitFor("the stranded pod to be deleted by force", async () => (await s.pods("stranded")).length === 0);
  await run(offered.untaintCommand);
  const { spec } = await s.controlPlane.get("/api/v1/nodes/z-unreachable");
  expect(spec.taints.map(({ key }) => key)).not.toContain("node.kubernetes.io/out-of-service");
});
