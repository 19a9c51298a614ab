import { expect, test } from "vitest";
import { findingOf } from "../e2e/operator.ts";
import { beginScenario, explainFailures } from "../e2e/scenario.ts";
import { lastReport } from "../lab/agent.ts";
import { KURED_REBOOTS, kuredOn, orderKured } from "../lab/kured.ts";
import { enclosingLab } from "../lab/namespaces.ts";
import { installOn } from "../lab/operator-tools.ts";
import { container, daemonSet, deployment } from "../lab/workloads.ts";

explainFailures();

const slowDaemon = () => daemonSet("daemon", { containers: [container("main", { onTerm: 2 })] });

test("after kured's drain and command the agent stops the rest, and kured's pod comes back to its own cordon", async () => {
  const s = await beginScenario();
  await s.start(3, await kuredOn(s.node, "--period=1h"), slowDaemon(), deployment("web"));
  expect(await findingOf(s, "kured")).toMatchObject({ result: "pass" });
  s.afterwards(() => s.kubectl("uncordon", s.node.name));
  await s.kubectl("drain", s.node.name, "--force", "--delete-emptydir-data", "--ignore-daemonsets");

  await s.takeDown([s.node], () => orderKured(s.node, KURED_REBOOTS.command));
  expect(s.when("daemon", "EXIT")).toBeLessThan(s.host("UNLOCKED"));
  expect(lastReport(s.node)).toMatchObject({ trigger: "logind", outcome: "clean" });
  await s.boot();
  // One that started before the boot would take the reboot for done, and free the lock.
  expect((await s.startOf("kured", s.powerOffMs)).atMs).toBeGreaterThan(s.host("BOOT"));
  expect((await s.node.object()).spec.unschedulable).toBe(true);
});

test("kured's signal bypasses logind, and the unit stops the pods all the same, as doctor says", async () => {
  const s = await beginScenario();
  await s.start(2, await kuredOn(s.node, "--reboot-method=signal"), slowDaemon());
  expect((await findingOf(s, "kured")).message).toMatch(/bypasses logind\. The agent still stops the pods/);
  await s.takeDown([s.node], () => orderKured(s.node, KURED_REBOOTS.signal));
  expect([s.all({ what: "SHUTDOWN" }), s.when("daemon", "EXIT") < s.host("OFF")]).toEqual([[], true]);
  expect(lastReport(s.node)).toMatchObject({ trigger: "bypassed-logind", outcome: "clean" });
});

test("the real unattended-upgrades reboots through logind while doctor warns, and not after doctor's fix", async () => {
  const s = await beginScenario();
  await installOn(s.node, enclosingLab().operatorTools.unattendedUpgrades);
  await s.start(1, slowDaemon());
  const upgrade = () => s.node.trySh("touch /run/reboot-required; unattended-upgrade");
  s.node.write("/etc/systemd/system/apt-daily-upgrade.timer.d/never.conf", "[Timer]\nOnCalendar=\nOnActiveSec=1d\n");
  await s.node.sh("systemctl unmask apt-daily-upgrade.timer; systemctl start apt-daily-upgrade.timer");
  expect(await findingOf(s, "unattended-upgrades")).toMatchObject({ result: "pass" });

  s.node.write("/etc/apt/apt.conf.d/52reboot", 'Unattended-Upgrade { Automatic-Reboot "yes"; };\n');
  // For apt this outranks the folder. For unattended-upgrades it does not.
  s.node.write("/etc/apt/apt.conf", 'Unattended-Upgrade::Automatic-Reboot "false";\n');
  const { result, fix } = await findingOf(s, "unattended-upgrades");
  expect(result).toBe("warn");
  await s.node.sh(/^ {2}(.*)/m.exec(fix)[1]);
  expect([(await findingOf(s, "unattended-upgrades")).result, (await upgrade()).status]).toEqual(["pass", 0]);
  expect(s.all({ what: "SHUTDOWN" })).toEqual([]);

  s.node.remove("/etc/apt/apt.conf.d/zz-automatic-reboot");
  await s.takeDown([s.node], upgrade);
  expect(s.when("daemon", "EXIT")).toBeLessThan(s.host("OFF"));
  expect(lastReport(s.node)).toMatchObject({ trigger: "logind", outcome: "clean" });
});
