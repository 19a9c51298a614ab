/** What must hold of the power cut in lab/power-cut-story.ts, whatever the agent's form and the control plane's place. */
import { expect } from "vitest";
import { lastReport } from "../lab/agent.ts";
import { recordsOf } from "../lab/ledger.ts";
import { BATCH_PODS, isOfBatch, PowerCut } from "../lab/power-cut-story.ts";
import { conditionOf } from "../lab/timeline.ts";
import { grantReaderRole } from "./admission.ts";

const staying = (pods) => pods.filter((pod) => !isOfBatch(pod));
const places = (pods) => pods.map(({ metadata, spec }) => `${metadata.name} ${metadata.uid} ${spec.nodeName}`).sort();

export async function preparePowerCut(s, shutdownCommand?) {
  const story = new PowerCut(s);
  await grantReaderRole(s);
  await s.during("setUp", () => story.prepare(shutdownCommand));
  s.afterwards(story.ups.disconnect);
  return story;
}

/** On all nodes, each group's containers have exited by themselves before any of the next group gets its SIGTERM. */
export function expectOrder(story, ...groups) {
  const times = (apps, what) => apps.flatMap((app) => story.all(app, what)).map(({ atMs }) => atMs);
  for (const [index, apps] of groups.entries()) {
    const [signals, exits] = [times(apps, "SIGTERM"), times(apps, "EXIT")];
    expect([apps, signals.length > 0, exits.length]).toEqual([apps, true, signals.length]);
    if (index > 0)
      expect(Math.min(...signals), `${apps}`).toBeGreaterThan(Math.max(...times(groups[index - 1], "EXIT")));
  }
}

export async function expectOrderlyShutdown(s, story) {
  let table;
  await s.takeDown(s.nodes, async () => (table = await story.cut()));

  expectOrder(story, ["writer", "web", "batch"], ["ledger"], ["cni"]);
  const lastExitMs = story.all("cni", "EXIT").at(-1).atMs;
  for (const node of s.nodes) expect(s.host("UNLOCKED", node), node.name).toBeGreaterThan(lastExitMs);
  expect(story.refused()).toEqual([]);
  const [signal] = story.all("writer", "SIGTERM");
  expect(story.acknowledged().filter(({ atMs }) => atMs > signal.atMs).length).toBeGreaterThanOrEqual(3);

  expect(s.all({ what: "START", sinceMs: story.cutMs })).toEqual([]);
  for (const pod of story.originals) {
    const { name, uid } = pod.metadata;
    const { status, metadata } = s.all({ kind: "pod", uid }).at(-1).object;
    expect([
      name,
      status.phase,
      status.containerStatuses[0].state.terminated?.reason,
      metadata.deletionTimestamp,
    ]).toEqual([name, isOfBatch(pod) ? "Failed" : "Running", "Terminated", undefined]);
    // A control plane on the nodes may be gone before kubectl has asked about the last tier.
    if (metadata.labels.app !== "cni") expect(table).toMatch(new RegExp(`^${name} +0/1 +Terminated `, "m"));
  }

  const reports = s.nodes.map(lastReport);
  for (const report of reports) {
    expect(report).toMatchObject({ outcome: "clean", problems: [], declared: { cluster: true, withinMs: 60_000 } });
    expect(report.waits.map(({ ending }) => ending)).not.toContain("time");
  }
  const waitOf = (report, step) => report.waits.find((wait) => wait.step === step);
  expect(waitOf(reports[1], "storage")).toMatchObject({ ending: "passed" });
  expect(waitOf(reports[1], "storage").peers).toContainEqual({ node: "node-c", step: "workloads" });
  expect(waitOf(reports[0], "network").peers.map(({ node }) => node)).toContain("node-b");
}

export async function expectColdStart(s, story, lateMs?) {
  const pods = await story.coldStart(lateMs);

  expect(places(staying(pods))).toEqual(places(staying(story.originals)));
  const kept = new Set(await recordsOf(s.nodes[1]));
  expect(story.acknowledged().filter(({ detail }) => !kept.has(detail))).toEqual([]);

  const batch = story.all("batch", "START");
  expect(batch).toHaveLength(BATCH_PODS);
  expect(new Set(batch.map(({ node }) => node))).not.toEqual(new Set(["node-b"]));
  const lateBootMs = s.host("BOOT", s.nodes[2]);
  const where = ({ object }) => !object.spec.unschedulable;
  const uncordonsMs = s.nodes.map(({ name }) => s.at({ kind: "node", name, sinceMs: story.offMs, where }));
  expect(Math.min(...uncordonsMs, batch[0].atMs)).toBeGreaterThan(lateBootMs);
  expect(Math.max(...uncordonsMs) - Math.min(...uncordonsMs)).toBeLessThan(5000);

  await expect.poll(() => marksLeft(story), { timeout: 20_000 }).toEqual([]);
}

async function marksLeft(story) {
  const ofPods = staying(await story.pods()).map(({ metadata, status }) => [
    metadata.name,
    status.reason,
    status.message,
    conditionOf({ status }, "DisruptionTarget")?.type,
  ]);
  const ofNodes = story.nodes.map(async (node) => {
    const [object, lease] = [await node.object(), await node.lease()];
    const step = lease.metadata.labels?.["kubelet-shutdown-agent/step"];
    return [
      node.name,
      object.spec.unschedulable && "cordon",
      ...(object.spec.taints ?? []).map(({ key }) => key),
      conditionOf(object, "GracefulNodeShutdownInProgress")?.type,
      "kubelet-shutdown-agent/cordoned" in object.metadata.annotations && "the cordon's annotation",
      step !== "armed" && `the step ${step}`,
    ];
  });
  return [...ofPods, ...(await Promise.all(ofNodes))].flatMap(([name, ...marks]) =>
    marks.filter(Boolean).map((mark) => `${name}: ${mark}`),
  );
}
