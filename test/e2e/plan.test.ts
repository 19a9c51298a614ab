import { expect, test } from "vitest";
import { AGENT_UNIT, lastReport, STATE_DIR } from "../lab/agent.ts";
import { embedded, kubeconfigText } from "../lab/pki.ts";
import { waitFor } from "../lab/shell.ts";
import { container, deployment, hostPath, pod } from "../lab/workloads.ts";
import { beginScenario, explainFailures } from "./scenario.ts";

explainFailures();

const CONFIG = { shutdownGracePeriod: "6s", shutdownGracePeriodCriticalPods: "2s" };
const KUBECONFIG = "/root/operator.conf";
const POSTGRES = ["cnpg.io/podRole=instance", "cnpg.io/cluster=pg"];
const placed = ({ stages }) => stages.flatMap(({ tier, pods }) => pods.map((pod) => ({ tier, ...pod })));

test("the plan on a node equals that from kubectl's output, touches nothing, and is what a power-off does", async () => {
  const s = await beginScenario(CONFIG);
  const stubborn = { containers: [container("main", { onTerm: "ignore" })] };
  await s.create(pod("no-image", { containers: [container("main", { image: "absent" })] }));
  await s.start(
    5,
    deployment("web", { terminationGracePeriodSeconds: 3 }),
    pod("slow", { ...stubborn, terminationGracePeriodSeconds: 1800 }),
    pod("critical", {
      ...hostPath("/etc/iscsi"),
      priorityClassName: "system-cluster-critical",
      terminationGracePeriodSeconds: 5,
    }),
    pod("csi", hostPath("/var/lib/kubelet/plugins")),
    pod("cni", hostPath("/etc/cni/net.d")),
  );
  await s.kubectl("label", "pod", "slow", ...POSTGRES);
  await s.waitUntilSaved("web", "slow", "critical", "csi", "cni");
  const plan = async (flags = "") => JSON.parse(await s.node.sh(`kubelet-shutdown-agent plan -o json ${flags}`));

  // With the agent stopped, any change to its files would be the command's.
  await s.node.sh(`systemctl stop ${AGENT_UNIT}`);
  s.afterwards(() => s.node.isUp && s.node.sh(`systemctl start ${AGENT_UNIT}`));
  const traces = async () => [
    await s.node.sh(
      `find ${STATE_DIR} /run/kubelet-shutdown-agent* /run/systemd/logind.conf.d -printf '%p %T@\\n' || true`,
    ),
    await s.node.locks(),
    await s.node.sh("systemctl show --property=MainPID kubelet"),
  ];
  const before = await traces();
  const onNode = await plan();
  expect(before[0]).toContain("pods.json");
  expect([await traces(), s.touches()]).toEqual([before, []]);
  const limitSeconds = await s.node.logindLimitSeconds();
  expect(onNode).toMatchObject({ source: "node", node: "node-a", notes: [], limitMs: limitSeconds * 1000, scale: 1 });
  expect(onNode.idlePods).toMatchObject([{ name: "no-image", action: "reject" }]);
  expect(placed(onNode).map(({ name, tier, graceMs, cut }) => [name.split("-")[0], tier, graceMs, cut])).toEqual([
    ["slow", "workloads", 4000, true],
    ["web", "workloads", 3000, false],
    ["critical", "workloads", 2000, true],
    ["csi", "storage", 10_000, false],
    ["cni", "network", 10_000, false],
  ]);
  expect(await s.node.trySh("kubelet-shutdown-agent plan --strict")).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/Hint: \S+critical [^]*smartShutdownTimeout":1\}[^]*Suggested budget: 300s/),
  });
  expect(onNode).toMatchObject({
    hints: [{ pods: [`${s.namespace}/critical`], rule: { namespace: s.namespace, tier: "storage" } }],
    advice: [{ pods: [`${s.namespace}/slow`], command: expect.stringContaining("clusters.postgresql.cnpg.io/pg") }],
  });

  for (const format of ["json", "yaml"]) {
    const listing = ["get", "pods", "-A", "--field-selector=spec.nodeName=node-a", "--show-managed-fields"];
    s.node.write("/root/pods.txt", await s.controlPlane.kubectl([...listing, "-o", format]));
    expect(await plan(`--pods - --limit ${limitSeconds}s </root/pods.txt`)).toEqual({ ...onNode, source: "file" });
  }
  s.node.remove("/root/pods.txt");

  await s.node.cutOffApi();
  s.afterwards(() => s.node.reconnectApi());
  expect(await plan()).toEqual({ ...onNode, notes: [expect.stringContaining("the agent last saved")] });
  await s.node.reconnectApi();

  await s.configure(CONFIG);
  const { ca, server } = s.controlPlane;
  s.node.write(KUBECONFIG, kubeconfigText(server, ca, embedded(await ca.issue("op", "/O=system:masters/CN=op"))));
  const ofCluster = await waitFor("the Lease to tell the budget", async () => {
    const view = await plan(`--cluster --within 30s --kubeconfig ${KUBECONFIG} --config /dev/null`);
    return view.nodes[0].budgetMs === onNode.budgetMs && view;
  });
  s.node.remove(KUBECONFIG);
  expect(ofCluster).toMatchObject({
    deadlineMs: 30_000,
    steps: [
      ["workloads", 3],
      ["storage", 1],
      ["network", 1],
    ].map(([step, pods]) => ({ step, pods, nodes: ["node-a"] })),
    nodes: [{ name: "node-a", isBudgetOwn: true, pods: 5 }],
  });

  await s.powerOff();
  const report = lastReport(s.node);
  const reported = (name) => report.pods.find((pod) => pod.name === name);
  for (const { name, tier, reason, wantedGraceMs, graceMs, bestGraceMs } of placed(onNode)) {
    expect(reported(name)).toMatchObject({ result: "terminated", tier, reason, wantedGraceMs });
    // A stage that starts late makes up half a second at most, and the rest comes out of its grace.
    expect(reported(name).graceMs).toBeGreaterThan(graceMs - 1000);
    expect(reported(name).graceMs).toBeLessThanOrEqual(bestGraceMs + 1);
  }
  expect(reported("no-image").result).toBe("rejected");
  expect(report.stages.map(({ periodMs }) => periodMs)).toEqual(onNode.stages.map(({ periodMs }) => periodMs));
  expect(report.durationMs).toBeLessThan(onNode.worstCaseMs);
});
