import { expect, test } from "vitest";
import { askAgent, expectInService, findingOf } from "../e2e/operator.ts";
import { beginScenario, explainFailures } from "../e2e/scenario.ts";
import { agentLocks, DEPUTY_UNIT, STATE_DIR, tracesOf, waitUntilDeputyArmed } from "../lab/agent.ts";
import { provideImage, RELEASE_0_2_0 } from "../lab/history.ts";
import { waitFor } from "../lab/shell.ts";
import { deployment, pod } from "../lab/workloads.ts";

explainFailures();

const AS_POD = { asPod: true };
const NO_IMAGE = { image: { tag: "missing", pullPolicy: "Never" } };
const ofTheDeputy = async (s) => (await tracesOf(s.node)).filter((trace) => trace.includes("deputy"));
const replacePod = async (s) => {
  await s.release.kubectl("delete", "pod", (await s.release.podOn(s.node)).metadata.name);
  await waitFor("the next pod", () => s.release.podOn(s.node));
  await s.release.waitUntilRolledOut();
};

test("a taint for the return, which the deputy may not write, is there before the cordon goes", async () => {
  const config = { taintsOnReturn: ["example.com/checked=no:NoSchedule"] };
  const s = await beginScenario(config, AS_POD);
  s.afterwards(() => s.kubectl("taint", "node", s.node.name, "example.com/checked-"));
  await s.release.apply({ config, ...NO_IMAGE });
  await waitUntilDeputyArmed(s.node);
  await s.powerOff();
  await s.node.boot();
  await s.node.waitUntilReady();
  await expect.poll(() => s.node.journal(DEPUTY_UNIT), { timeout: 30_000 }).toContain("waits for the pod");
  await s.configure(config);
  await s.waitUntilInService();
  const where = ({ object }) => !object.spec.unschedulable;
  const [{ object }] = s.all({ kind: "node", sinceMs: s.host("BOOT"), where });
  expect(object.spec.taints.map(({ key }) => key)).toContain("example.com/checked");
});

test("the host's copy of the program ends a drill, while kubectl exec cannot", async () => {
  const s = await beginScenario(undefined, AS_POD);
  await s.start(1, deployment("web"));
  await s.release.exec(s.node, "kubelet-shutdown-agent", "drill", "--confirm=node-a", "--hold=3m", "--detach");
  await s.waitForEntry({ what: "GONE", uid: s.uid("web") });
  expect(await s.node.sh(`${STATE_DIR}/deputy/agent restore`)).toContain("back in service");
  await s.waitUntilInService();
  await expectInService(s.node);
  // The drill sees the node Ready a moment later, and only then closes its report.
  expect(await waitFor("the report", () => s.node.sh(`${STATE_DIR}/deputy/agent report`))).toContain("web");
});

test("where the copy cannot run, the pod arms without it, and doctor says why", async () => {
  const s = await beginScenario(undefined, AS_POD);
  await s.release.apply({ deputy: { enabled: false } });
  await s.release.waitUntilRolledOut();
  expect([await ofTheDeputy(s), (await findingOf(s, "lock")).result]).toEqual([[], "pass"]);

  await s.node.sh(`mount --bind -o noexec ${STATE_DIR} ${STATE_DIR}`);
  await s.configure();
  expect(await findingOf(s, "lock")).toMatchObject({
    result: "warn",
    message: expect.stringMatching(/nothing stands in .*Permission denied/),
  });
  expect([await ofTheDeputy(s), (await findingOf(s, "bypass")).result]).toEqual([[], "pass"]);

  await s.node.sh(`mount -o remount,bind,exec ${STATE_DIR}`);
  await replacePod(s);
  expect((await findingOf(s, "lock")).result).toBe("pass");
});

test("a node that the DaemonSet no longer selects is left with nothing", async () => {
  const s = await beginScenario(undefined, AS_POD);
  await s.start(1, pod("web"));
  await s.release.apply({ nodeSelector: { "example.com/agent": "yes" } });
  await waitUntilDeputyArmed(s.node);
  await expect.poll(() => tracesOf(s.node), { timeout: 60_000, interval: 1000 }).toEqual([]);
  expect(s.touches()).toEqual([]);
});

test("a rollback to 0.2.0 gets the node, and an upgrade from it takes over", async () => {
  const s = await beginScenario(undefined, AS_POD);
  await s.start(1, pod("web"));
  await provideImage(s.node, RELEASE_0_2_0);
  await s.release.apply({ image: { tag: RELEASE_0_2_0 } });
  await s.release.waitUntilRolledOut();
  expect((await tracesOf(s.node)).filter((trace) => /brake|deputy/.test(trace))).toEqual([]);
  expect([(await agentLocks(s.node)).length, await s.node.logindLimitSeconds()]).toEqual([1, 100]);

  await s.configure();
  const { checks } = await askAgent(s, "doctor");
  expect(checks.filter(({ id }) => ["lock", "bypass"].includes(id))).toMatchObject([
    { result: "pass" },
    { result: "pass" },
  ]);
  expect(s.touches()).toEqual([]);
});
