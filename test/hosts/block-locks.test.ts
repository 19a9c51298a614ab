/** On Debian 13, whose systemd lets another program's lock block root's shutdown. */
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { grantReaderRole } from "../e2e/admission.ts";
import { findingOf } from "../e2e/operator.ts";
import { beginScenario, explainFailures } from "../e2e/scenario.ts";
import { lastReport } from "../lab/agent.ts";
import { installOn } from "../lab/operator-tools.ts";
import { SHUTDOWN_COMMANDS } from "../lab/power-cut-story.ts";
import { waitFor } from "../lab/shell.ts";
import { connectUps } from "../lab/ups.ts";
import { container, hostPath, pod } from "../lab/workloads.ts";

explainFailures();

const runbook = readFileSync(new URL("../../docs/power-cut.md", import.meta.url), "utf8");
const [polkitRule, polkitFile] = /(?<=```js\n)\/\/ (\S+)[^`]+/.exec(runbook);

async function takeLock({ node }, mode) {
  await node.sh(`systemd-run systemd-inhibit --what=shutdown --mode=${mode} --who=backup sleep infinity`);
  await waitFor("the lock", async () => (await node.locks()).some((lock) => lock.mode === mode));
}

async function expectRefused(s, ...commands) {
  for (const command of commands) {
    const { status, stderr } = await s.node.trySh(command);
    expect([command, status, stderr]).toEqual([command, 1, expect.stringMatching(/denied|authentication/i)]);
  }
}

/** The pods must stop in order, and as the whole cluster's do within 60 s. */
async function expectPowerCut(s, trigger, begin) {
  const slow = { containers: [container("main", { onTerm: 1 })] };
  await s.start(2, pod("web", slow), pod("storage", hostPath("/var/lib/kubelet/plugins")));
  await s.takeDown([s.node], begin);
  expect(s.when("web", "EXIT")).toBeLessThan(s.when("storage", "SIGTERM"));
  expect([s.endOf("web"), s.endOf("storage")]).toEqual(["in place", "in place"]);
  expect(lastReport(s.node)).toMatchObject({ trigger, declared: { cluster: true, withinMs: 60_000 } });
}

async function expectUpsToPowerOff(s, command, trigger) {
  const ups = await connectUps([s.node], command);
  s.afterwards(() => ups.disconnect());
  expect((await findingOf(s, "nut")).result).toBe("pass");
  await expectPowerCut(s, trigger, async () => ups.runLow());
}

test("a block lock stops root's commands, and doctor warns of it and of NUT's default; a weak one is no matter", async () => {
  const s = await beginScenario();
  const ups = await connectUps([s.node], "/sbin/shutdown -h +0");
  s.afterwards(() => ups.disconnect());
  const results = async () => [(await findingOf(s, "block-locks")).result, (await findingOf(s, "nut")).result];
  await takeLock(s, "block-weak");
  await s.node.sh("shutdown -h +60; shutdown -c");
  expect(await results()).toEqual(["pass", "warn"]);

  await takeLock(s, "block");
  await expectRefused(s, "shutdown -h +0", "shutdown -h now", "poweroff", "init 0", "systemctl poweroff -i");
  expect(await results()).toEqual(["warn", "fail"]);
});

test("the runbook's line for the unit powers off in spite of it", async () => {
  const s = await beginScenario();
  await grantReaderRole(s);
  await takeLock(s, "block");
  await expectUpsToPowerOff(s, SHUTDOWN_COMMANDS.unit, "bypassed-logind");
  expect(await s.node.journal("nut-monitor")).toContain('shutdowns are blocked by "backup"');
});

test("so does the runbook's line for the DaemonSet", async () => {
  const s = await beginScenario(undefined, { asPod: true });
  await takeLock(s, "block");
  await expectUpsToPowerOff(s, SHUTDOWN_COMMANDS.daemonSet, "bypassed-logind");
});

const poweroffInPod = (s) => async () =>
  void (await s.release.exec(s.node, "kubelet-shutdown-agent", "poweroff", "--cluster", "--within=60s"));

test("so does poweroff in the pod, where polkit refuses root too", async () => {
  const s = await beginScenario(undefined, { asPod: true });
  await installOn(s.node, s.node.lab.polkit);
  await takeLock(s, "block");
  await expectRefused(s, "systemctl poweroff -i");
  expect((await findingOf(s, "block-locks")).result).toBe("warn");
  await expectPowerCut(s, "bypassed-logind", poweroffInPod(s));
});

test("with the runbook's rule for polkit, it goes through logind", async () => {
  const s = await beginScenario(undefined, { asPod: true });
  s.node.write(polkitFile, polkitRule);
  await s.node.sh("systemctl restart polkit");
  await takeLock(s, "block");
  await expectPowerCut(s, "logind", poweroffInPod(s));
});
