import { expect, test } from "vitest";
import { lastReport, STATE_DIR } from "../lab/agent.ts";
import { using } from "../lab/csi/objects.ts";
import { waitFor } from "../lab/shell.ts";
import { conditionOf } from "../lab/timeline.ts";
import { container, daemonSet, deployment, hostPath, pod, statefulSet } from "../lab/workloads.ts";
import { backend, grantReaderRole, ON, register } from "./admission.ts";
import { withDisks } from "./disks.ts";
import { ksa } from "./operator.ts";
import { beginScenario, explainFailures, isTerminal, TERMINATED, withNodes } from "./scenario.ts";

explainFailures();
withNodes(2);

const wish = (value) => ({ annotations: { "kubelet-shutdown-agent/restart-in-place": value } });
const ON_NODE_A = { nodeSelector: { "kubernetes.io/hostname": "node-a" } };
const WITH_EMPTY_DIR = {
  containers: [container("main", { diary: "/cache/diary", volumeMounts: [{ name: "cache", mountPath: "/cache" }] })],
  volumes: [{ name: "cache", emptyDir: {} }],
};

test("pods that ask for it keep their object, their emptyDir and their attached volume, and run again after the boot", async () => {
  const s = await beginScenario({ rules: [{ selector: "app=db", restartInPlace: true }] });
  const disks = await withDisks(s);
  await s.start(
    5,
    ...(await disks.claim("data")),
    statefulSet("db", using("data")),
    pod("bare", { ...WITH_EMPTY_DIR, ...wish("true") }),
    deployment("web", { ...WITH_EMPTY_DIR, ...ON_NODE_A }),
    daemonSet("opted-out", { ...hostPath("/etc/cni/net.d"), ...wish("false") }),
  );
  await s.powerOff();

  const { outcome, pods } = lastReport(s.node);
  const why = (app) => pods.find(({ uid }) => uid === s.uid(app)).restartInPlace;
  expect([outcome, ...["db", "bare", "driver", "web", "opted-out"].map(why)]).toEqual([
    "clean",
    "matches rules[0]",
    "is annotated kubelet-shutdown-agent/restart-in-place",
    "is a DaemonSet's pod in the storage tier",
    undefined,
    undefined,
  ]);
  const [db] = await s.pods("db");
  expect([db.status.phase, db.status.reason, db.status.containerStatuses[0].state.terminated.reason]).toEqual([
    "Running",
    undefined,
    "Terminated",
  ]);
  expect([conditionOf(db, "DisruptionTarget").message, conditionOf(db, "Ready").status]).toEqual([TERMINATED, "False"]);
  expect(await s.statusColumn()).toMatchObject({ "db-0": "Terminated", bare: "Terminated" });
  expect(s.final("opted-out").status.reason).toBe("Terminated");
  expect(s.at(disks.step("UNSTAGE", "data"))).toBeLessThan(s.when("driver", "SIGTERM"));

  await s.boot();
  const diaryOf = (app) =>
    s.waitForEntry({ what: "DIARY", sinceMs: s.host("BOOT"), where: ({ name }) => name.startsWith(app) });
  expect(await diaryOf("db")).toMatchObject({ uid: s.uid("db"), detail: "start,exit,start," });
  expect(await diaryOf("bare")).toMatchObject({ uid: s.uid("bare"), detail: "start,exit,start," });
  expect(await diaryOf("web")).toMatchObject({ detail: "start," });
  expect(s.all(disks.step("DETACH", "data"))).toEqual([]);
  await expect.poll(() => s.statusColumn(), { timeout: 30_000 }).toMatchObject({ "db-0": "Running", bare: "Running" });
  expect((await ksa(s.node, "report")).stdout).toMatch(/In place +\S+\/db-0: restarts here, as it matches rules\[0\]/);
});

test("with another node in service, the backend of a webhook on Node updates moves there, unless it is pinned here", async () => {
  const s = await beginScenario();
  await grantReaderRole(s);
  const recreated = deployment("recreated", { containers: [container("main", { onTerm: 3 })] });
  recreated.spec.strategy = { type: "Recreate" };
  await s.start(3, recreated, ...(await backend(s, "free")), ...(await backend(s, "pinned", ON_NODE_A)));
  await register(s, "free", [ON.nodeUpdates]);
  await register(s, "pinned", [ON.nodeUpdates]);
  await s.powerOff();
  expect(await s.startOf("free", s.powerOffMs)).toMatchObject({ node: "node-b" });
  expect(s.all({ kind: "pod", uid: s.uid("pinned"), where: isTerminal })).toEqual([]);
  // As the docs warn, that strategy does not hold a replica's replacement back.
  const replacedMs = s.at({
    kind: "pod",
    change: "ADDED",
    sinceMs: s.powerOffMs,
    where: ({ name }) => name.startsWith("recreated-"),
  });
  expect(replacedMs).toBeLessThan(s.when("recreated", "EXIT"));

  await s.boot();
  expect(await s.startOf("pinned", s.host("BOOT"))).toMatchObject({ uid: s.uid("pinned") });
  expect((await s.node.object()).spec.unschedulable).toBeUndefined();
});

test("the webhooks are kept, so a shutdown without the API does not end their backend after the boot", async () => {
  const s = await beginScenario();
  await grantReaderRole(s);
  await s.start(2, statefulSet("db"), ...(await backend(s, "guard")));
  await register(s, "guard", [ON.newPods]);
  await s.configure();
  await waitFor("the webhooks on disk", () => s.node.read(`${STATE_DIR}/webhooks.json`).includes("guard.lab.invalid"));
  s.afterwards(() => s.node.reconnectApi());
  await s.node.cutOffApi();
  await s.powerOff();
  await s.node.reconnectApi();

  await s.boot();
  expect(s.final("db").status.reason).toBe("Terminated");
  expect(await s.startOf("guard", s.host("BOOT"))).toMatchObject({ uid: s.uid("guard") });
  expect((await s.startOf("db", s.host("BOOT"))).uid).not.toBe(s.uid("db"));
});
