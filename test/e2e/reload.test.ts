import { expect, test } from "vitest";
import { AGENT_UNIT, CONFIG_FILE, lastReport, lockHolder, statusLine, waitUntilArmed } from "../lab/agent.ts";
import { container, deployment, pod } from "../lab/workloads.ts";
import { ksa, ksaJson, metricsOf } from "./operator.ts";
import { beginScenario, explainFailures, shortPeriods } from "./scenario.ts";

explainFailures();

const reload = (node) => node.trySh(`systemctl reload ${AGENT_UNIT}`);
const processes = async (node) => [
  await node.sh(`systemctl show --property=MainPID --value ${AGENT_UNIT}`),
  await lockHolder(node),
];

test("a reload applies a new configuration with the lock held throughout, and the next shutdown follows it", async () => {
  const s = await beginScenario();
  await s.start(1, pod("web"));
  const before = await processes(s.node);
  s.node.write(CONFIG_FILE, { shutdownGracePeriod: "10m", messages: "kubelet" });
  expect((await reload(s.node)).status).toBe(0);
  expect(await s.node.logindLimitSeconds()).toBe(640);
  await expect.poll(() => statusLine(s.node)).toBe("Armed: a shutdown waits up to 640s for the pods");
  expect([await processes(s.node), s.touches()]).toEqual([before, []]);

  await s.powerOff();
  expect(s.final("web").status.message).toContain("imminent node shutdown");
  expect(lastReport(s.node).windowMs).toBe(640_000);
});

test("a wrong configuration fails the reload, and the old one stays, even through a crash in mid-shutdown", async () => {
  const s = await beginScenario({ ...shortPeriods(20), messages: "kubelet" });
  await s.start(1, pod("web", { containers: [container("main", { onTerm: 4 })] }));
  const before = await processes(s.node);
  for (const [text, cause] of [
    ["nodeName: node-b\n", /nodeName is node-b, but this host's kubelet is node-a/],
    ["shutdownGracePeriod: 100\n", /config\.yaml:1: shutdownGracePeriod: 100 has no unit/],
  ]) {
    s.node.write(CONFIG_FILE, text);
    expect((await reload(s.node)).status).toBe(1);
    await s.waitForLog(cause);
    expect(await ksa(s.node, "reload")).toMatchObject({ status: 2, stderr: expect.stringMatching(cause) });
    expect([await processes(s.node), (await metricsOf(s.node)).budget_seconds]).toEqual([before, 25]);
    await expect.poll(() => statusLine(s.node)).toMatch(cause);
  }

  await s.powerOff(async () => {
    await s.waitForEntry({ what: "SIGTERM" });
    await s.signalAgent("KILL");
  });
  s.node.remove(CONFIG_FILE);
  expect(s.shutdownJournal).toContain("the last good settings stand in");
  expect(s.final("web").status.message).toContain("imminent node shutdown");
});

test("a key that needs a new process has the agent restart, and no pod is touched", async () => {
  const s = await beginScenario();
  await s.start(1, pod("web"));
  s.node.write(CONFIG_FILE, { listen: "127.0.0.1:999" });
  expect((await reload(s.node)).status).toBe(0);
  const readiness = async () => (await s.node.trySh("busybox wget -qO- http://127.0.0.1:999/readyz")).stdout;
  await expect.poll(readiness, { timeout: 30_000 }).toMatch(/^Armed/);
  expect(await ksaJson(s.node, "reload")).toEqual({ status: 0, reloaded: true, changed: [], restarts: false });
  expect(s.touches()).toEqual([]);
});

test("a drill keeps its settings: a reload in it is refused", async () => {
  const s = await beginScenario();
  await s.start(1, deployment("web"));
  await ksa(s.node, "drill --confirm node-a --hold 1m --detach");
  for (const config of [{ shutdownGracePeriod: "30s" }, { observeOnly: true }]) {
    s.node.write(CONFIG_FILE, config);
    expect(await ksa(s.node, "reload")).toMatchObject({ status: 1, stderr: expect.stringContaining("under way") });
  }
  expect((await ksa(s.node, "restore")).status).toBe(0);
  await waitUntilArmed(s.node);
  expect(await statusLine(s.node)).toContain("100s");
});

test("an agent that waits for its credentials arms when a reload names others", async () => {
  const s = await beginScenario();
  const [usual, other] = ["/etc/kubernetes/kubelet.conf", "/etc/kubernetes/other.conf"];
  await s.node.sh(`mv ${usual} ${other}; systemctl restart ${AGENT_UNIT}`);
  s.afterwards(() => s.node.sh(`mv ${other} ${usual}`));
  expect(await statusLine(s.node)).toMatch(/^Not armed: waiting/);
  expect((await ksa(s.node, "restore")).stderr).toContain("not armed: waiting for the node to join");
  s.node.write(CONFIG_FILE, { kubeconfig: other, nodeName: "node-a" });
  expect((await reload(s.node)).status).toBe(0);
  await waitUntilArmed(s.node);
});
