import { expect, test } from "vitest";
import { findingOf, ksa } from "../e2e/operator.ts";
import { beginScenario, explainFailures } from "../e2e/scenario.ts";
import { lastReport } from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { connectUps } from "../lab/ups.ts";
import { pod } from "../lab/workloads.ts";

explainFailures();

const DECLARATION = "/run/kubelet-shutdown-agent/poweroff.yaml";
/** With the halt. Once logind is overruled, the bus may be gone before it tells of the lock's end. */
const heldMs = (s) => s.host("OFF") - s.host("SHUTDOWN");

test("a host that systemd will not power off exits 1 and keeps no declaration; a dead agent's lock ends with --within", async () => {
  const s = await beginScenario();
  await s.node.sh("systemctl mask --runtime poweroff.target");
  const refused = await ksa(s.node, "poweroff --cluster").finally(() => s.allowPowerOff());
  expect(refused).toMatchObject({ status: 1, stdout: expect.stringContaining("STAYS UP") });
  expect((await s.node.trySh(`test -e ${DECLARATION}`)).status).toBe(1);

  await s.killAgentForGood();
  await s.takeDown([s.node], async () => expect((await ksa(s.node, "poweroff --within 3s")).status).toBe(0));
  expect([heldMs(s) > 2000, heldMs(s) < 15_000]).toEqual([true, true]);
});

test("a cancel ends the deadline too, so that it cuts no later shutdown short", async () => {
  const s = await beginScenario();
  const deadlines = () => s.node.sh("systemctl list-units --no-legend 'kubelet-shutdown-agent-deadline-*'");
  await s.node.sh("systemd-run --unit=other systemd-inhibit --what=shutdown --mode=delay sleep 600");
  await waitFor("the other lock", async () => (await s.node.locks()).length === 2);
  await s.node.sh("kubelet-shutdown-agent poweroff --within 90s");
  expect(await deadlines()).toContain("running");
  await s.node.sh("systemctl mask --runtime poweroff.target; systemctl stop other");
  s.afterwards(() => s.allowPowerOff());
  await expect.poll(deadlines, { timeout: 15_000 }).toBe("");
  await s.waitUntilInService();
});

test("with /run full and another program's lock, --within still holds", async () => {
  const s = await beginScenario();
  await s.node.sh("systemd-run systemd-inhibit --what=shutdown --mode=delay sleep 600");
  await waitFor("the other lock", async () => (await s.node.locks()).length === 2);
  await s.node.sh("mount -o remount,size=$(( $(df --output=used /run | tail -1) + 1024 ))k /run");
  expect((await s.node.trySh("cat /dev/zero >/run/filler")).stderr).toContain("No space left");
  await s.takeDown([s.node], async () => {
    expect((await ksa(s.node, "poweroff --within 5s")).stderr).toMatch(/cannot be told the flags.*ENOSPC/);
  });
  expect(heldMs(s)).toBeLessThan(15_000);
});

test("with logind hung the host goes down, and the unit still stops the pods", async () => {
  const s = await beginScenario();
  await s.start(1, pod("web"));
  await s.node.sh("systemctl kill --signal=STOP systemd-logind");
  await s.takeDown([s.node], async () => {
    expect((await ksa(s.node, "poweroff --reason deaf")).stderr).toContain("so systemd is asked directly");
  });
  expect([s.endOf("web"), lastReport(s.node).declared.reason]).toEqual(["Terminated", "deaf"]);
});

test("in the DaemonSet's pod, doctor judges the documented line and poweroff takes the host down", async () => {
  const s = await beginScenario(undefined, { asPod: true });
  const ups = await connectUps(
    [s.node],
    `echo '{cluster: true, within: 120s}' > ${DECLARATION}; systemctl poweroff -i`,
  );
  expect([await findingOf(s, "nut"), await findingOf(s, "battery")]).toMatchObject([
    { result: "pass", message: expect.stringContaining("whole cluster within 120s") },
    { result: "pass", message: expect.stringContaining("holds 300s") },
  ]);
  await ups.disconnect();

  await s.start(1, pod("web"));
  const inPod = (...flags) => s.release.exec(s.node, "kubelet-shutdown-agent", "poweroff", "--within=20s", ...flags);
  expect(await inPod("--dry-run")).toMatchObject({ status: 0, stdout: expect.stringContaining("The pods have 20s") });
  await s.takeDown([s.node], async () => void (await inPod("--cluster")));
  expect([s.endOf("web"), lastReport(s.node).declared]).toEqual(["in place", { cluster: true, withinMs: 20_000 }]);
});
