import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFailed, test } from "vitest";
import { grantReaderRole } from "../e2e/admission.ts";
import { expectInService } from "../e2e/operator.ts";
import { beginScenario, explainFailures, shortPeriods, withNodes } from "../e2e/scenario.ts";
import { AGENT_UNIT, lastReport } from "../lab/agent.ts";
import { setUpAnsible } from "../lab/ansible.ts";
import { container, deployment, pod } from "../lab/workloads.ts";

explainFailures();
withNodes(2);

const playbookOf = (page) => /```yaml\n(# playbook\.yaml\n[^]*?)```/.exec(readFileSync(page, "utf8"))[1];
const ROLLING = playbookOf("docs/rolling-reboots.md");
const IMPATIENT = "--extra-vars=service_seconds=10";

let ansible;

async function play(s, text, ...flags) {
  const result = await (await (ansible ??= setUpAnsible(s.nodes, s.controlPlane)))(text, ...flags);
  onTestFailed(() => console.log(result.output));
  return result;
}

/** A lab node that reboots only ends, so this does a firmware's part. */
async function roll(s, ...flags) {
  let isOver = false;
  const firmware = s.nodes.map(async (node) => {
    while (!isOver) await (node.isUp ? sleep(200) : node.boot());
  });
  return play(s, ROLLING, ...flags).finally(() => ((isOver = true), Promise.all(firmware)));
}

const downsAndBoots = (s) =>
  s.all({ kind: "host", where: ({ what }) => /^(SHUTDOWN|OFF|BOOT)$/.test(what) }).map((e) => `${e.node} ${e.what}`);
const rebootOf = (name) => ["SHUTDOWN", "OFF", "BOOT"].map((what) => `${name} ${what}`);

test("the playbook reboots each node through logind, the second only once the first and the workloads are back", async () => {
  const s = await beginScenario();
  const slowToBeReady = container("main", {
    onTerm: 2,
    readinessProbe: { exec: { command: ["true"] }, initialDelaySeconds: 25, periodSeconds: 1 },
  });
  await s.start(
    1,
    deployment("db", { containers: [slowToBeReady], nodeSelector: { "kubernetes.io/hostname": "node-a" } }),
  );

  expect(await roll(s)).toMatchObject({ status: 0, failedTask: undefined });
  expect(downsAndBoots(s)).toEqual([...rebootOf("node-a"), ...rebootOf("node-b")]);
  expect(s.when("db", "EXIT")).toBeLessThan(s.host("UNLOCKED"));
  const isReadyAgain = ({ uid, object }) => uid !== s.uid("db") && object.status.containerStatuses?.[0].ready;
  const readyMs = s.at({ kind: "pod", namespace: s.namespace, where: isReadyAgain });
  expect(readyMs).toBeLessThan(s.host("SHUTDOWN", s.otherNode));
  for (const node of s.nodes) {
    expect(lastReport(node)).toMatchObject({ trigger: "logind", outcome: "clean" });
    expect(await node.sh("journalctl --boot=-1 --output=cat _PID=1")).toContain("Reached target reboot.target");
    await expectInService(node);
  }
});

test("it reboots nothing with --check, a wrong name, an unready workload, or an agent that is dead or stopped", async () => {
  const s = await beginScenario();
  expect(await roll(s, "--check", "--limit=node-a")).toMatchObject({ status: 0 });
  expect(await roll(s, "--extra-vars=node_name=node-b")).toMatchObject({
    status: 2,
    failedTask: "This host is that node",
  });

  await s.create(deployment("homeless", { nodeSelector: { "kubernetes.io/hostname": "none" } }));
  expect(await roll(s, IMPATIENT)).toMatchObject({
    status: 2,
    failedTask: "Every workload has its replicas ready",
    output: expect.stringContaining(`${s.namespace}/homeless`),
  });
  await s.kubectl("scale", "deployment", "homeless", "--replicas=0");

  // The cluster still has a killed agent for armed.
  await s.killAgentForGood();
  expect(await roll(s)).toMatchObject({ status: 2, failedTask: "A shutdown would wait for the agent" });
  await s.node.sh(`systemctl start ${AGENT_UNIT}`);

  s.afterwards(() => s.configure(undefined, [s.otherNode]));
  await s.otherNode.sh(`systemctl stop ${AGENT_UNIT}`);
  expect(await roll(s)).toMatchObject({ status: 2, failedTask: "Every node is up, armed and in service" });
  expect(downsAndBoots(s)).toEqual([]);
});

test("it stops after a node whose shutdown killed a pod", async () => {
  const s = await beginScenario(shortPeriods(3));
  await s.start(1, pod("stubborn", { containers: [container("main", { onTerm: "ignore" })] }));
  expect(await roll(s)).toMatchObject({
    status: 2,
    failedTask: "Its shutdown was clean",
    output: expect.stringContaining("Run: kubelet-shutdown-agent report --node-name node-a"),
  });
  expect([downsAndBoots(s), lastReport(s.node).outcome]).toEqual([rebootOf("node-a"), "degraded"]);
});

test("it stops after a node that boots, but does not come back into service", async () => {
  const s = await beginScenario();
  s.afterwards(() => s.node.sh(`systemctl enable --now ${AGENT_UNIT}`));
  await s.node.sh(`systemctl disable ${AGENT_UNIT}`);
  expect(await roll(s, IMPATIENT)).toMatchObject({ status: 2, failedTask: "The node is back in service" });
  expect(downsAndBoots(s)).toEqual(rebootOf("node-a"));
});

test("the playbook for planned work powers every node off, as one shutdown of the cluster", async () => {
  const s = await beginScenario();
  await grantReaderRole(s);
  await s.start(1, deployment("web"));
  await s.takeDown(s.nodes, async () => {
    expect(await play(s, playbookOf("docs/power-cut.md"))).toMatchObject({ status: 0 });
  });
  expect(s.endOf("web")).toBe("in place");
  for (const node of s.nodes)
    expect(lastReport(node)).toMatchObject({
      outcome: "clean",
      declared: { cluster: true, reason: "work on the mains" },
    });
  await Promise.all(s.nodes.map((node) => s.boot(node)));
});

test("the rolling reboot needs no program on a host that has the DaemonSet", async () => {
  const s = await beginScenario(undefined, { asPod: true });
  await s.start(1, deployment("web"));
  expect(await roll(s, "--limit=node-a")).toMatchObject({ status: 0 });
  expect([downsAndBoots(s), s.endOf("web")]).toEqual([rebootOf("node-a"), "Terminated"]);
});
