import { expect, test } from "vitest";
import { AGENT_UNIT, agentLocks, lastReport, STATE_DIR } from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { conditionOf } from "../lab/timeline.ts";
import { container, daemonSet, hostPath, job, pod, statefulSet } from "../lab/workloads.ts";
import { beginBehindProxy, PROXY_KUBECONFIG } from "./proxied.ts";
import { beginScenario, explainFailures, isTerminal, shortPeriods } from "./scenario.ts";

explainFailures();

const RECOVER = "kubelet-shutdown-agent-recover";

test("when the host stays up after all, the kubelet runs again, the marks go, and the next shutdown works", async () => {
  const s = await beginScenario();
  await s.start(1, pod("slow", { containers: [container("main", { onTerm: 3 })] }));
  await s.announceInVain();
  await s.waitForEntry({ what: "CANCEL" });

  await s.waitUntilInService();
  const node = await s.node.object();
  expect([node.spec.unschedulable, conditionOf(node, "GracefulNodeShutdownInProgress")]).toEqual([
    undefined,
    undefined,
  ]);
  expect(await agentLocks(s.node)).toHaveLength(1);
  expect((await s.node.trySh("systemctl is-active kubelet kubelet-shutdown-agent-recover.timer")).stdout).toBe(
    "active\ninactive\n",
  );

  await s.allowPowerOff();
  s.sinceMs = performance.now();
  await s.start(1, pod("second"));
  await s.powerOff();
  expect(s.final("second").status.reason).toBe("Terminated");
});

test("an agent that starts when the shutdown has already been announced does the job", async () => {
  const s = await beginScenario();
  await s.start(1, pod("web"));
  await s.waitUntilSaved("web");
  await s.signalAgent("STOP");
  await s.powerOff(() => s.signalAgent("KILL"));
  expect(s.final("web").status.reason).toBe("Terminated");
  expect(lastReport(s.node)).toMatchObject({ trigger: "already-preparing", outcome: "clean" });
});

test("statuses that the API missed are delivered at boot, before the kubelet starts", async () => {
  const s = await beginScenario();
  await s.start(1, job("batch"));
  await s.node.cutOffApi();
  s.afterwards(() => s.node.reconnectApi());
  await s.powerOff();
  expect(s.when("batch", "EXIT")).toBeLessThan(s.host("UNLOCKED"));
  expect(lastReport(s.node).pods).toMatchObject([{ result: "terminated", api: "unconfirmed" }]);
  expect((await s.pods("batch"))[0].status.phase).toBe("Running");

  await s.node.reconnectApi();
  await s.boot();
  expect(s.final("batch").status).toMatchObject({ phase: "Failed", reason: "Terminated" });
  expect(await s.journal()).toContain("delivered=1 dropped=0");
  await s.waitForEntry({ what: "START", where: ({ uid }) => uid !== s.uid("batch") });
});

test("if the API is still away at boot, the kubelet starts without it, and no status is delivered later", async () => {
  const s = await beginScenario();
  await s.start(1, statefulSet("db"));
  await s.node.cutOffApi();
  s.afterwards(() => s.node.reconnectApi());
  await s.powerOff();
  await s.node.boot();
  expect(await s.journal()).toContain("delivered=0 dropped=1");
  const startOf = async (unit) =>
    Number(await s.node.sh(`systemctl show --property=InactiveExitTimestampMonotonic --value ${unit}`));
  expect(((await startOf("kubelet")) - (await startOf(AGENT_UNIT))) / 1000).toBeLessThan(12_000);

  await s.node.reconnectApi();
  await s.waitForEntry({ what: "START", uid: s.uid("db"), sinceMs: s.host("BOOT") }, 120_000);
  await s.waitUntilInService();
  await s.configure();
  expect(s.all({ kind: "pod", uid: s.uid("db"), where: isTerminal })).toEqual([]);
  expect(s.all({ what: "GONE", sinceMs: s.host("BOOT") })).toEqual([]);
});

/** Returns when a workload is stopping, and a storage pod waits for its turn. */
async function midShutdown(config?) {
  const s = await beginScenario(config);
  await s.start(
    2,
    pod("slow", { containers: [container("main", { onTerm: 5 })] }),
    pod("later", hostPath("/var/lib/kubelet/plugins")),
  );
  await s.announceInVain();
  await s.waitForEntry({ what: "SIGTERM" });
  return s;
}

async function expectBackInService(s) {
  await s.node.waitUntilReady();
  const node = await s.node.object();
  expect([node.spec.unschedulable, conditionOf(node, "GracefulNodeShutdownInProgress")]).toEqual([
    undefined,
    undefined,
  ]);
  expect([await s.node.isActive("kubelet"), await s.node.isActive(`${RECOVER}.timer`)]).toEqual([true, false]);
  expect(s.touches().filter(({ uid }) => uid === s.uid("later"))).toEqual([]);
}

test.each([
  ["logind cancels", "systemctl stop kubelet-shutdown-agent-lock"],
  ["logind restarts, and so forgets the shutdown", "systemctl restart systemd-logind"],
])("when %s, a stopping pod finishes, no further tier starts, and the node returns", async (_, command) => {
  const s = await midShutdown();
  await s.node.sh(command);
  await s.waitUntilInService();
  await expectBackInService(s);
  expect(s.final("slow").atMs).toBeGreaterThan(s.when("slow", "EXIT"));
  expect([lastReport(s.node).outcome, await agentLocks(s.node)]).toEqual(["cancelled", [expect.anything()]]);
});

test("a kubelet that was stopped already, and is started in mid-shutdown, is stopped with a timer and returns after a cancel", async () => {
  const s = await beginScenario();
  const slow = { containers: [container("main", { onTerm: 5 })] };
  await s.start(2, pod("slow", slow), daemonSet("cni", { ...slow, ...hostPath("/etc/cni/net.d") }));
  await s.node.sh("systemctl stop kubelet");
  s.afterwards(() => s.node.sh("systemctl start kubelet"));
  await s.announceInVain();
  await s.waitForEntry({ what: "SIGTERM", uid: s.uid("slow") });
  await s.node.sh("systemctl start kubelet");

  await s.waitForEntry({ what: "SIGTERM", uid: s.uid("cni") });
  expect([await s.node.isActive("kubelet"), await s.node.isActive(`${RECOVER}.timer`)]).toEqual([false, true]);
  await s.waitForEntry({ what: "CANCEL" });
  await s.waitUntilInService();
  expect([await s.node.isActive("kubelet"), await s.node.isActive(`${RECOVER}.timer`)]).toEqual([true, false]);
});

test("restore does the same through a running agent; if the host goes down after all, the rest still stop in order", async () => {
  const s = await midShutdown();
  expect(JSON.parse(await s.node.sh("kubelet-shutdown-agent restore -o json"))).toEqual({
    restored: true,
    shutdownPending: true,
  });
  await expectBackInService(s);
  expect(s.final("slow").status.reason).toBe("Terminated");

  await s.allowPowerOff();
  await s.node.trySh("systemctl stop kubelet-shutdown-agent-lock");
  await s.node.waitUntilOff();
  expect(s.final("later").status.reason).toBe("Terminated");
});

test("restore works with no agent running, and takes away its lock and its marks", async () => {
  const s = await midShutdown();
  await s.killAgentForGood();
  await s.node.sh("systemctl restart systemd-logind");
  expect([await s.node.isActive("kubelet"), (await s.node.object()).spec.unschedulable]).toEqual([false, true]);

  expect(await s.node.sh("kubelet-shutdown-agent restore")).toMatch(/^The node is back in service.*gone\.$/);
  await expectBackInService(s);
  expect(conditionOf((await s.pods("slow"))[0], "DisruptionTarget")).toBeUndefined();
  await expect.poll(() => agentLocks(s.node), { timeout: 10_000 }).toEqual([]);
  expect(s.node.list(STATE_DIR)).not.toContain("shutdown.json");
});

test("restore leaves a node that is in service, and an admin's cordon, as they are; it needs root", async () => {
  const s = await beginScenario();
  await s.start(1, pod("web"));
  await s.kubectl("cordon", "node-a");
  s.afterwards(() => s.kubectl("uncordon", "node-a"));
  await s.node.sh("kubelet-shutdown-agent restore");
  expect([(await s.node.object()).spec.unschedulable, await agentLocks(s.node)]).toEqual([true, [expect.anything()]]);
  expect(s.touches().filter(({ kind }) => kind !== "node")).toEqual([]);
  expect(await s.node.trySh("setpriv --reuid=nobody kubelet-shutdown-agent restore")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("needs root"),
  });
});

async function takeAnotherLock(s) {
  await s.node.sh("systemd-run --unit=backup systemd-inhibit --what=shutdown --mode=delay --who=backup sleep infinity");
  await waitFor("its lock", async () => (await s.node.locks()).some(({ who }) => who === "backup"));
}

const timerTries = async (s) => (await s.node.journal(`${RECOVER}.service`)).split("Deactivated").length - 1;

test("while another program's lock prolongs the delay, neither the timer nor a new agent starts the kubelet", async () => {
  const s = await beginScenario(shortPeriods(1));
  await s.start(1, pod("web"));
  await takeAnotherLock(s);
  const earlierTries = await timerTries(s);
  await s.powerOff(async () => {
    await s.waitForLog(/Done; releasing the lock/);
    await s.signalAgent("KILL");
    await waitFor("the timer's first try", async () => (await timerTries(s)) > earlierTries);
    expect([await s.node.isActive("kubelet"), await s.node.isActive(AGENT_UNIT), await agentLocks(s.node)]).toEqual([
      false,
      true,
      [],
    ]);
    await s.node.trySh("systemctl stop backup");
  });
  expect(s.all({ what: "START", sinceMs: s.host("SHUTDOWN") })).toEqual([]);
  expect(lastReport(s.node)).toMatchObject({ outcome: "clean", pods: [{ name: "web", api: "acknowledged" }] });
});

test("an overdue timer does not start the kubelet under a status that is on its way", async () => {
  const { s, proxy } = await beginBehindProxy();
  await s.configure({ ...shortPeriods(1), kubeconfig: PROXY_KUBECONFIG });
  await s.start(1, pod("web"));
  await s.waitUntilSaved("web");
  await takeAnotherLock(s);
  const earlierTries = await timerTries(s);
  proxy.fault = ({ url }) => (url.includes("/pods/web") ? "hang" : undefined);
  await s.announceInVain();
  await waitFor("the timer's first try", async () => (await timerTries(s)) > earlierTries);

  proxy.requests.length = 0;
  await s.node.sh("systemctl stop backup");
  await waitFor("the missed status", () => proxy.requests.some(({ fault }) => fault));
  await s.node.sh(`systemctl start --wait ${RECOVER}.service`);
  expect(await s.node.sh("systemctl show --property=ActiveState --property=Job --value kubelet")).toBe("inactive");
  proxy.fault = () => undefined;
  await s.waitUntilInService();
  expect(await s.node.isActive(`${RECOVER}.timer`)).toBe(false);
});

test("if the agent dies for good and the host stays up, the kubelet comes back by itself, however often systemd reloads", async () => {
  const s = await midShutdown(shortPeriods(6));
  await s.killAgentForGood();
  await s.node.sh("systemctl restart systemd-logind");
  expect(await s.node.isActive("kubelet")).toBe(false);
  const reloadAndLook = async () => (await s.node.sh("systemctl daemon-reload"), s.node.isActive("kubelet"));
  await waitFor("the kubelet", reloadAndLook);
  await waitFor("the timer to stop itself", async () => !(await s.node.isActive(`${RECOVER}.timer`)));
  expect(s.all({ what: "START", uid: s.uid("later") })).toHaveLength(1);
});
