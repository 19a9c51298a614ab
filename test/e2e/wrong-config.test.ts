import { expect, test } from "vitest";
import { AGENT_UNIT, agentLocks, CONFIG_FILE, lastReport, STATE_DIR, statusLine } from "../lab/agent.ts";
import { RELEASE } from "../lab/chart.ts";
import { waitFor } from "../lab/shell.ts";
import { conditionOf } from "../lab/timeline.ts";
import { statefulSet } from "../lab/workloads.ts";
import { askAgent, ksa, metricsOf, viewOfNode } from "./operator.ts";
import { beginScenario, explainFailures } from "./scenario.ts";

explainFailures();

const GOOD = { shutdownGracePeriod: "70s" };
const FAULT = /shutdownGracePeriod/;

async function expectLoud(s) {
  expect(await statusLine(s.node)).toMatch(/^Armed, but THE CONFIGURATION IS WRONG.*shutdownGracePeriod/);
  expect(await metricsOf(s.node)).toMatchObject({ armed: 1, config_wrong: 1, budget_seconds: 110 });
  const { status, checks } = await askAgent(s, "doctor");
  expect([status, checks.find(({ id }) => id === "config")]).toMatchObject([
    2,
    { result: "fail", message: expect.stringMatching(FAULT) },
  ]);
  await expect
    .poll(() => viewOfNode(s), { timeout: 60_000, interval: 1000 })
    .toMatchObject({ agent: "armed", problems: ["config-wrong"], configFault: expect.stringMatching(FAULT) });
}

async function expectReturn(s) {
  await s.startOf("db", s.host("BOOT"));
  expect((await s.node.object()).spec.unschedulable).toBeUndefined();
}

test("after a reboot with a wrong file the node returns, and the agent arms with its last good settings and says so", async () => {
  const s = await beginScenario(GOOD);
  await s.start(1, statefulSet("db"));
  s.node.write(CONFIG_FILE, "shutdownGracePeriod: 90\n");
  await s.powerOff();
  await s.boot();
  await expectReturn(s);
  await expectLoud(s);

  s.node.write(CONFIG_FILE, "shutdownGracePeriod: 90s\n");
  await s.node.sh(`systemctl reload ${AGENT_UNIT}`);
  await expect.poll(() => statusLine(s.node)).toBe("Armed: a shutdown waits up to 130s for the pods");
  expect((await metricsOf(s.node)).config_wrong).toBe(0);
});

test("with no good settings kept, a wrong file is refused, but only once the node has returned", async () => {
  const s = await beginScenario(GOOD);
  await s.start(1, statefulSet("db"));
  await s.powerOff();
  s.node.remove(`${STATE_DIR}/settings.json`);
  s.node.write(CONFIG_FILE, "shutdownGracePeriod: 90\n");
  await s.node.boot();
  await expectReturn(s);
  const exit = () => s.node.sh(`systemctl show --property=ExecMainStatus --value ${AGENT_UNIT}`);
  await expect.poll(exit, { timeout: 20_000 }).toBe("2");
  expect([await agentLocks(s.node), (await ksa(s.node, "restore")).status]).toEqual([[], 0]);
});

test("after a bad helm upgrade the pod is armed but not ready, and sees a shutdown and the return through", async () => {
  const s = await beginScenario(GOOD, { asPod: true });
  s.afterwards(() => s.release.uninstall());
  await s.start(1, statefulSet("db"));
  // Only the agent can tell that these two do not agree.
  await s.release.apply({ config: { shutdownGracePeriod: "10s", shutdownGracePeriodCriticalPods: "20s" } });
  await waitFor("the new pod", async () => /WRONG/.test(await statusLine(s.node)));
  await expectLoud(s);
  expect(conditionOf(await s.release.podOn(s.node), "Ready").status).toBe("False");
  expect(await s.release.kubectl("get", "daemonset", RELEASE, "--output=jsonpath={.status.numberReady}")).toBe("0");

  await s.powerOff();
  expect(lastReport(s.node)).toMatchObject({ outcome: "clean", budgetMs: 110_000 });
  await s.boot();
  await expectReturn(s);
});
