import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { SUMMARY_ANNOTATION } from "../../src/fleet/last-shutdown.ts";
import { AGENT_UNIT, lastReport, STATE_DIR, statusLine } from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { container, pod } from "../lab/workloads.ts";
import { beginScenario } from "./scenario.ts";

/** From a workstation, which is `useBuiltCli`'s: a shutdown is seen coming, the node is waited for, and the killed pod is named. */
export async function seeTheMorningAfter({ cli, file }, { asPod, losesApi }) {
  const s = await beginScenario(undefined, { asPod });
  file(".kube/config", readFileSync(s.controlPlane.adminKubeconfig, "utf8"));
  const nodes = async (...flags) => {
    const { status, stdout, stderr } = await cli(["nodes", "-o", "json", ...flags]);
    return { status, stderr, ...JSON.parse(stdout).nodes[0] };
  };
  const report = (...flags) => cli(["report", "--node-name", "node-a", ...flags]);
  const annotations = async () => (await s.node.object()).metadata.annotations;
  const isScheduled = async () => (await annotations())["kubelet-shutdown-agent/status"].includes("scheduledShutdown");

  await s.node.sh("shutdown -r +10");
  await s.start(
    1,
    pod("deaf", { containers: [container("main", { onTerm: "ignore" })], terminationGracePeriodSeconds: 2 }),
  );
  await waitFor("the schedule to be published", isScheduled);
  const before = await nodes("--wait", "30s");
  expect(before).toMatchObject({ status: 0, scheduledShutdown: { type: "reboot" } });
  const dueMs = Number(/^USEC=(\d+)/m.exec(await s.node.sh("cat /run/systemd/shutdown/scheduled"))[1]) / 1000;
  expect(Date.parse(before.scheduledShutdown.at)).toBe(Math.floor(dueMs));
  expect(await statusLine(s.node)).toMatch(/^Armed: .* A reboot is scheduled for .* UTC; shutdown -c cancels it$/);
  await s.node.sh("shutdown -c");
  await waitFor("the schedule to go", async () => !(await isScheduled()));
  expect([await statusLine(s.node), s.touches()]).toEqual([expect.stringMatching(/for the pods$/), []]);

  if (losesApi) await s.node.cutOffApi();
  await s.powerOff().finally(() => s.node.reconnectApi());
  const { startedAt } = lastReport(s.node);
  const killed = new RegExp(`^Shutdown of node-a: degraded \\(1 pod killed[^]*killed pod ${s.namespace}/deaf: `);
  if (losesApi) {
    expect((await annotations())[SUMMARY_ANNOTATION] ?? "").not.toContain(startedAt);
    await s.controlPlane.cutPower();
  } else {
    expect((await report()).stdout).toMatch(killed);
    expect(await nodes("--strict")).toMatchObject({ status: 1, inService: false, lastShutdown: { at: startedAt } });
  }

  const waiting = nodes("--wait", "3m");
  await s.node.boot();
  if (losesApi) await s.controlPlane.powerOn();
  const after = await waiting;
  expect(after.stderr).toMatch(losesApi ? /^Waiting up to .* for the API/ : /^Waiting up to .* for node-a: /);
  expect(after).toMatchObject({
    status: 0,
    statusBootId: await s.node.sh("cat /proc/sys/kernel/random/boot_id"),
    lastShutdown: { outcome: "degraded", at: startedAt, bootId: before.bootId },
  });
  expect([(await s.node.object()).spec.unschedulable, s.node.list(STATE_DIR)]).toEqual([
    undefined,
    expect.not.arrayContaining(["shutdown.json"]),
  ]);
  expect((await report()).stdout).toMatch(killed);
  expect((await cli(["nodes"])).stdout).toMatch(
    /^node-a .* degraded \(1 pod killed[^]*: 1 up, 1 armed, 1 in service\. No problems\.\n$/m,
  );

  if (asPod) return;
  const onNode = (name) => s.node.trySh(`kubelet-shutdown-agent report --node-name ${name} -o json`);
  expect(JSON.parse((await onNode("node-a")).stdout)).toEqual(lastReport(s.node));
  expect(await onNode("node-b")).toMatchObject({ status: 2, stderr: expect.stringContaining("are of node-a") });
  await s.node.sh(`systemctl stop ${AGENT_UNIT}; kubelet-shutdown-agent cleanup`);
  expect(Object.keys(await annotations()).filter((key) => key.startsWith("kubelet-shutdown-agent"))).toEqual([]);
}
