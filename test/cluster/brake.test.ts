import { expect, test } from "vitest";
import { withDisks } from "../e2e/disks.ts";
import { expectLadderTerminated, startLadder } from "../e2e/ladder.ts";
import { findingOf } from "../e2e/operator.ts";
import { beginScenario, explainFailures } from "../e2e/scenario.ts";
import { BRAKE_UNIT, lastReport, tracesOf, waitUntilDeputyArmed } from "../lab/agent.ts";
import { using } from "../lab/csi/objects.ts";
import { waitFor } from "../lab/shell.ts";
import { container, deployment, execHook, pod } from "../lab/workloads.ts";

explainFailures();

const AS_POD = { asPod: true };
const BYPASS = { bypassLogind: true };
const hooked = () => pod("hooked", { containers: [container("main", { preStop: execHook("sleep 3") })] });

function expectTakenOver(s) {
  expect(s.all({ what: "PRESTOP", uid: s.uid("hooked") })).toHaveLength(1);
  expect(s.when("network", "SIGTERM")).toBeGreaterThan(s.when("critical", "EXIT"));
  expectLadderTerminated(s);
  expect(lastReport(s.node).problems).toContainEqual(expect.objectContaining({ step: "agent" }));
  expect(s.host("OFF") - s.when("network", "EXIT")).toBeLessThan(15_000);
}

test("kured's signal to PID 1 gets the sequence, with a slow pod's volume released", async () => {
  const s = await beginScenario(undefined, AS_POD);
  const disks = await withDisks(s);
  const spec = { ...using("db", { subPath: "db", onTerm: 18 }), terminationGracePeriodSeconds: 30 };
  await s.start(2, ...(await disks.claim("db")), pod("db", spec));
  await s.takeDown([s.node], () => s.node.trySh("bash -c 'kill -s SIGRTMIN+5 1'"));
  expect(s.final("db").status.containerStatuses[0].state.terminated.exitCode).toBe(0);
  expect((await s.waitForEntry(disks.step("DETACH", "db"))).detail).toBe("clean");
  expect(lastReport(s.node)).toMatchObject({ trigger: "bypassed-logind", outcome: "clean" });
});

test.each([
  ["the agent is killed past logind", BYPASS, (s) => s.signalAgent("KILL")],
  ["the whole container is killed past logind", BYPASS, (s) => s.killAgentsContainer()],
  ["the whole container is killed while logind waits", {}, (s) => s.killAgentsContainer()],
])("if %s, another process finishes the shutdown", async (_, way, kill) => {
  const s = await beginScenario(undefined, AS_POD);
  await startLadder(s, hooked());
  await s.powerOff(async () => {
    await s.waitForEntry({ what: "PRESTOP", uid: s.uid("hooked") });
    await kill(s);
  }, way);
  expectTakenOver(s);
});

test("a container that dies as a plain systemctl start takes the host down does not call that off", async () => {
  const s = await beginScenario(undefined, AS_POD);
  await startLadder(s, hooked());
  await s.takeDown([s.node], async () => {
    // Or it would start the container again before the brake calls for the deputy.
    await s.node.sh("systemctl stop kubelet");
    await s.killAgentsContainer();
    await s.node.sh("sleep 2; systemctl start --no-block poweroff.target");
  });
  expectLadderTerminated(s);
  expect(lastReport(s.node)).toMatchObject({ trigger: "bypassed-logind", outcome: "clean" });
});

test("with no bus, the brake does not hold the host for the budget", async () => {
  const s = await beginScenario(undefined, AS_POD);
  await s.node.sh("systemctl stop dbus.socket dbus.service");
  await s.powerOff(undefined, BYPASS);
  expect(s.host("OFF") - s.powerOffMs).toBeLessThan(60_000);
});

test("in an upgrade, the deputy covers a bypass too", async () => {
  const s = await beginScenario(undefined, AS_POD);
  await startLadder(s);
  await s.release.apply({ image: { tag: "missing", pullPolicy: "Never" } });
  await waitUntilDeputyArmed(s.node);
  await s.powerOff(undefined, BYPASS);
  expect(s.when("network", "SIGTERM")).toBeGreaterThan(s.when("critical", "EXIT"));
  expectLadderTerminated(s);
  expect(lastReport(s.node)).toMatchObject({ trigger: "bypassed-logind", outcome: "clean" });
  await s.node.boot();
  await s.configure();
});

test("stopping the brake or ringing its bell stops no pod, and the pod starts it again", async () => {
  const s = await beginScenario(undefined, AS_POD);
  await s.start(1, pod("web"));
  await s.node.sh(`echo >/run/kubelet-shutdown-agent/brake/bell; systemctl mask ${BRAKE_UNIT} --now`);
  s.afterwards(() => s.node.sh(`systemctl unmask ${BRAKE_UNIT}`));
  expect(await findingOf(s, "bypass")).toMatchObject({ result: "warn", message: expect.stringContaining(BRAKE_UNIT) });
  await s.node.sh(`systemctl unmask ${BRAKE_UNIT}`);
  await waitFor("the brake", () => s.node.isActive(BRAKE_UNIT), 30_000);
  await s.node.sh("systemctl isolate multi-user.target");
  expect([(await findingOf(s, "bypass")).result, s.touches()]).toEqual(["pass", []]);
  expect(await s.journal()).not.toContain("Exiting");
});

test("the pod and the package each remove only their own files", async () => {
  const s = await beginScenario(undefined, AS_POD);
  const dropIns = () => s.node.sh("ls /run/systemd/system/cri-* /lib/systemd/system/cri-* 2>&1 | grep conf$");
  s.afterwards(() => s.node.sh("dpkg --purge kubelet-shutdown-agent"));
  await s.node.sh("dpkg --install /opt/agent.deb");
  const ofThePod = async () => (await tracesOf(s.node)).filter((trace) => /brake|deputy/.test(trace));
  await expect.poll(ofThePod, { timeout: 30_000, interval: 1000 }).toEqual([]);
  expect(await dropIns()).toBe("kubelet-shutdown-agent.conf");
  await s.node.sh("dpkg --purge kubelet-shutdown-agent");
  await waitFor("the brake", () => s.node.isActive(BRAKE_UNIT));
  expect(await dropIns()).toBe("kubelet-shutdown-agent-brake.conf");
});

test("the pods' leftover mounts go together", async () => {
  const s = await beginScenario(undefined, AS_POD);
  const volumes = Array.from({ length: 20 }, (_, index) => ({ name: `v${index}`, downwardAPI: {} }));
  const volumeMounts = volumes.map(({ name }) => ({ name, mountPath: `/${name}` }));
  await s.start(8, deployment("web", { replicas: 8, containers: [container("main", { volumeMounts })], volumes }));
  expect(Number(await s.node.sh("grep -c downward-api /proc/1/mountinfo"))).toBeGreaterThanOrEqual(160);
  await s.powerOff();
  expect((await s.node.journal("*.mount")).match(/Unmounting/g).length).toBeLessThan(40);
});
