/** What a reload of logind or of systemd must not undo. The cases take too long for CI. */
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { findingOf } from "../e2e/operator.ts";
import { beginScenario, BOTH_FORMS, explainFailures } from "../e2e/scenario.ts";
import { lastReport } from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { container, hostPath, pod } from "../lab/workloads.ts";

explainFailures();

const RELOAD_LOGIND = "systemctl kill --signal=HUP systemd-logind";

test("systemd does not kill an agent that is stopping pods after a bypass, however often it reloads", async () => {
  const s = await beginScenario();
  const slow = { containers: [container("main", { onTerm: 20 })], terminationGracePeriodSeconds: 30 };
  await s.start(2, pod("slow", slow), pod("storage", hostPath("/var/lib/kubelet/plugins")));
  const reloadOften = async () => {
    await s.waitForEntry({ what: "SIGTERM" });
    while (s.all({ what: "EXIT" }).length === 0) {
      await s.node.sh("systemctl daemon-reload");
      await sleep(1000);
    }
  };
  await s.powerOff(reloadOften, { bypassLogind: true });
  expect(s.when("slow", "EXIT")).toBeLessThan(s.when("storage", "SIGTERM"));
  expect(s.shutdownJournal).not.toMatch(/timed out|not adjusted/);
  expect(lastReport(s.node)).toMatchObject({ trigger: "bypassed-logind", outcome: "clean" });
});

test.each(BOTH_FORMS)("%s gives way to a higher limit while it idles, and the limit never dips", async (_, form) => {
  const s = await beginScenario(undefined, form);
  // The one is in logind.conf, which counts only without Ubuntu's drop-in.
  const [file, span, seconds] = form.asPod
    ? ["/etc/systemd/logind.conf", "2 days", 172_800]
    : ["/etc/systemd/logind.conf.d/yy-admin.conf", "1h 30min", 5400];
  const mask = "/etc/systemd/logind.conf.d/unattended-upgrades-logind-maxdelay.conf";
  s.afterwards(() => s.node.sh(`: >${file}; rm ${mask}; ${RELOAD_LOGIND}`));
  expect(await s.node.logindLimitSeconds()).toBe(100);

  const logindsReloads = async () => (await s.node.journal("systemd-logind")).split("Config file reloaded").length;
  const earlier = await logindsReloads();
  s.node.write(file, `\ufeff[Login]\r\nInhibitDelayMaxSec=${span}\r\n`);
  await s.node.sh(`mkdir -p $(dirname ${mask}); ln -s /dev/null ${mask}; ${RELOAD_LOGIND}`);
  await waitFor("another limit", async () => (await s.node.logindLimitSeconds()) !== 100);
  expect(await s.node.logindLimitSeconds()).toBe(seconds);
  await s.waitForLog(/Removed the agent's limit/);
  // The admin's and the agent's, so there was no other limit in between.
  expect(await logindsReloads()).toBe(earlier + 2);
  expect(await findingOf(s, "logind-limit")).toMatchObject({ result: "pass", message: expect.stringContaining(file) });
  const copy = await s.node.trySh("cat /run/kubelet-shutdown-agent/logind-files");
  expect(copy.stdout.includes("==> /etc/systemd/logind.conf <==")).toBe(form.asPod);
});
