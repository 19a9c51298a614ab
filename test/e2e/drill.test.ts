import { beforeAll, describe, expect, test } from "vitest";
import { AGENT_UNIT, CONFIG_FILE, lockHolder } from "../lab/agent.ts";
import { using } from "../lab/csi/objects.ts";
import { waitFor } from "../lab/shell.ts";
import { conditionOf } from "../lab/timeline.ts";
import { container, daemonSet, deployment, execHook, hostPath, job, pod, statefulSet } from "../lab/workloads.ts";
import { grantReaderRole } from "./admission.ts";
import { withDisks } from "./disks.ts";
import { expectInService, findingOf, inTerminal, ksa, ksaJson, metricsOf } from "./operator.ts";
import { beginBehindProxy } from "./proxied.ts";
import { beginScenario, explainFailures, TERMINATED, withNodes } from "./scenario.ts";

explainFailures();
withNodes(2);

const UPSMON_CONF = "/etc/ups/upsmon.conf";
const PINNED = { nodeSelector: { "kubernetes.io/hostname": "node-a" } };
const kubeletPid = (s) => s.node.sh("systemctl show --property=MainPID --value kubelet");
const resultsOf = ({ guards }) => Object.fromEntries(guards.map(({ id, result }) => [id, result]));

let s, disks;

function budget(app, maxUnavailable) {
  const spec = { maxUnavailable, selector: { matchLabels: { app } } };
  return { apiVersion: "policy/v1", kind: "PodDisruptionBudget", metadata: { name: app }, spec };
}

describe("the guards", () => {
  let kubeletBefore;

  beforeAll(async () => {
    s = await beginScenario();
    const pair = deployment("pair", { ...PINNED, replicas: 2 });
    const cache = deployment("cache", { ...PINNED, volumes: [{ name: "scratch", emptyDir: {} }] });
    const frail = job("frail", PINNED);
    delete frail.spec.podFailurePolicy;
    await s.start(
      7,
      pod("bare"),
      deployment("only", PINNED),
      pair,
      cache,
      frail,
      job("hardy", PINNED),
      budget("only", 0),
      budget("pair", 1),
    );
    const allowed = () => s.kubectl("get", "pdb", "-o", "jsonpath={.items[*].status.currentHealthy}");
    await waitFor("the budgets' statuses", async () => (await allowed()) === "1 2");
    kubeletBefore = await kubeletPid(s);
  });

  test("without --confirm, a drill prints its plan and guards, and how to go on", async () => {
    const { status, stdout } = await ksa(s.node, "drill -l app=cache");
    expect([status, stdout]).toEqual([
      0,
      expect.stringMatching(/emptyDir volumes: \S+\/cache-\S+\s\(scratch\)[^]*bare-pods +passed[^]*--confirm node-a/),
    ]);
    expect(stdout).not.toMatch(/\/only-|\p{Cc}(?<!\n)/u);
  });

  test("a bare pod and a spent budget each refuse a drill, on the kubelet's credentials, until ignored by name", async () => {
    const refused = await ksaJson(s.node, "drill --confirm node-a");
    expect(refused).toMatchObject({ status: 1, started: false });
    expect(refused.guards).toMatchObject([
      { id: "bare-pods", result: "refused", pods: expect.arrayContaining([`${s.namespace}/bare`]) },
      { id: "disruption-budget", result: "refused", pods: [expect.stringContaining("/only-")] },
      { id: "long-hold", result: "passed" },
    ]);
    const half = await ksaJson(s.node, "drill --confirm node-a --ignore-guard bare-pods --hold 10m");
    expect([half.started, resultsOf(half)]).toEqual([
      false,
      { "bare-pods": "ignored", "disruption-budget": "refused", "long-hold": "refused" },
    ]);
  });

  test("two pods that may each go, but not both, are refused: as unchecked without the reader role, and then by their budget", async () => {
    expect(await ksaJson(s.node, "drill --confirm node-a -l app=pair")).toMatchObject({
      status: 1,
      guards: [{}, { result: "refused", message: expect.stringMatching(/cluster-reader\.yaml.*--ignore-guard/) }, {}],
    });
    expect((await ksaJson(s.node, "drill -l app=hardy")).guards[0].message).toContain("cluster-reader.yaml");
    await grantReaderRole(s);
    const guard = async () => (await ksaJson(s.node, "drill -l app=pair")).guards[1];
    await expect.poll(guard, { timeout: 20_000 }).toMatchObject({
      result: "refused",
      message: expect.stringContaining("allows 1 disruption"),
    });
  });

  test("a Job with no retry to spare refuses a drill, and doctor names it, unless its policy ignores the disruption", async () => {
    const barePods = async (app) => (await ksaJson(s.node, `drill -l app=${app}`)).guards[0];
    expect([await barePods("frail"), await barePods("hardy")]).toMatchObject([
      { result: "refused", message: expect.stringContaining("could fail for good") },
      { result: "passed" },
    ]);
    expect((await findingOf(s, "bare-pods")).message).toMatch(/fail the Job of \S+\/frail-\w+ for good/);
  });

  test.each([
    ["--confirm node-b", "this node is node-a"],
    ["--confirm node-a -l app=none", "no pod on this node matches"],
    ["--confirm node-a -l ''", "--selector is empty"],
  ])("drill %s is wrong usage", async (args, message) => {
    expect(await ksa(s.node, `drill ${args}`)).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
  });

  test("only root can reach the socket", async () => {
    const asNobody = "setpriv --reuid=nobody --regid=nogroup --clear-groups";
    const connect = `require("net").connect("/run/kubelet-shutdown-agent/control.sock", () => { console.log("open"); process.exit() }).on("error", ({ code }) => console.log(code))`;
    const probe = (who) => s.node.sh(`${who} /usr/lib/kubelet-shutdown-agent/node -e '${connect}'`);
    expect([await probe(asNobody), await probe("")]).toEqual(["EACCES", "open"]);
    expect(await s.node.trySh(`${asNobody} kubelet-shutdown-agent drill`)).toMatchObject({ status: 2 });
  });

  test("none of that has touched a pod, a budget or the kubelet", async () => {
    expect([s.touches(), await kubeletPid(s)]).toEqual([[], kubeletBefore]);
    expect(await s.kubectl("get", "pdb", "pair", "-o", "jsonpath={.status.disruptionsAllowed}")).toBe("1");
  });

  test("with both guards ignored the pods end, and the report says that they were", async () => {
    const { status, report } = await ksaJson(
      s.node,
      "drill --confirm node-a --ignore-guard bare-pods disruption-budget",
    );
    s.node.write("/root/saved.json", report);
    expect(await ksaJson(s.node, "report /root/saved.json")).toEqual(await ksaJson(s.node, "report"));
    expect([status, report.drill.ignoredGuards]).toEqual([0, ["bare-pods", "disruption-budget"]]);
    expect(["bare", "only"].map((app) => s.final(app).status.reason)).toEqual(["Terminated", "Terminated"]);
  });

  test("an agent that only observes, or none, refuses", async () => {
    await s.configure({ observeOnly: true });
    expect(await ksa(s.node, "drill --confirm node-a")).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("only observes"),
    });
    await s.node.sh(`systemctl stop ${AGENT_UNIT}`);
    const { status, stderr } = await ksa(s.node, "drill --confirm node-a");
    expect([status, stderr]).toEqual([1, expect.stringContaining("no agent answers")]);
  });
});

test("a guard refuses for a spared pod that tolerates little, and the cluster does evict it if that is ignored", async () => {
  s = await beginScenario();
  const tolerations = [{ key: "node.kubernetes.io/not-ready", effect: "NoExecute", tolerationSeconds: 1 }];
  const annotations = { "kubelet-shutdown-agent/tier": "storage" };
  await s.start(2, pod("impatient", { annotations, tolerations }), pod("ordinary", { annotations }));
  expect((await ksaJson(s.node, "drill")).guards[2]).toMatchObject({
    result: "refused",
    pods: [`${s.namespace}/impatient`],
  });
  const isEvicted = async (app) => (await s.pods(app))[0].metadata.deletionTimestamp !== undefined;
  await ksaJson(s.node, "drill --confirm node-a --ignore-guard long-hold --hold 1m --detach");
  await waitFor("the eviction", () => isEvicted("impatient"), 50_000).finally(() => ksa(s.node, "restore"));
  expect(await isEvicted("ordinary")).toBe(false);
});

describe("drills on a node with volumes, a driver and a network pod", () => {
  const signalled = () => s.all({ what: "SIGTERM" }).map(({ name }) => name.replace(/-.*/, ""));

  /** The pods of the last drill have been replaced. What follows is judged by itself. */
  async function settle() {
    await waitFor("five pods to be ready", async () => {
      const pods = (await s.pods()).filter(({ spec }) => spec.nodeName === "node-a");
      s.originals = pods.filter(
        (pod) => conditionOf(pod, "Ready")?.status === "True" && !pod.metadata.deletionTimestamp,
      );
      return pods.length === 5 && s.originals.length === 5;
    });
    s.sinceMs = s.powerOffMs = performance.now();
  }

  beforeAll(async () => {
    s = await beginScenario();
    await grantReaderRole(s);
    disks = await withDisks(s);
    await s.start(
      5,
      ...(await disks.claim("db")),
      ...(await disks.claim("other")),
      statefulSet("db", { ...using("db", { subPath: "db", onTerm: 1, preStop: execHook() }), ...PINNED }),
      statefulSet("other", { ...using("other"), ...PINNED }),
      deployment("web", PINNED),
      daemonSet("cni", hostPath("/etc/cni/net.d")),
    );
  });

  test("--selector stops those pods and frees their volumes, and the rest stay in traffic", async () => {
    await settle();
    const { status, report } = await ksaJson(s.node, "drill --confirm node-a --selector app=db");
    expect([status, signalled(), report.volumes.map(({ result }) => result)]).toEqual([0, ["db"], ["released"]]);
    await expectInService(s.node);
    expect(s.all(disks.step("UNPUBLISH", "other"))).toEqual([]);
    const unready = ({ what }) => !/ready$|^Ready=True/.test(what);
    for (const app of ["other", "web"]) expect(s.all({ kind: "pod", uid: s.uid(app), where: unready })).toEqual([]);
    expect(s.all({ kind: "node", name: "node-a", where: unready })).toEqual([]);
  });

  describe("the default drill, in a terminal, with a hold", () => {
    let terminal, holder, during, exitStatus;

    beforeAll(async () => {
      await settle();
      holder = await lockHolder(s.node);
      terminal = inTerminal(s.node, "drill --confirm node-a --hold 4s --reason 'ticket <b>7</b>'");
      await terminal.waitFor(/stays as it is/);
      during = {
        column: await s.statusColumn(),
        node: await s.node.object(),
        kubelet: await s.node.isActive("kubelet"),
        second: await ksa(s.node, "drill --confirm node-a"),
        report: await ksa(s.node, "report"),
      };
      exitStatus = await terminal.exited;
    });

    test("ends only once the node is Ready and armed, and has held the same lock throughout", async () => {
      await expectInService(s.node);
      expect([exitStatus, await lockHolder(s.node), s.all({ kind: "host" })]).toEqual([0, holder, []]);
    });

    test("runs the real sequence through the volumes tier, and no further", () => {
      expect(signalled().sort()).toEqual(["db", "other", "web"]);
      const times = [s.when("db", "PRESTOP"), s.when("db", "GONE"), s.at(disks.step("UNSTAGE", "db"))];
      expect(times).toEqual(times.toSorted((a, b) => a - b));
      expect(s.final("db").status).toMatchObject({ phase: "Failed", reason: "Terminated", message: TERMINATED });
    });

    test("holds the node as a shutdown leaves it, and takes no second drill meanwhile", () => {
      expect([during.kubelet, during.node.spec.unschedulable]).toEqual([false, true]);
      expect(conditionOf(during.node, "Ready")).toMatchObject({ status: "False", message: "node is shutting down" });
      expect(Object.values(during.column)).toContain("Terminated");
      for (const { status, stderr } of [during.second, during.report])
        expect([status, stderr]).toEqual([1, expect.stringContaining("under way")]);
    });

    test("shows each tier and pod as it goes, in colour, and then a verdict", () => {
      const colourless = terminal.shown.replace(/\p{Cc}\[[\d;]*[mK]/gu, "");
      expect(colourless).not.toBe(terminal.shown);
      expect(colourless).toMatch(
        /workloads\/0: stopping 3 pods[^]*waiting for 1 pod: \S+db-0[^]*db-0: stopped in [^]*return: [^]*Verdict: passed[^]*Suggested budget[^]*does not prove/,
      );
    });

    test("is in the report, the metrics and the Events as a drill", async () => {
      const report = await ksaJson(s.node, "report");
      expect(report).toMatchObject({ trigger: "drill", outcome: "clean", drill: { reason: "ticket <b>7</b>" } });
      const good = async () => (await metricsOf(s.node)).last_good_drill_timestamp_seconds;
      await expect.poll(good).toBe(Date.parse(report.startedAt) / 1000);
      expect(await s.events(s.uid("db"))).toEqual([
        { type: "Normal", reason: "Terminated", message: `Drill: ${TERMINATED}` },
      ]);
      const ofDrills = await s.controlPlane.kubectl(["get", "events", "-A", "-l", "kubelet-shutdown-agent/drill=true"]);
      expect(ofDrills).toMatch(/ShutdownDrill .*ticket <b>7<\/b>/);
      expect(ofDrills).toMatch(/ShutdownDrillEnded .*clean. Pods: 3 stopped/);
    });
  });

  test("--through network goes on in order, the pods and their data come back, and plan and doctor share its suggestion, a valid file", async () => {
    await settle();
    s.node.write(
      UPSMON_CONF,
      'MONITOR ups@localhost 1 a b primary\nSHUTDOWNCMD "kubelet-shutdown-agent poweroff --within 20s"\n',
    );
    s.afterwards(() => s.node.remove(UPSMON_CONF));
    const { status, verdict } = await ksaJson(s.node, "drill --confirm node-a --through network");
    const times = [s.at(disks.step("UNSTAGE", "db")), s.when("driver", "SIGTERM"), s.when("cni", "SIGTERM")];
    expect([status, times]).toEqual([0, times.toSorted((a, b) => a - b)]);
    const diary = await s.waitForEntry({ what: "DIARY", name: "db-0" });
    expect(diary.detail).toBe(`${"start,exit,".repeat(3)}start,`);
    await settle();

    const { remedy } = await ksaJson(s.node, "plan");
    const { fix } = await findingOf(s, "grace");
    s.node.remove(UPSMON_CONF);
    expect(verdict.suggestion).toMatchObject({ batteryMs: 20_000, budgetMs: remedy.budgetMs, config: remedy.config });
    expect([...new Set(remedy.pods.map(({ basis }) => basis))]).toEqual(["measured"]);
    expect(fix).toContain(`Suggested budget: ${remedy.budgetMs / 1000}s, within the battery's 20s`);

    s.node.write(CONFIG_FILE, verdict.suggestion.config);
    expect((await ksaJson(s.node, "config check")).budgetSeconds).toBe(verdict.suggestion.budgetMs / 1000);
  });
});

describe("behind a proxy", () => {
  let proxy;
  const isSide = ({ url }) => /leases|dryRun|subjectaccessreviews|subjectrules/.test(url);

  beforeAll(async () => {
    ({ s, proxy } = await beginBehindProxy());
    const slow = { containers: [container("main", { onTerm: 1 })], ...PINNED };
    await s.start(2, statefulSet("db", slow), deployment("web", { ...slow, terminationGracePeriodSeconds: 9 }));
  });

  test("--no-api stops the pods without a write to the API, passes, and delivers the statuses at the return", async () => {
    const terminal = inTerminal(s.node, "drill --confirm node-a --no-api -l app=db --hold 1s");
    await terminal.waitFor(/start.*stopping the kubelet/);
    const sinceMs = performance.now();
    await terminal.waitFor(/stays as it is/);
    expect(proxy.requests.filter((request) => request.atMs > sinceMs && !isSide(request))).toEqual([]);
    expect([s.when("db", "EXIT") > sinceMs, s.all({ where: ({ what }) => /cordoned|disruption/.test(what) })]).toEqual([
      true,
      [],
    ]);
    expect([await terminal.exited, s.final("db").status.reason]).toEqual([0, "Terminated"]);
  });

  test("Events that hang hold up no status, and the drill passes", async () => {
    proxy.fault = ({ url }) => (url.includes("/events") ? "hang" : undefined);
    const { status } = await ksaJson(s.node, "drill --confirm node-a -l app=web");
    const hung = proxy.requests.find(({ fault }) => fault === "hang");
    // A request is given up after five seconds, so a status that had waited for one would come later than that.
    expect([status, hung.atMs < s.final("web").atMs, s.final("web").atMs - hung.atMs < 4500]).toEqual([0, true, true]);
  });
});
