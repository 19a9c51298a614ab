import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { lastReport } from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { daemonSet, hostPath, statefulSet } from "../lab/workloads.ts";
import { askAgent } from "./operator.ts";
import { beginScenario, BOTH_FORMS, explainFailures } from "./scenario.ts";

explainFailures();

/** The agent's own sandbox has /etc read-only, and its pod does not have the host's. */
const NOTES = "/etc/hook-notes";
const hook = (name, when, script, timeout = "20s") => ({
  name,
  when,
  command: ["sh", "-ec", `cat >>${NOTES}/facts\n${script}`],
  timeout,
});

const HOOKS = [
  hook(
    "switch",
    "before-workloads",
    `kubectl get node "$SHUTDOWN_NODE" --output 'jsonpath={.spec.unschedulable} '
    kubectl --namespace "$(cat ${NOTES}/namespace)" exec db-0 -- sh -c 'echo PRESTOP >/tmp/report; echo exec works'
    touch ${NOTES}/waiting; until [ -e ${NOTES}/go-on ]; do sleep 0.1; done`,
    "40s",
  ),
  hook(
    "hang",
    "before-storage",
    "trap '' TERM; setsid sleep 7001 & yes | head -c 3000000; echo stuck; sleep 7002",
    "3s",
  ),
  hook("leave", "before-network", "setsid sleep 7003 & echo no luck >&2; exit 3"),
  hook("last", "after-pods", "pgrep -fc '^sleep 700' || true"),
  hook("back", "after-return", "kubectl get node node-a --output 'jsonpath=cordon:{.spec.unschedulable}'"),
];

async function prepare(form, hooks) {
  const s = await beginScenario({ hooks }, form);
  const { node, controlPlane } = s;
  copyFileSync(JSON.parse(process.env.KSA_LAB_PARTS).binaries.kubectl, join(node.root, "usr/local/bin/kubectl"));
  await node.sh(`rm -rf ${NOTES}; chmod +x /usr/local/bin/kubectl`);
  node.write("/root/.kube/config", readFileSync(controlPlane.adminKubeconfig, "utf8"));
  node.write(`${NOTES}/namespace`, s.namespace);
  await s.start(2, statefulSet("db"), daemonSet("cni", hostPath("/etc/cni/net.d")));
  return s;
}

const factsOf = ({ node }) => node.read(`${NOTES}/facts`).trim().split("\n").map(JSON.parse);

describe.each(BOTH_FORMS)("the hooks of %s, whose agent is killed in the first", (_, form) => {
  let s, report, planned, killedAtMs, wentOnAtMs;
  const reported = (name) => report.hooks.find((one) => one.name === name);

  beforeAll(async () => {
    s = await prepare(form, HOOKS);
    planned = (await askAgent(s, "plan")).hooks;
    await s.powerOff(async () => {
      await waitFor("the first hook", () => s.node.list(NOTES).includes("waiting"));
      await s.signalAgent("KILL");
      killedAtMs = performance.now();
      await s.waitForLog(/died|crashed/);
      wentOnAtMs = performance.now();
      s.node.write(`${NOTES}/go-on`, "");
    });
    await s.boot();
    report = lastReport(s.node);
  });

  test("are in the plan, and each runs once, on the host, with the facts", () => {
    const names = HOOKS.map(({ name }) => name);
    expect([planned.map(({ name }) => name), factsOf(s).map(({ hook }) => hook)]).toEqual([names, names]);
    const [first, , , last, back] = factsOf(s);
    expect(first).toMatchObject({ node: "node-a", startedAt: report.startedAt, drill: false, cluster: false });
    expect(last.pods).toContainEqual({ namespace: s.namespace, name: "db-0", result: "terminated", killed: false });
    expect(back).toMatchObject({ outcome: "degraded", rebooted: true });
  });

  test("the first has the cordon and a kubelet, and the next process waits for it", () => {
    expect(reported("switch")).toMatchObject({ result: "ok", exitCode: 0, output: "true exec works\n" });
    const times = [s.when("db", "PRESTOP"), killedAtMs, wentOnAtMs, s.when("db", "SIGTERM")];
    expect(times).toEqual(times.toSorted((a, b) => a - b));
  });

  test("one that hangs is killed, leaves the end of its output, and keeps no pod from its turn", () => {
    const { result, output, startMs, endMs } = reported("hang");
    expect([result, output.length, output.slice(-10)]).toEqual(["timeout", 2000, "y\ny\nstuck\n"]);
    expect(endMs - startMs).toBeGreaterThanOrEqual(2990);
    expect(s.when("cni", "SIGTERM") - s.when("db", "EXIT")).toBeGreaterThan(3000);
    expect(s.endOf("cni")).toBe("in place");
  });

  test("no child outlives a hook, whether that was killed or has exited", () => {
    expect(reported("leave")).toMatchObject({ result: "failed", exitCode: 3, output: "no luck\n" });
    expect(reported("last")).toMatchObject({ result: "ok", output: "0\n" });
  });

  test("the last follows the uncordon, and is added to the report", () => {
    expect(reported("back")).toMatchObject({ result: "ok", output: "cordon:" });
  });

  if (form.asPod) return;
  test("a drill runs those that it reaches, and tells them so", async () => {
    await s.startOf("db", s.host("OFF"));
    const { status, report, verdict } = await askAgent(s, "drill --confirm node-a");
    const told = factsOf(s).slice(HOOKS.length);
    expect(told).toMatchObject([
      { hook: "switch", drill: true },
      { hook: "back", drill: true, rebooted: false },
    ]);
    expect([status, report.hooks.map(({ result }) => result)]).toEqual([0, ["ok", "ok"]]);
    expect(verdict.notProven).toContain("the hooks that did not run: hang, leave, last");
  });
});
