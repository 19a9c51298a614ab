import { beforeAll, describe, expect, test } from "vitest";
import { JOURNAL_FILE } from "../../src/base/paths.ts";
import { AGENT_UNIT, agentLocks, lastReport, STATE_DIR, waitUntilArmed } from "../lab/agent.ts";
import { DIRECT_DRIVER } from "../lab/csi/names.ts";
import { using } from "../lab/csi/objects.ts";
import { waitFor } from "../lab/shell.ts";
import { container, execHook, hostPath, job, pod, statefulSet } from "../lab/workloads.ts";
import { withDisks } from "./disks.ts";
import { expectLadderClimbed, expectLadderTerminated, startLadder } from "./ladder.ts";
import { metricsOf } from "./operator.ts";
import { beginScenario, BOTH_FORMS, explainFailures, shortPeriods } from "./scenario.ts";

explainFailures();

const agentPid = (s) => s.node.sh(`systemctl show --property=MainPID --value ${AGENT_UNIT}`);

describe.each(BOTH_FORMS)("SIGKILL of the agent of %s at one step after another", (_, form) => {
  const APPS = ["hooked", "stubborn", "db", "driver", "network"];
  const deadlines = [];
  let s, disks;

  beforeAll(async () => {
    s = await beginScenario({ shutdownGracePeriod: "14s", shutdownGracePeriodCriticalPods: "0s" }, form);
    disks = await withDisks(s);
    await s.start(
      5,
      ...(await disks.claim("db")),
      pod("hooked", { containers: [container("main", { preStop: execHook("sleep 5"), onTerm: 3 })] }),
      pod("stubborn", {
        containers: [container("main", { preStop: execHook(), onTerm: "ignore" })],
        terminationGracePeriodSeconds: 600,
      }),
      statefulSet("db", using("db", { subPath: "db", preStop: execHook() })),
      pod("network", {
        containers: [container("main", { preStop: execHook(), onTerm: 2 })],
        ...hostPath("/etc/cni/net.d"),
      }),
    );
    const mendDriver = disks.breakCall("unstage", "db", "hang");
    const record = () => JSON.parse(s.node.read(`${STATE_DIR}/shutdown.json`));
    const takeovers = async () => Number(await s.node.sh(`grep -c '"step":"agent"' ${JOURNAL_FILE} || true`));
    const killAt = async (step) => {
      await step;
      // On a busy machine the step may be past already, and a process that is still starting has done nothing.
      await waitFor("the last one's successor to take over", async () => (await takeovers()) >= deadlines.length);
      deadlines.push((await waitFor("the record", record)).deadlineMs);
      await s.killAgentOrDeputy();
    };
    await s.powerOff(async () => {
      await killAt(s.waitForEntry({ what: "SHUTDOWN" }));
      await killAt(s.waitForEntry({ what: "PRESTOP", uid: s.uid("hooked") }));
      await killAt(s.waitForEntry({ what: "SIGTERM", uid: s.uid("hooked") }));
      await killAt(s.waitForEntry({ what: "GONE", uid: s.uid("stubborn") }));
      mendDriver();
      await killAt(s.waitForEntry(disks.step("UNSTAGE", "db")));
      await killAt(s.waitForEntry({ what: "SIGTERM", uid: s.uid("network") }));
    });
  });

  test("keeps the first deadline, and the first tier's end", () => {
    expect([deadlines.length, new Set(deadlines).size]).toEqual([6, 1]);
    expect(s.when("stubborn", "GONE") - s.host("SHUTDOWN")).toBeGreaterThan(13_000);
    expect(s.when("stubborn", "GONE") - s.host("SHUTDOWN")).toBeLessThan(18_000);
  });

  test("runs no hook twice, and sends no container a second SIGTERM", () => {
    const count = (app, what) => s.all({ uid: s.uid(app), what }).length;
    expect(APPS.map((app) => count(app, "SIGTERM"))).toEqual([1, 1, 1, 1, 1]);
    expect([count("hooked", "PRESTOP"), count("network", "PRESTOP")]).toEqual([1, 1]);
    expect(Math.max(count("stubborn", "PRESTOP"), count("db", "PRESTOP"))).toBeLessThanOrEqual(1);
  });

  test("keeps the lock and the order, and finishes", () => {
    const times = [
      s.when("stubborn", "GONE"),
      s.at(disks.step("UNSTAGE", "db")),
      s.when("driver", "SIGTERM"),
      s.when("network", "SIGTERM"),
      s.final("network").atMs,
      s.host("UNLOCKED"),
    ];
    expect(times).toEqual(times.toSorted((a, b) => a - b));
    expect(APPS.map((app) => s.endOf(app))).toEqual(APPS.map((app) => (app === "driver" ? "in place" : "Terminated")));
    expect(s.all(disks.step("DETACH", "db"))).toMatchObject([{ detail: "clean" }]);
  });

  test("leaves one report, which has the work of every process", () => {
    const { pods, volumes, problems, trigger } = lastReport(s.node);
    expect([trigger, pods.map(({ result, api }) => `${result} ${api}`)]).toEqual([
      "logind",
      APPS.map(() => expect.stringMatching(/^terminated (acknowledged|gone)$/)),
    ]);
    expect(pods.find(({ name }) => name === "hooked").containers).toMatchObject([{ hook: "interrupted" }]);
    expect(volumes).toMatchObject([{ result: "released", api: "acknowledged" }]);
    expect(problems.filter(({ step }) => step === "agent").length).toBeGreaterThanOrEqual(5);
  });
});

test.each(BOTH_FORMS)(
  "with %s, a disk that is also mounted elsewhere stays in use, though a crash follows the unmount that told of it",
  async (_, form) => {
    const s = await beginScenario(shortPeriods(4, 3), form);
    const disks = await withDisks(s);
    await s.start(2, ...(await disks.claim("db", { driver: DIRECT_DRIVER })), pod("db", using("db")));
    const target = `/var/lib/kubelet/pods/${s.uid("db")}/volumes/kubernetes.io~csi/*/mount`;
    await s.node.sh(`mkdir -p /mnt/backup && mount --bind ${target} /mnt/backup`);
    await s.powerOff(async () => {
      await s.waitForEntry(disks.step("UNPUBLISH", "db"));
      await s.signalAgent("KILL");
    });
    const { volumes, problems } = lastReport(s.node);
    expect(problems).toContainEqual(expect.objectContaining({ step: "agent" }));
    expect(volumes).toMatchObject([{ result: "kept", reason: expect.stringContaining("also mounted at /mnt/backup") }]);
    expect([await disks.inUse(), s.all(disks.step("DETACH", "db"))]).toEqual([["db"], []]);
  },
);

test("a Job that exits 0 on SIGTERM while the agent is dead and the API away still counts as interrupted", async () => {
  const s = await beginScenario();
  await s.start(1, job("batch", { containers: [container("main", { onTerm: 0.5 })] }));
  await s.waitUntilSaved("batch");
  await s.node.cutOffApi();
  s.afterwards(() => s.node.reconnectApi());
  await s.powerOff(async () => {
    await s.waitForEntry({ what: "SIGTERM" });
    await s.signalAgent("KILL");
    await s.waitForEntry({ what: "GONE" });
    await s.node.reconnectApi();
  });
  expect(s.final("batch").status).toMatchObject({ phase: "Failed", reason: "Terminated" });
});

test("an agent that hangs in mid-shutdown is restarted by the watchdog, and finishes", async () => {
  const s = await beginScenario();
  await startLadder(s);
  await s.powerOff(async () => {
    await s.waitForEntry({ what: "SIGTERM" });
    await s.signalAgent("STOP");
  });
  expect(s.shutdownJournal).toContain("Watchdog timeout");
  expectLadderClimbed(s, 22_000);
  expectLadderTerminated(s);
});

test("the watchdog is fed with no helper process", async () => {
  const s = await beginScenario();
  const pid = await agentPid(s);
  const lastBeat = () => s.node.sh(`systemctl show --value --property=WatchdogTimestampMonotonic ${AGENT_UNIT}`);
  const expectTwoBeats = async () => {
    const beats = new Set();
    await expect.poll(async () => beats.add(await lastBeat()).size, { timeout: 20_000 }).toBe(3);
  };
  await s.node.sh("chmod -x /usr/bin/systemd-notify");
  s.afterwards(() => s.node.sh("chmod +x /usr/bin/systemd-notify"));
  await expectTwoBeats();
  await s.node.sh("systemctl daemon-reexec");
  await expectTwoBeats();
  expect(await agentPid(s)).toBe(pid);
});

test("restarts of the agent and of all that it talks to touch no pod, leak nothing, and leave one lock that works", async () => {
  const s = await beginScenario();
  await startLadder(s);
  const restart = async (unit) => {
    await s.node.sh(`systemctl reset-failed; systemctl restart ${unit}`);
    await waitFor("logind and systemd on the bus", () =>
      s.node.sh("busctl status org.freedesktop.systemd1 && loginctl"),
    );
    await waitUntilArmed(s.node);
    expect([unit, await agentLocks(s.node)]).toEqual([unit, [expect.anything()]]);
  };
  await restart(AGENT_UNIT);
  const pid = await agentPid(s);
  // The least of several readings, because a heartbeat opens a few for a moment.
  const descriptors = async () =>
    Number(await s.node.sh(`for _ in 1 2 3 4 5; do ls /proc/${pid}/fd | wc -l; sleep 0.2; done | sort -n | head -1`));
  // The agent's first check of the node opens connections to the API, which it keeps for reuse.
  await waitFor("the first check", async () => (await metricsOf(s.node)).doctor_timestamp_seconds);
  const before = await descriptors();
  for (let round = 0; round < 3; round++) {
    for (const unit of ["systemd-logind", "containerd", "kubelet", "dbus"]) await restart(unit);
  }
  await s.waitForLog(/(The system bus is back[^]*){3}/);
  expect(await descriptors()).toBeLessThanOrEqual(before);
  expect([await agentPid(s), s.touches()]).toEqual([pid, []]);

  await restart("dbus");
  await s.node.followLogind();
  await s.powerOff();
  expectLadderClimbed(s);
  expectLadderTerminated(s);
  expect(lastReport(s.node)).toMatchObject({ trigger: "logind", outcome: "clean" });
});
