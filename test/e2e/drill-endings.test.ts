import { expect, test } from "vitest";
import {
  AGENT_UNIT,
  agentLocks,
  awaitingNextReport,
  keptReports,
  lastReport,
  STATE_DIR,
  waitUntilArmed,
} from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { container, daemonSet, execHook, hostPath, pod, statefulSet } from "../lab/workloads.ts";
import { expectInService, inTerminal, ksa, ksaJson } from "./operator.ts";
import { beginScenario, explainFailures, shortPeriods } from "./scenario.ts";

explainFailures();

const DRILL = "drill --confirm node-a";
const WHOLE_DRILL = `${DRILL} --through network`;

/** One pod that takes a while to stop, and one of a later tier. */
async function begin(config?, options = { onTerm: 2 }, ...more) {
  const s = await beginScenario(config);
  const db = statefulSet("db", { containers: [container("main", options)] });
  await s.start(2 + more.length, db, daemonSet("cni", hostPath("/etc/cni/net.d")), ...more);
  return s;
}

const signalsTo = (s, app) => s.all({ what: "SIGTERM", uid: s.uid(app) });

test("Ctrl-C lets the stopping pod finish, starts no further tier, and restores the node", async () => {
  const s = await begin();
  const terminal = inTerminal(s.node, `${WHOLE_DRILL} --hold 2m`);
  await s.waitForEntry({ what: "SIGTERM" });
  terminal.pressCtrlC();
  expect([await terminal.exited, lastReport(s.node).outcome]).toEqual([1, "cancelled"]);
  await expectInService(s.node);
  expect([s.final("db").status.containerStatuses[0].state.terminated.exitCode, signalsTo(s, "cni")]).toEqual([0, []]);
});

test("with its terminal lost, a drill runs to its end and returns", async () => {
  const s = await begin();
  const nextReport = awaitingNextReport(s.node);
  const terminal = inTerminal(s.node, WHOLE_DRILL);
  await s.waitForEntry({ what: "SIGTERM" });
  await terminal.lose();
  await waitFor("the command to die", async () => (await s.node.trySh("pgrep -f '[m]ain.mjs drill'")).status === 1);
  expect(signalsTo(s, "cni")).toEqual([]);
  expect(await nextReport()).toMatchObject({ trigger: "drill", outcome: "clean" });
  expect(signalsTo(s, "cni")).toHaveLength(1);
  await expectInService(s.node);
});

test("--detach returns while the pods still stop; restore, or a stop of the agent, ends the hold", async () => {
  const s = await begin();
  const nextReport = awaitingNextReport(s.node);
  const { status, id, report } = await ksaJson(s.node, `${DRILL} --detach --hold 3m`);
  expect([status, report, s.all({ what: "EXIT" })]).toEqual([0, undefined, []]);
  await s.waitForEntry({ what: "EXIT" });
  expect((await ksa(s.node, "restore")).status).toBe(0);
  await nextReport();
  expect(await ksaJson(s.node, `report ${id}`)).toMatchObject({ outcome: "cancelled" });

  await waitFor("a second drill", async () => (await ksa(s.node, `${DRILL} --detach --hold 3m`)).status === 0);
  await waitFor("the cordon", async () => (await s.node.object()).spec.unschedulable);
  await s.node.sh(`systemctl stop ${AGENT_UNIT}`);
  await waitFor("the kubelet", () => s.node.isActive("kubelet"), 5000);
  expect([(await s.node.object()).spec.unschedulable, await agentLocks(s.node)]).toEqual([undefined, []]);
  expect([lastReport(s.node).outcome, signalsTo(s, "cni")]).toEqual(["cancelled", []]);
});

test("after a crash the successor returns the node, and does not go on with the drill", async () => {
  const s = await begin();
  const terminal = inTerminal(s.node, `${WHOLE_DRILL} --hold 3m`);
  await s.waitForEntry({ what: "SIGTERM" });
  await s.signalAgent("KILL");
  expect([await terminal.exited, terminal.shown]).toEqual([1, expect.stringContaining("went away in mid-drill")]);
  await waitUntilArmed(s.node);
  await s.waitUntilInService();
  await expectInService(s.node);
  expect([(await ksaJson(s.node, "report")).outcome, signalsTo(s, "cni")]).toEqual(["interrupted", []]);
});

test("with the agent dead for good, a timer returns the node to service, though not before the hold is over", async () => {
  const s = await begin(shortPeriods(1), { onTerm: 0 });
  const startMs = performance.now();
  await ksa(s.node, `${DRILL} --detach --hold 4s`);
  await s.waitForEntry({ what: "EXIT" });
  await s.killAgentForGood();
  await waitFor("the kubelet", () => s.node.isActive("kubelet"));
  // The budget, the hold, and the timer's own delay.
  expect(performance.now() - startMs).toBeGreaterThan(6000 + 4000 + 10_000);
  const isReturned = async () =>
    !s.node.list(STATE_DIR).includes("shutdown.json") && !(await s.node.object()).spec.unschedulable;
  await waitFor("the return", isReturned);
  await s.create(statefulSet("after", { nodeSelector: { "kubernetes.io/hostname": "node-a" } }));
  await s.startOf("after", startMs);
  expect(await s.node.isActive(AGENT_UNIT)).toBe(false);
});

test.each([
  ["logind announces", false, "logind"],
  ["bypasses logind", true, "bypassed-logind"],
])("a real shutdown that %s takes over in mid-hook, at once and for every pod", async (_, bypassLogind, trigger) => {
  const s = await begin(undefined, { preStop: execHook("sleep 4") }, pod("spared"));
  const terminal = inTerminal(s.node, `${DRILL} -l app=db --hold 3m`);
  await s.waitForEntry({ what: "PRESTOP" });
  await s.powerOff(undefined, { bypassLogind });

  expect(s.all({ what: "PRESTOP" })).toHaveLength(1);
  expect(s.when("db", "SIGTERM") - s.when("db", "PRESTOP")).toBeGreaterThan(3900);
  const times = [s.when("spared", "SIGTERM"), s.when("db", "SIGTERM"), s.when("db", "GONE"), s.when("cni", "SIGTERM")];
  expect(times).toEqual(times.toSorted((a, b) => a - b));
  expect(["db", "spared", "cni"].map((app) => s.endOf(app))).toEqual(["Terminated", "Terminated", "in place"]);
  expect(keptReports(s.node).slice(-2)).toMatchObject([
    { trigger: "drill", outcome: "interrupted", problems: [{ message: "a real shutdown took over" }] },
    { trigger, outcome: "clean" },
  ]);
  expect(await s.events(s.uid("db"))).toEqual([expect.objectContaining({ message: expect.stringMatching(/^Pod/) })]);
  await terminal.exited;
});

test("with the DaemonSet's container dead, the timer starts the kubelet, and that the agent, which returns the node", async () => {
  const s = await beginScenario(shortPeriods(1), { asPod: true });
  await s.start(1, statefulSet("db", { nodeSelector: { "kubernetes.io/hostname": "node-a" } }));
  await s.release.exec(s.node, "kubelet-shutdown-agent", ...`${DRILL} --detach --hold 4s`.split(" "));
  const { atMs } = await s.waitForEntry({ uid: s.uid("db"), what: "EXIT" });
  await s.node.sh("pkill -KILL --full '^/bin/sh /usr/bin/supervisor'");
  await s.startOf("db", atMs, 90_000);
  await s.waitUntilInService();
  await expectInService(s.node);
});
