import { beforeAll, expect, test } from "vitest";
import { lastReport } from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { conditionOf } from "../lab/timeline.ts";
import { container, daemonSet, deployment, hostPath, pod } from "../lab/workloads.ts";
import { beginScenario, explainFailures } from "./scenario.ts";

explainFailures();

const priorityClass = (value) => ({
  apiVersion: "scheduling.k8s.io/v1",
  kind: "PriorityClass",
  metadata: { name: `p${value}` },
  value,
});
const slow = { containers: [container("main", { onTerm: 1 })] };
const atPriority = (value, spec = slow) => pod(`priority${value}`, { ...spec, priorityClassName: `p${value}` });
const stubborn = { containers: [container("main", { onTerm: "ignore" })], terminationGracePeriodSeconds: 600 };

/** The apps of each stage, in the order in which they must stop. */
const ORDER = [
  ["priority0", "priority1", "static-ordinary"],
  ["priority2"],
  ["priority3"],
  ["priority4", "priority5"],
  ["csi", "by-rule"],
  ["cni", "by-annotation"],
  ["static-api"],
  ["static-etcd"],
];
const STATIC_PODS = {
  "static-ordinary": {},
  "static-api": { hostNetwork: true },
  "static-etcd": { hostNetwork: true, component: "etcd" },
};

let s;

beforeAll(async () => {
  s = await beginScenario({
    shutdownGracePeriodByPodPriority: [4, 3, 2, 1].map((priority) => ({ priority, shutdownGracePeriodSeconds: 5 })),
    rules: [{ selector: "app in (by-rule, by-annotation)", tier: "storage" }],
  });
  for (const [name, { component, ...spec }] of Object.entries(STATIC_PODS)) {
    const manifest = pod(name, { ...slow, ...spec, nodeName: undefined, affinity: undefined });
    Object.assign(manifest.metadata, { namespace: s.namespace, labels: { app: name, component } });
    s.node.write(`/etc/kubernetes/manifests/${name}.json`, manifest);
    s.afterwards(() => s.node.remove(`/etc/kubernetes/manifests/${name}.json`));
  }
  await s.create(...[0, 1, 2, 3, 4, 5].map(priorityClass));
  const dryRun = `/api/v1/namespaces/${s.namespace}/pods?dryRun=All`;
  await waitFor("admission to know them", () => s.controlPlane.send("POST", dryRun, atPriority(5)).then(() => true));
  await s.start(
    ORDER.flat().length,
    atPriority(0, stubborn),
    ...[1, 2, 3, 4, 5].map((value) => atPriority(value, value === 3 ? stubborn : slow)),
    daemonSet("csi", { ...slow, ...hostPath("/var/lib/kubelet/plugins/lab.csi") }),
    daemonSet("cni", { ...slow, ...hostPath("/etc/cni/net.d") }),
    deployment("by-rule", slow),
    pod("by-annotation", { ...slow, annotations: { "kubelet-shutdown-agent/tier": "network" } }),
  );
  await s.powerOff();
});

/** A static pod's containers report the UID of its file, not of its mirror, so these go by name. */
const when = (app, what) =>
  s.at({
    kind: "container",
    what,
    sinceMs: s.host("SHUTDOWN"),
    where: ({ name, node }) => node === "node-a" && name.startsWith(app),
  });

test.each(ORDER.slice(1).map((apps, index) => [apps, ORDER[index]]))(
  "%j get SIGTERM only when %j are gone",
  (apps, earlier) => {
    expect(Math.min(...apps.map((app) => when(app, "SIGTERM")))).toBeGreaterThan(
      Math.max(...earlier.map((app) => when(app, "GONE"))),
    );
  },
);

test.each(ORDER.filter((apps) => apps.length > 1).map((apps) => [apps]))("%j stop side by side", (apps) => {
  expect(Math.max(...apps.map((app) => when(app, "SIGTERM")))).toBeLessThan(
    Math.min(...apps.map((app) => when(app, "GONE"))),
  );
});

test("the first group gets its own time and borrows none", () => {
  expect(when("priority0", "GONE") - s.host("SHUTDOWN")).toBeGreaterThan(4500);
  expect(when("priority0", "GONE") - when("priority0", "SIGTERM")).toBeLessThan(7000);
});

test("a later group inherits the time that the one before it left unused", () => {
  // Its own five seconds would end well before the three groups' fifteen.
  expect(when("priority3", "GONE") - s.host("SHUTDOWN")).toBeGreaterThan(14_500);
  expect(when("priority3", "GONE") - s.host("SHUTDOWN")).toBeLessThan(18_000);
});

test("every pod is Terminated, and the API has all the others' statuses before a static pod on the host network stops", () => {
  const isOfDaemonSet = (app) => s.stopped(app).metadata.ownerReferences?.[0].kind === "DaemonSet";
  for (const app of ORDER.flat())
    expect([app, s.endOf(app)]).toEqual([app, isOfDaemonSet(app) ? "in place" : "Terminated"]);
  for (const app of ORDER.slice(0, -2).flat()) expect(s.stopped(app).atMs).toBeLessThan(when("static-api", "SIGTERM"));
  expect(lastReport(s.node).problems).toEqual([]);
});

test("a replica outside the workloads tier is not deleted", () => {
  expect(s.final("by-rule").metadata.deletionTimestamp).toBeUndefined();
});

test("after the boot the mirror pods are the same objects, running and unmarked, and the dead replica is gone", async () => {
  await s.boot();
  for (const app of Object.keys(STATIC_PODS)) {
    const mirror = await waitFor(`${app} to run`, async () =>
      (await s.pods(app)).find(({ status }) => status.phase === "Running"),
    );
    expect(mirror.metadata.uid).toBe(s.uid(app));
    expect([mirror.status.reason, conditionOf(mirror, "DisruptionTarget")]).toEqual([undefined, undefined]);
    expect(mirror.metadata.annotations).not.toHaveProperty(["kubelet-shutdown-agent/mark"]);
  }
  expect((await s.pods("by-rule")).map(({ metadata }) => metadata.uid)).not.toContain(s.uid("by-rule"));
});
