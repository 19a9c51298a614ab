import { expect, test } from "vitest";
import { AGENT_UNIT, agentLocks, lastReport, STATE_DIR } from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { conditionOf } from "../lab/timeline.ts";
import { container, job, pod } from "../lab/workloads.ts";
import { beginScenario, explainFailures } from "./scenario.ts";

explainFailures();

test("when the host stays up after all, the kubelet runs again, the marks go, and the next shutdown works", async () => {
  const s = await beginScenario();
  await s.start(1, pod("slow", { containers: [container("main", { onTerm: 3 })] }));
  await s.node.powerOff();
  // logind cancels a shutdown whose target it cannot start.
  await s.node.sh("systemctl mask --runtime poweroff.target");
  s.afterwards(() => s.node.isUp && s.node.sh("systemctl unmask --runtime poweroff.target"));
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

  await s.node.sh("systemctl unmask --runtime poweroff.target");
  s.sinceMs = performance.now();
  await s.start(1, pod("second"));
  await s.powerOff();
  expect(s.final("second").status.reason).toBe("Terminated");
});

test("an agent that starts when the shutdown has already been announced does the job", async () => {
  const s = await beginScenario();
  await s.start(1, pod("web"));
  await waitFor("the pod to be saved", () => s.node.read(`${STATE_DIR}/pods.json`).includes(s.uid("web")));
  await s.node.sh(`systemctl kill --signal=STOP ${AGENT_UNIT}`);
  await s.powerOff(() => s.node.sh(`systemctl kill --signal=KILL ${AGENT_UNIT}`));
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

test("if the agent hangs and the host stays up, the timer starts the kubelet, but only after the shutdown is off", async () => {
  const tierGracePeriods = { volumes: "0s", storage: "0s", network: "0s", static: "0s", etcd: "0s" };
  const s = await beginScenario({ shutdownGracePeriod: "3s", tierGracePeriods });
  await s.start(1, pod("stubborn", { containers: [container("main", { onTerm: "ignore" })] }));
  const isActive = async (unit) => (await s.node.trySh(`systemctl is-active ${unit}`)).status === 0;
  await s.node.powerOff();
  await s.waitForEntry({ what: "SIGTERM", namespace: s.namespace });
  await s.node.sh(`systemctl kill --signal=STOP ${AGENT_UNIT}; systemctl mask --runtime poweroff.target`);
  s.afterwards(() =>
    s.node.sh(`systemctl unmask --runtime poweroff.target; systemctl kill --signal=KILL ${AGENT_UNIT}`),
  );

  const recover = "kubelet-shutdown-agent-recover";
  await waitFor("the timer's first try", async () =>
    (await s.node.journal(`${recover}.service`)).includes("Deactivated"),
  );
  expect([await isActive("kubelet"), s.all({ what: "CANCEL" })]).toEqual([false, []]);

  await s.node.sh("systemctl stop kubelet-shutdown-agent-lock");
  await s.waitForEntry({ what: "CANCEL" });
  await waitFor("the kubelet", () => isActive("kubelet"));
  await waitFor("the timer to stop itself", async () => !(await isActive(`${recover}.timer`)));
});
