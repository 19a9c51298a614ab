import { expect, test } from "vitest";
import { installAgent, lastReport, READER_ROLE, STATE_DIR } from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { startSingleNode } from "../lab/static-control-plane.ts";
import { asList, container, deployment, job, statefulSet } from "../lab/workloads.ts";
import { expectJobsRunAgain, interruptibleJobs } from "./jobs.ts";
import { expectInService, ksaJson } from "./operator.ts";
import { beginScenario, explainFailures, isTerminal } from "./scenario.ts";

explainFailures();

const APPS = ["web", "db", "batch"];

test("on a node that runs the control plane, statuses come first, then the API server, then etcd; it all comes back, also from a drill, and with Jobs that the API never heard the end of", async () => {
  const s = await beginScenario();
  const node = await s.during("setUp", () => startSingleNode({ lab: s.node.lab, timeline: s.timeline, name: "solo" }));
  const { controlPlane } = node;
  s.afterwards(() => node.isUp && node.powerOff().then(() => node.waitUntilOff()));
  await installAgent(node);
  await controlPlane.kubectl(["apply", "-f", "-"], node.read(READER_ROLE));
  const slow = { containers: [container("main", { onTerm: 2 })] };
  await controlPlane.kubectl(
    ["create", "-f", "-"],
    asList([deployment("web", slow), statefulSet("db", slow), job("batch")]),
  );
  const running = async () =>
    (await controlPlane.get("/api/v1/pods")).items.filter(({ status }) => status.phase === "Running");
  const pods = await waitFor("all pods and mirrors to run", async () => (await running()).length === 7 && running());
  expect(pods.map(({ spec }) => spec.priority ?? 0)).toEqual(Array(7).fill(0));

  const watching = new AbortController();
  await s.timeline.followCluster(controlPlane, watching.signal);
  s.sinceMs = performance.now();
  await node.powerOff();
  const apiStop = await s.waitForEntry({ what: "SIGTERM", name: "kube-apiserver-solo" });
  // The API server would wait for these watches.
  watching.abort();
  await node.waitUntilOff();

  for (const app of APPS) {
    const { uid } = pods.find(({ metadata }) => metadata.labels.app === app).metadata;
    const [final] = s.all({ kind: "pod", uid, where: isTerminal });
    expect([app, final.object.status.reason, final.atMs < apiStop.atMs]).toEqual([app, "Terminated", true]);
  }
  const when = (name, what) => s.at({ kind: "container", name: `${name}-solo`, what });
  expect(when("etcd", "SIGTERM")).toBeGreaterThan(when("kube-apiserver", "EXIT"));
  expect(when("kube-apiserver", "EXIT") - apiStop.atMs).toBeLessThan(20_000);
  expect(when("etcd", "EXIT")).toBeLessThan(s.at({ node: "solo", what: "UNLOCKED" }));
  expect(lastReport(node)).toMatchObject({ outcome: "clean", problems: [] });

  await node.boot();
  await node.waitUntilReady();
  await waitFor("the agent's return", () => !node.list(STATE_DIR).includes("shutdown.json"), 120_000);
  await expect.poll(async () => (await running()).length, { timeout: 120_000, interval: 1000 }).toBe(7);
  expect((await node.object()).spec.unschedulable).toBeUndefined();

  s.sinceMs = performance.now();
  const { status, report } = await ksaJson(node, "drill --confirm solo --through etcd");
  expect([status, report.problems]).toEqual([0, []]);
  expect(when("etcd", "START")).toBeGreaterThan(when("etcd", "EXIT"));
  await expectInService(node);

  s.sinceMs = performance.now();
  await controlPlane.kubectl(["create", "-f", "-"], asList(interruptibleJobs()));
  for (const name of ["never", "on-failure"]) await s.startOf(name, s.sinceMs);
  await node.sh("pkill -STOP --full '^[^ ]*/kube-apiserver '");
  await node.powerOff();
  await s.waitForEntry({ what: "SIGTERM", name: "kube-apiserver-solo" });
  await node.sh("pkill -KILL --full '^[^ ]*/kube-apiserver '");
  await node.waitUntilOff();
  const bootMs = performance.now();
  await node.boot();
  await expectJobsRunAgain(s, controlPlane, "default", bootMs);
}, 500_000);
