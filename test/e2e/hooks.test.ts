import { beforeAll, expect, test } from "vitest";
import { lastReport } from "../lab/agent.ts";
import { container, deployment, execHook, job, pod } from "../lab/workloads.ts";
import { beginScenario, explainFailures } from "./scenario.ts";

explainFailures();

const hooked = (name, preStop, { ports, ...spec } = {}) =>
  pod(name, { containers: [container("main", { preStop, ports })], ...spec });
const httpGet = { path: "/cgi-bin/prestop", port: "admin", httpHeaders: [{ name: "X-Lab", value: "header-arrived" }] };
const ports = [{ name: "admin", containerPort: 8080 }];

let s;
const hookResult = (app) => lastReport(s.node).pods.find(({ uid }) => uid === s.uid(app)).containers[0].hook;
const withdrawnAt = (app) =>
  s.at({ kind: "pod", uid: s.uid(app), where: ({ what }) => what.includes("disruption-target") });

beforeAll(async () => {
  s = await beginScenario({ shutdownGracePeriod: "10s", shutdownGracePeriodCriticalPods: "2s" });
  await s.start(
    12,
    hooked("exec", execHook("sleep 2")),
    hooked("http", { httpGet }, { ports }),
    hooked("http-missing", { httpGet: { ...httpGet, path: "/nowhere" } }, { ports }),
    hooked("http-refused", { httpGet: { port: 9 } }),
    hooked("sleep", { sleep: { seconds: 3 } }),
    hooked("failing", execHook("exit 3")),
    hooked("hanging", execHook("sleep 600"), { terminationGracePeriodSeconds: 4 }),
    hooked("hanging-past-tier", execHook("sleep 600"), { terminationGracePeriodSeconds: 600 }),
    job("quits-on-hook", { containers: [container("main", { preStop: execHook("kill -USR1 1") })] }),
    job("ends-during-sleep", { containers: [container("main", { preStop: { sleep: { seconds: 6 } } })] }),
    pod("debugged"),
    deployment("no-grace", { containers: [container("main", { onTerm: 1 })], terminationGracePeriodSeconds: 0 }),
  );
  const debugContainer = { spec: { ephemeralContainers: [container("debugger")] } };
  await s.kubectl(
    "patch",
    "pod",
    "debugged",
    "--subresource=ephemeralcontainers",
    "-p",
    JSON.stringify(debugContainer),
  );
  await s.waitForEntry({ container: "debugger", what: "START" });

  await s.powerOff(async () => {
    await s.waitForEntry({ what: "SIGTERM" });
    await s.finishWork("ends-during-sleep");
  });
});

test("an exec hook runs in the container, to its end, before SIGTERM", () => {
  expect(s.when("exec", "SIGTERM") - s.when("exec", "PRESTOP")).toBeGreaterThan(1400);
  expect(hookResult("exec")).toBe("ok");
});

test("an httpGet hook reaches the named port with its headers, before SIGTERM", () => {
  expect(s.all({ uid: s.uid("http"), what: "PRESTOP" }).map(({ detail }) => detail)).toEqual(["header-arrived"]);
  expect(s.when("http", "PRESTOP")).toBeLessThan(s.when("http", "SIGTERM"));
  expect(hookResult("http")).toBe("ok");
});

test("any HTTP status is a success, as with the kubelet", () => {
  expect(hookResult("http-missing")).toBe("ok");
});

test("a sleep hook delays SIGTERM", () => {
  expect(s.when("sleep", "SIGTERM") - withdrawnAt("sleep")).toBeGreaterThan(2200);
  expect(hookResult("sleep")).toBe("ok");
});

test.each(["failing", "http-refused"])(
  "the %s hook is recorded, and SIGTERM follows without waiting for the grace",
  async (app) => {
    expect(s.when(app, "SIGTERM")).toBeLessThan(s.when("sleep", "SIGTERM"));
    expect(hookResult(app)).toBe("failed");
    expect(s.final(app).status.reason).toBe("Terminated");
    expect(await s.events(s.uid(app))).toContainEqual({
      type: "Warning",
      reason: "FailedPreStopHook",
      message: "PreStopHook failed",
    });
  },
);

test.each([
  ["hanging", "the pod's grace", 4000],
  ["hanging-past-tier", "the tier's time", 8000],
])("the %s hook is cut off by %s, and the container still gets SIGTERM", (app, _, limitMs) => {
  expect(s.when(app, "SIGTERM") - s.host("SHUTDOWN")).toBeGreaterThan(limitMs - 500);
  expect(s.when(app, "SIGTERM") - s.host("SHUTDOWN")).toBeLessThan(limitMs + 3000);
  expect(s.all({ uid: s.uid(app), what: "PRESTOP" })).toHaveLength(1);
  expect(hookResult(app)).toBe("timeout");
  expect(s.final(app).status.containerStatuses[0].state.terminated).toMatchObject({
    exitCode: 0,
    reason: "Terminated",
  });
});

test("a Job that its hook told to quit was interrupted, although it exited 0", () => {
  expect(s.all({ uid: s.uid("quits-on-hook"), what: "FINISHED" })).toHaveLength(1);
  expect(s.final("quits-on-hook").status).toMatchObject({ phase: "Failed", reason: "Terminated" });
});

test("a Job that ends during a sleep hook was never signalled, so it succeeds and loses its mark", () => {
  const { metadata, status } = s.final("ends-during-sleep");
  expect(withdrawnAt("ends-during-sleep")).toBeLessThan(s.when("ends-during-sleep", "FINISHED"));
  expect(status.phase).toBe("Succeeded");
  expect(status.conditions.map(({ type }) => type)).not.toContain("DisruptionTarget");
  expect(metadata.annotations).toBeUndefined();
});

test("an ephemeral container is stopped too, before the terminal phase", () => {
  expect(s.when("debugged", "EXIT", "debugger")).toBeLessThan(s.final("debugged").atMs);
  expect(s.final("debugged").status.ephemeralContainerStatuses[0].state.terminated).toMatchObject({ exitCode: 0 });
});

test("a replica with a grace of zero keeps its object, and gets the kubelet's two seconds", async () => {
  expect(s.when("no-grace", "EXIT")).toBeLessThan(s.final("no-grace").atMs);
  expect((await s.statusColumn())[s.final("no-grace").metadata.name]).toBe("Terminated");
});
