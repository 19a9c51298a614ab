import { expect, test } from "vitest";
import { agentLocks, CONFIG_FILE, lastReport, statusLine } from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { container, pod } from "../lab/workloads.ts";
import { beginScenario, explainFailures } from "./scenario.ts";

explainFailures();

const UBUNTU_FILE = "/usr/lib/systemd/logind.conf.d/unattended-upgrades-logind-maxdelay.conf";
const OWN_FILE = "/run/systemd/logind.conf.d/zz-kubelet-shutdown-agent.conf";

/** Puts logind back to what it reads from the node's files alone, plus `file` if given. */
async function resetLogind(s, expectedSeconds, file?, value = expectedSeconds) {
  await s.node.sh(`systemctl stop kubelet-shutdown-agent; rm -f ${OWN_FILE}`);
  if (file) {
    s.node.write(file, `[Login]\nInhibitDelayMaxSec=${value}\n`);
    s.afterwards(async () => {
      s.node.remove(file);
      if (s.node.isUp) await s.node.sh("systemctl kill --signal=HUP systemd-logind");
    });
  }
  await s.node.sh("systemctl kill --signal=HUP systemd-logind");
  await waitFor("logind to reload", async () => (await s.node.logindLimitSeconds()) === expectedSeconds);
}

test("Ubuntu's 30 s limit is raised to a 120 s budget, through a file under /run", async () => {
  const s = await beginScenario();
  await resetLogind(s, 30);
  expect(s.node.read(UBUNTU_FILE)).toContain("InhibitDelayMaxSec=30");

  await s.configure({ shutdownGracePeriod: "80s" });
  expect(await s.node.logindLimitSeconds()).toBe(120);
  expect(await statusLine(s.node)).toBe("Armed: a shutdown waits up to 120s for the pods");
  expect(await s.node.sh(`cat ${OWN_FILE}`)).toContain("InhibitDelayMaxSec=120");

  await s.configure({ shutdownGracePeriod: "120s" });
  expect(await s.node.logindLimitSeconds()).toBe(160);
  await s.configure({ shutdownGracePeriod: "10s" });
  expect(await s.node.logindLimitSeconds()).toBe(160);
});

test("a higher limit that an admin adds later, under an earlier name, is not hidden", async () => {
  const s = await beginScenario();
  await resetLogind(s, 30);
  await s.configure();
  const file = "/etc/systemd/logind.conf.d/yy-later.conf";
  s.node.write(file, "[Login]\nInhibitDelayMaxSec=5min 30s\n");
  s.afterwards(() => s.node.sh(`rm ${file}; systemctl kill --signal=HUP systemd-logind`));
  await s.configure({ shutdownGracePeriod: "80s" });
  expect([await s.node.logindLimitSeconds(), await s.node.sh("ls /run/systemd/logind.conf.d")]).toEqual([330, ""]);
});

test("an infinite limit, under which an older logind fails its shutdowns, is replaced, or else gets no lock", async () => {
  const s = await beginScenario();
  const works = parseInt(await s.node.sh("systemctl show --property=Version --value")) >= 257;
  await resetLogind(s, 2 ** 64 / 1e6, "/etc/systemd/logind.conf.d/yy-admin.conf", "infinity");
  if (!works) {
    await s.node.sh("systemd-run --unit=backup systemd-inhibit --what=shutdown --mode=delay --who=backup sleep 60");
    await waitFor("its lock", async () => (await s.node.locks()).some(({ who }) => who === "backup"));
    const poweroff =
      "busctl call org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager PowerOff b 0";
    expect((await s.node.trySh(poweroff)).stderr).toMatch(/too large/);
    await s.node.sh("systemctl stop backup; systemctl restart systemd-logind");

    s.node.write(CONFIG_FILE, { manageLogindLimit: false });
    await s.node.sh("systemctl start kubelet-shutdown-agent");
    await waitFor("the cause", async () => /^Not armed.*infinity/.test(await statusLine(s.node)));
    await waitFor("no lock", async () => (await agentLocks(s.node)).length === 0);
  }
  await s.configure();
  expect(await s.node.logindLimitSeconds()).toBe(works ? 2 ** 64 / 1e6 : 86_400);
  expect(await statusLine(s.node)).toBe("Armed: a shutdown waits up to 100s for the pods");
});

test("manageLogindLimit: false leaves the limit alone", async () => {
  const s = await beginScenario();
  await resetLogind(s, 30);
  await s.configure({ manageLogindLimit: false });
  expect(await s.node.logindLimitSeconds()).toBe(30);
  expect(await agentLocks(s.node)).toHaveLength(1);
});

test("with the limit pinned lower the agent still locks, says so, and scales its plan to fit", async () => {
  const s = await beginScenario();
  await resetLogind(s, 12, "/etc/systemd/logind.conf.d/zzz-pinned.conf");
  await s.configure({ shutdownGracePeriod: "120s", shutdownGracePeriodCriticalPods: "40s" });
  expect(await agentLocks(s.node)).toHaveLength(1);
  expect(await statusLine(s.node)).toBe(
    "Armed, but logind allows only 12s of the 160s budget: pods get less time; run kubelet-shutdown-agent doctor",
  );
  expect(await s.journal()).toContain("Set InhibitDelayMaxSec=160");

  const stubborn = { containers: [container("main", { onTerm: "ignore" })], terminationGracePeriodSeconds: 600 };
  await s.start(
    2,
    pod("ordinary", stubborn),
    pod("critical", { ...stubborn, priorityClassName: "system-node-critical" }),
  );
  await s.powerOff();

  const graceMs = (app) => s.when(app, "GONE") - s.when(app, "SIGTERM");
  expect(graceMs("ordinary")).toBeGreaterThan(5500);
  expect(graceMs("critical")).toBeGreaterThan(2200);
  expect(s.when("ordinary", "GONE")).toBeLessThan(s.when("critical", "SIGTERM"));
  expect(s.final("critical").status.reason).toBe("Terminated");
  expect(s.final("critical").atMs).toBeLessThan(s.host("UNLOCKED"));
  expect(s.host("UNLOCKED") - s.host("SHUTDOWN")).toBeLessThan(12_000);
  expect(lastReport(s.node)).toMatchObject({ budgetMs: 160_000, windowMs: 12_000, problems: [] });
});
