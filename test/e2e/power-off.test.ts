import { beforeAll, describe, expect, test } from "vitest";
import { agentLocks, lastReport, STATE_DIR, statusLine } from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { conditionOf } from "../lab/timeline.ts";
import {
  container,
  daemonSet,
  deployment,
  execHook,
  job,
  pod,
  service,
  sidecar,
  statefulSet,
} from "../lab/workloads.ts";
import { beginScenario, BOTH_FORMS, explainFailures, isTerminal, REJECTED, TERMINATED, withNodes } from "./scenario.ts";

explainFailures();
withNodes(2);

const critical = { priorityClassName: "system-node-critical" };
const WORKLOADS = [
  service("web"),
  deployment("web", { containers: [container("main", { preStop: execHook("sleep 2"), onTerm: 3 })] }),
  statefulSet("db", { containers: [container("main", { onTerm: 3, exitCode: 0 })] }),
  job("batch"),
  job("finisher", critical),
  pod("bare", { containers: [container("main", { exitCode: 7, preStop: execHook("true SECRET-IN-HOOK") })] }),
  pod("stubborn", { containers: [container("main", { onTerm: "ignore" })], terminationGracePeriodSeconds: 7 }),
  pod("sidecars", {
    initContainers: [sidecar("first", { preStop: execHook() }), sidecar("second", { onTerm: 1 })],
    containers: [container("main", { onTerm: 3 })],
  }),
  pod("initializing", { initContainers: [container("setup", { exitCode: 0 })] }),
  pod("unpullable", { containers: [container("main", { image: "lab.invalid/absent:1" })] }),
  daemonSet("critical", { ...critical, containers: [container("main", { preStop: execHook(), onTerm: 1 })] }),
];

/** App → exit code of each container that ran. */
const INTERRUPTED = {
  web: { main: 0 },
  db: { main: 0 },
  batch: { main: 0 },
  bare: { main: 7 },
  stubborn: { main: 137 },
  sidecars: { first: 0, second: 0, main: 0 },
  initializing: { setup: 0 },
  critical: { main: 0 },
};

const ADMIN_TAINT = { key: "example.com/admin", value: "mine", effect: "PreferNoSchedule" };
const FOREIGN_CONDITION = { type: "DiskHealthy", status: "True", reason: "Checked", message: "by another tool" };

let s, whileStopping, whileDown, leaseRenewedMs;

async function powerOffFullNode(form) {
  s = await beginScenario(undefined, form);
  await s.kubectl("taint", "node", "node-a", "example.com/admin=mine:PreferNoSchedule");
  s.afterwards(() => s.kubectl("taint", "node", "node-a", "example.com/admin-"));
  await s.kubectl(
    "patch",
    "node",
    "node-a",
    "--subresource=status",
    "-p",
    JSON.stringify({ status: { conditions: [FOREIGN_CONDITION] } }),
  );
  // The admin's taint would steer the scheduler to the other node.
  await s.kubectl("cordon", "node-b");
  await s.start(11, ...WORKLOADS).finally(() => s.kubectl("uncordon", "node-b"));
  await s.waitForEntry({ kind: "endpoints", namespace: s.namespace, where: ({ what }) => what.endsWith("=ready") });

  await s.powerOff(async () => {
    await s.waitForEntry({ what: "SIGTERM" });
    await s.create(pod("latecomer"));
    await s.finishWork("finisher");
    whileStopping = {
      status: await statusLine(s.node),
      kubelet: (await s.node.trySh("systemctl is-active kubelet")).stdout.trim(),
      timer: await s.node.sh("systemctl is-active kubelet-shutdown-agent-recover.timer"),
      record: JSON.parse(s.node.read(`${STATE_DIR}/shutdown.json`)),
    };
  });
  const lease = await s.node.lease();
  leaseRenewedMs =
    lease.metadata.managedFields.some(({ manager }) => manager === "kubelet-shutdown-agent") &&
    Date.parse(lease.spec.renewTime);
  whileDown = { node: await s.node.object(), column: await s.statusColumn(), pods: await s.pods() };
}

const nameOf = (app) => s.final(app).metadata.name;

describe.each(BOTH_FORMS)("a power-off with %s and no configuration", (_, form) => {
  beforeAll(() => powerOffFullNode(form));

  test("stops the kubelet first, with a timer ready to bring it back and the deadline on disk", () => {
    expect(whileStopping).toMatchObject({
      status: "Shutting down: stopping the pods within 100s",
      kubelet: "inactive",
      timer: "active",
    });
    expect(whileStopping.record.deadlineMs - whileStopping.record.startMs).toBe(100_000);
    expect(s.all({ what: "START", node: "node-a", sinceMs: s.host("SHUTDOWN") })).toEqual([]);
  });

  test.each(Object.entries(INTERRUPTED))(
    "%s ends with the contract's status and its real exit codes",
    async (app, exitCodes) => {
      const final = s.final(app);
      expect(final.status).toMatchObject({ phase: "Failed", reason: "Terminated", message: TERMINATED });
      expect(conditionOf(final, "DisruptionTarget")).toMatchObject({
        status: "True",
        reason: "TerminationByKubelet",
        message: TERMINATED,
      });
      expect(conditionOf(final, "Ready").status).toBe("False");
      expect(conditionOf(final, "ContainersReady").status).toBe("False");
      expect(conditionOf(final, "PodScheduled").status).toBe("True");

      const ended = [...(final.status.initContainerStatuses ?? []), ...final.status.containerStatuses].filter(
        ({ state }) => state.terminated,
      );
      expect(Object.fromEntries(ended.map(({ name, state }) => [name, state.terminated.exitCode]))).toEqual(exitCodes);
      expect(ended.map(({ state }) => state.terminated.reason)).toEqual(ended.map(() => "Terminated"));
      expect(await s.events(s.uid(app))).toEqual([{ type: "Normal", reason: "Terminated", message: TERMINATED }]);
    },
  );

  test.each(Object.entries(INTERRUPTED))(
    "%s gets one SIGTERM a container, and no terminal phase before they exit",
    (app, exitCodes) => {
      for (const name of Object.keys(exitCodes)) {
        expect(s.all({ uid: s.uid(app), container: name, what: "SIGTERM" })).toHaveLength(1);
        expect(s.when(app, "GONE", name)).toBeLessThan(s.final(app).atMs);
      }
      expect(s.final(app).atMs).toBeLessThan(s.host("UNLOCKED"));
    },
  );

  test("kubectl shows Terminated while the node is down", async () => {
    // Kubernetes 1.30 prints Terminating for every pod that is being deleted, whatever its phase.
    const { minor } = await s.controlPlane.get("/version");
    expect(whileDown.column[nameOf("web")]).toBe(minor === "30" ? "Terminating" : "Terminated");
    for (const app of ["batch", "bare", "stubborn", "sidecars", "initializing"]) {
      expect([app, whileDown.column[nameOf(app)]]).toEqual([app, "Terminated"]);
    }
  });

  test("the hook runs to its end before SIGTERM, and the pod then gets the time it needs", () => {
    expect(s.when("web", "SIGTERM") - s.when("web", "PRESTOP")).toBeGreaterThan(1400);
    expect(s.when("web", "EXIT") - s.when("web", "SIGTERM")).toBeGreaterThan(2400);
    expect(s.when("critical", "PRESTOP")).toBeLessThan(s.when("critical", "SIGTERM"));
  });

  test("a pod that ignores SIGTERM is killed when its own grace is over", () => {
    const graceMs = s.when("stubborn", "GONE") - s.when("stubborn", "SIGTERM");
    expect(graceMs).toBeGreaterThan(6500);
    expect(graceMs).toBeLessThan(9000);
  });

  test("sidecars run their hooks at once, and stop after the main container in reverse order", () => {
    expect(s.when("sidecars", "PRESTOP", "first")).toBeLessThan(s.when("sidecars", "EXIT", "main"));
    expect(s.when("sidecars", "GONE", "main")).toBeLessThan(s.when("sidecars", "SIGTERM", "second"));
    expect(s.when("sidecars", "GONE", "second")).toBeLessThan(s.when("sidecars", "SIGTERM", "first"));
  });

  test("the main container of a pod that was initializing never starts", () => {
    expect(s.all({ uid: s.uid("initializing"), container: "main" })).toEqual([]);
    expect(s.final("initializing").status.containerStatuses[0].state).toEqual({ waiting: { reason: "Terminated" } });
  });

  test("the critical DaemonSet is untouched until every ordinary pod is gone", () => {
    expect(s.when("stubborn", "GONE")).toBeLessThan(s.when("critical", "PRESTOP"));
    expect(s.when("web", "GONE")).toBeLessThan(s.when("critical", "PRESTOP"));
  });

  test("the Deployment's endpoint is not ready before its SIGTERM", () => {
    const withdrawn = ({ object }) =>
      object.endpoints?.some(
        ({ targetRef, conditions }) => targetRef.uid === s.uid("web") && !conditions.ready && conditions.terminating,
      );
    expect(s.at({ kind: "endpoints", sinceMs: s.host("SHUTDOWN"), where: withdrawn })).toBeLessThan(
      s.when("web", "SIGTERM"),
    );
  });

  test("the Deployment's replacement is created while the old pod is still stopping, and runs on the other node", async () => {
    const isWeb = ({ name }) => name.startsWith("web-");
    expect(s.at({ kind: "pod", change: "ADDED", sinceMs: s.host("SHUTDOWN"), where: isWeb })).toBeLessThan(
      s.when("web", "EXIT"),
    );
    await s.waitForEntry({ what: "START", node: "node-b", where: isWeb });
    expect(s.all({ kind: "pod", change: "ADDED", where: isWeb })).toHaveLength(2);
  });

  test("the StatefulSet's pod is unreadied, not deleted, and never has two copies", async () => {
    expect(s.at({ uid: s.uid("db"), what: "Running disruption-target" })).toBeLessThan(s.when("db", "SIGTERM"));
    expect(s.final("db").metadata.deletionTimestamp).toBeUndefined();
    await s.waitForEntry({ name: "db-0", what: "START", node: "node-b" });
    expect(s.at({ kind: "pod", name: "db-0", change: "ADDED", sinceMs: s.host("SHUTDOWN") })).toBeGreaterThan(
      s.when("db", "GONE"),
    );
  });

  test.each(["latecomer", "unpullable"])(
    "%s, which has no container, is NodeShutdown and never starts",
    async (name) => {
      const rejected = whileDown.pods.find(({ metadata }) => metadata.name === name);
      expect(rejected.status).toMatchObject({ phase: "Failed", reason: "NodeShutdown", message: REJECTED });
      expect(conditionOf(rejected, "DisruptionTarget")).toMatchObject({
        status: "True",
        reason: "TerminationByKubelet",
        message: REJECTED,
      });
      expect(whileDown.column[name]).toBe("NodeShutdown");
      expect(await s.events(rejected.metadata.uid)).toEqual([
        { type: "Warning", reason: "NodeShutdown", message: REJECTED },
      ]);
      expect(s.all({ kind: "container", name })).toEqual([]);
    },
  );

  test("an interrupted Job that exited 0 is retried without a counted failure", async () => {
    await s.waitForEntry({ what: "START", node: "node-b", where: ({ name }) => name.startsWith("batch-") });
    const { status } = JSON.parse(await s.kubectl("get", "job", "batch", "-o", "json"));
    expect({ active: status.active, failed: status.failed, succeeded: status.succeeded }).toEqual({ active: 1 });
  });

  test("a Job that finished by itself in the window stays Succeeded, with no mark", async () => {
    expect(s.when("finisher", "FINISHED")).toBeGreaterThan(s.host("SHUTDOWN"));
    const final = s.final("finisher");
    expect([final.status.phase, final.status.reason, conditionOf(final, "DisruptionTarget")]).toEqual([
      "Succeeded",
      undefined,
      undefined,
    ]);
    expect(whileDown.column[nameOf("finisher")]).toBe("Completed");
    await s.kubectl("wait", "--for=condition=Complete", "job/finisher");
  });

  test("the lock goes when the last pod is recorded, not when the budget ends", () => {
    const lastRecordedMs = Math.max(...Object.keys(INTERRUPTED).map((app) => s.final(app).atMs));
    expect(s.host("UNLOCKED") - lastRecordedMs).toBeLessThan(2500);
  });

  test("the node is cordoned before any pod is touched, and not Ready once the workloads are gone", async () => {
    expect(s.at({ kind: "node", name: "node-a", where: ({ what }) => what.includes("cordoned") })).toBeLessThan(
      s.when("bare", "SIGTERM"),
    );
    expect(s.at({ kind: "node", name: "node-a", where: ({ what }) => what.includes("Ready=False") })).toBeGreaterThan(
      s.when("critical", "GONE"),
    );
    expect(conditionOf(whileDown.node, "Ready")).toMatchObject({
      status: "False",
      reason: "KubeletNotReady",
      message: "node is shutting down",
    });
    expect(conditionOf(whileDown.node, "GracefulNodeShutdownInProgress")).toMatchObject({
      status: "True",
      reason: "NodeShutdown",
    });
    expect(conditionOf(whileDown.node, "DiskHealthy")).toMatchObject(FOREIGN_CONDITION);
    expect(leaseRenewedMs).toBeGreaterThanOrEqual(Date.parse(whileStopping.record.startedAt));
    expect(await s.events("node-a")).toContainEqual(expect.objectContaining({ reason: "Shutdown" }));
  });

  test("the report and the journal tell the same story, and the state holds no secret", () => {
    const report = lastReport(s.node);
    expect(report).toMatchObject({
      formatVersion: 1,
      node: "node-a",
      trigger: "logind",
      outcome: "degraded",
      problems: [],
    });
    const stubborn = report.pods.find(({ name }) => name === "stubborn");
    expect(stubborn).toMatchObject({
      result: "terminated",
      tier: "workloads",
      graceMs: 7000,
      api: "acknowledged",
      sandboxStopped: true,
      containers: [{ name: "main", exitCode: 137, killed: true }],
    });
    const seconds = (stubborn.endMs - stubborn.startMs) / 1000;
    expect(seconds).toBeGreaterThanOrEqual(7);
    expect(s.shutdownJournal).toContain(
      ` Pod was killed pod=${s.namespace}/stubborn took=${seconds}s exit=main:137 killed=main\n`,
    );
    const saved = s.node.read(`${STATE_DIR}/pods.json`);
    expect(saved).toContain(s.uid("bare"));
    expect(saved).not.toMatch(/SECRET-IN-HOOK|EXIT_CODE/);
  });

  describe("after the boot", () => {
    beforeAll(() => s.boot());

    test("the node is schedulable and armed, and others' marks are untouched", async () => {
      const node = await waitFor("the cordon's taint to go", async () => {
        const object = await s.node.object();
        return object.spec.taints.length === 1 && object;
      });
      expect(node.spec.unschedulable).toBeUndefined();
      expect(node.spec.taints).toEqual([ADMIN_TAINT]);
      expect(conditionOf(node, "DiskHealthy")).toMatchObject(FOREIGN_CONDITION);
      expect(conditionOf(node, "GracefulNodeShutdownInProgress")).toBeUndefined();
      // The status and the summary are no marks of a shutdown, and stay as long as the agent does.
      const isMark = (key) => /^kubelet-shutdown-agent\/(?!status$|last-shutdown$)/.test(key);
      expect(Object.keys(node.metadata.annotations).filter(isMark)).toEqual([]);
      expect(await agentLocks(s.node)).toEqual([{ what: "shutdown", who: "kubelet-shutdown-agent", mode: "delay" }]);
      expect(await statusLine(s.node)).toBe("Armed: a shutdown waits up to 100s for the pods");
    });

    test("no dead replica is left, the DaemonSet runs again, and nothing that was recorded dead comes back", async () => {
      await s.waitForEntry({
        what: "START",
        node: "node-a",
        sinceMs: s.host("BOOT"),
        where: ({ name }) => name.startsWith("critical-"),
      });
      const phases = async (app) => (await s.pods(app)).map(({ status }) => status.phase);
      expect(await phases("web")).toEqual(["Running"]);
      expect(await phases("critical")).not.toContain("Failed");
      expect(await phases("bare")).toEqual(["Failed"]);

      const dead = new Set(s.all({ kind: "pod", node: "node-a", where: isTerminal }).map(({ uid }) => uid));
      expect(s.all({ what: "START", sinceMs: s.host("BOOT"), where: ({ uid }) => dead.has(uid) })).toEqual([]);
    });

    test("the DaemonSet's replacement was left Pending, not rejected", () => {
      const failed = s.all({ kind: "pod", where: (entry) => entry.name.startsWith("critical-") && isTerminal(entry) });
      expect([...new Set(failed.map(({ uid }) => uid))]).toEqual([s.uid("critical")]);
    });
  });
});
