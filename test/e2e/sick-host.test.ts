import { expect, test } from "vitest";
import { AGENT_UNIT, lastReport, STATE_DIR, waitUntilArmed } from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { container, deployment, pod } from "../lab/workloads.ts";
import { expectLadderClimbed, expectLadderTerminated, LADDER, startLadder } from "./ladder.ts";
import { beginScenario, explainFailures, isTerminal, shortPeriods } from "./scenario.ts";

explainFailures();

const heldMs = (s) => s.host("UNLOCKED") - s.host("SHUTDOWN");

test("a kubelet that ignores its stop signal is killed, and the shutdown goes on", async () => {
  const s = await beginScenario();
  await startLadder(s);
  await s.amendUnit("kubelet.service", "[Service]\nKillSignal=SIGWINCH");
  await s.powerOff();
  expectLadderClimbed(s, 5000);
  expectLadderTerminated(s);
});

test("a kubelet that cannot be stopped: nothing is touched, the log says so, and the lock goes", async () => {
  const s = await beginScenario(shortPeriods(10));
  await s.start(1, deployment("web"));
  await s.amendUnit("kubelet.service", "[Unit]\nRefuseManualStop=yes");
  await s.powerOff();
  expect(s.shutdownJournal).toContain("the kubelet did not stop, so no pod was touched");
  expect(s.touches().filter(({ kind, atMs }) => kind !== "container" || atMs < s.host("UNLOCKED"))).toEqual([]);
  expect(heldMs(s)).toBeLessThan(15_000);
  expect(lastReport(s.node).outcome).toBe("degraded");
});

test("a runtime that hangs: no pod gets a terminal phase, the log says so, and the lock goes by the deadline", async () => {
  const s = await beginScenario(shortPeriods(3));
  await s.start(1, pod("web"));
  await s.node.sh("systemctl kill --kill-who=main --signal=STOP containerd");
  await s.powerOff();
  expect(s.shutdownJournal).toContain("the runtime did not list its pods in time");
  expect(s.all({ kind: "pod", uid: s.uid("web"), where: isTerminal })).toEqual([]);
  expect(heldMs(s)).toBeLessThan(8500);
  expect(lastReport(s.node)).toMatchObject({ outcome: "degraded", pods: [{ name: "web", result: "waiting" }] });
});

test.each([
  [
    "full",
    `cp -a ${STATE_DIR}/pods.json /tmp; mount -t tmpfs -o size=64k disk ${STATE_DIR}; cp /tmp/pods.json ${STATE_DIR}; cat /dev/zero >${STATE_DIR}/filler || true`,
    "ENOSPC",
  ],
  [
    "read-only",
    `cp -a ${STATE_DIR}/pods.json /tmp; mount -t tmpfs -o mode=700 disk ${STATE_DIR}; cp /tmp/pods.json ${STATE_DIR}; mount -o remount,ro ${STATE_DIR}`,
    "EROFS",
  ],
])(
  "a disk that is %s: the log says so, the old state stays whole, and even a crash changes nothing",
  async (_, spoil, code) => {
    const s = await beginScenario();
    await startLadder(s);
    await s.waitUntilSaved(...LADDER);
    await s.node.sh(spoil);
    await s.kubectl("label", "pod", "low", "changed=yes");
    await s.waitForLog(/The list of pods was not saved/);
    expect(JSON.parse(await s.node.sh(`cat ${STATE_DIR}/pods.json`)).pods).toHaveLength(3);
    await s.powerOff(async () => {
      await s.waitForEntry({ what: "SIGTERM" });
      await s.signalAgent("KILL");
    });
    expect(s.shutdownJournal).toMatch(
      new RegExp(`the disk cannot be written.*${code}[^]*went on where it had stopped[^]*The report was not written`),
    );
    expect(s.all({ what: "PRESTOP" })).toHaveLength(3);
    expectLadderClimbed(s, 6000);
    expectLadderTerminated(s);

    await s.boot();
    await expect.poll(async () => (await s.node.object()).spec.unschedulable, { timeout: 30_000 }).toBeUndefined();
  },
);

test("the unit's sandbox needs no writable /tmp to start again", async () => {
  const s = await beginScenario();
  await s.node.sh("for folder in /tmp /var/tmp; do mount -t tmpfs -o ro disk $folder; done");
  s.afterwards(() => s.node.sh("umount /tmp /var/tmp"));
  expect((await s.node.trySh(`systemctl restart ${AGENT_UNIT}`)).status).toBe(0);
});

test("state files that are cut short, and no API: the log names them, and the tiers are read from the runtime", async () => {
  const s = await beginScenario();
  await startLadder(s);
  await s.node.cutOffApi();
  s.afterwards(() => s.node.reconnectApi());
  await s.node.sh(`
    systemctl stop ${AGENT_UNIT}
    truncate --size=20 ${STATE_DIR}/pods.json
    printf '{"formatVersion":1,"bootId":"' >${STATE_DIR}/shutdown.json
    systemctl start ${AGENT_UNIT}`);
  await waitUntilArmed(s.node);
  await s.powerOff();
  for (const file of ["pods.json", "shutdown.json"])
    expect(s.shutdownJournal).toContain(`${STATE_DIR}/${file} is damaged`);
  expect(s.when("network", "PRESTOP")).toBeGreaterThan(Math.max(s.when("low", "EXIT"), s.when("critical", "EXIT")));
  expect(s.when("network", "EXIT")).toBeLessThan(s.host("UNLOCKED"));
});

test("with the built-in feature armed as well, the agent warns at its start, and the shutdown completes", async () => {
  const s = await beginScenario();
  expect(await s.journal()).not.toContain("built-in graceful shutdown");
  const file = "/var/lib/kubelet/config.yaml";
  const original = s.node.read(file);
  s.afterwards(() => s.node.write(file, original));
  s.node.write(file, { ...JSON.parse(original), shutdownGracePeriod: "30s", shutdownGracePeriodCriticalPods: "10s" });
  await s.node.sh("systemctl restart kubelet");
  await waitFor("the kubelet's lock", async () => (await s.node.locks()).some(({ who }) => who === "kubelet"));
  await s.configure();
  await s.waitForLog(/built-in graceful shutdown is on as well/);

  await startLadder(s);
  await s.powerOff();
  expectLadderTerminated(s);
  // The order is not promised: the built-in may signal its first group before the kubelet can be stopped.
  expect(LADDER.filter((app) => s.when(app, "EXIT") > s.final(app).atMs)).toEqual([]);
  expect(heldMs(s)).toBeLessThan(20_000);
});

test("a pinned replica that tolerates everything makes at most 8 pods in 20 seconds, and no dead one is left", async () => {
  const s = await beginScenario();
  const pinned = { nodeSelector: { "kubernetes.io/hostname": "node-a" }, tolerations: [{ operator: "Exists" }] };
  await s.start(
    2,
    deployment("pinned", pinned),
    pod("slow", { containers: [container("main", { onTerm: 20 })], terminationGracePeriodSeconds: 30 }),
  );
  await s.powerOff();
  const made = await s.pods("pinned");
  expect(heldMs(s)).toBeGreaterThan(20_000);
  expect(made.filter(({ status }) => status.reason === "NodeShutdown").length).toBeGreaterThan(3);
  expect(made.filter(({ metadata }) => metadata.uid !== s.uid("pinned")).length).toBeLessThanOrEqual(8);

  await s.boot();
  const phases = async () => (await s.pods("pinned")).map(({ status }) => status.phase);
  await expect.poll(phases, { timeout: 60_000 }).toEqual(["Running"]);
});
