import fc from "fast-check";
import { describe, expect, test } from "vitest";
import * as nodes from "../../../src/kube/node-patches.ts";
import { basisOfFinalPatch, finalPatch, unmarkPatch } from "../../../src/kube/pod-patches.ts";
import { readPod, readPodList } from "../../../src/kube/read-pod.ts";
import { podsFile } from "../../../src/model/formats.ts";
import { planShutdown } from "../../../src/plan/plan.ts";
import { parseTaint } from "../../../src/plan/taints.ts";
import { settingsOf, SITE } from "../support/pods.ts";

const NOW = new Date("2026-01-02T03:04:05.678Z");

const POD = {
  metadata: {
    namespace: "shop",
    name: "db-0",
    uid: "u1",
    labels: { app: "db" },
    annotations: { "kubelet-shutdown-agent/keep": "" },
    ownerReferences: [
      { kind: "Other", uid: "o0" },
      { kind: "StatefulSet", uid: "o1", controller: true },
    ],
  },
  spec: {
    priority: 7,
    terminationGracePeriodSeconds: 12,
    restartPolicy: "Always",
    initContainers: [
      { name: "setup", image: "i" },
      { name: "proxy", image: "i", restartPolicy: "Always" },
    ],
    containers: [{ name: "main", image: "i", env: [{ name: "PASSWORD", value: "hunter2" }] }],
    volumes: [
      { name: "a", emptyDir: {} },
      { name: "b", hostPath: { path: "/srv" } },
    ],
  },
  status: {
    phase: "Running",
    conditions: [
      { type: "Ready", status: "True" },
      { type: "example.com/gate", status: "True" },
    ],
    initContainerStatuses: [
      {
        name: "setup",
        ready: true,
        containerID: "containerd://s",
        state: { terminated: { exitCode: 0, reason: "Completed" } },
      },
    ],
    containerStatuses: [
      {
        name: "main",
        ready: true,
        restartCount: 2,
        containerID: "containerd://m",
        state: { running: {} },
        fromTheFuture: 1,
      },
    ],
  },
};

const NODE = {
  metadata: {
    name: "n",
    annotations: { "kubelet-shutdown-agent/cordoned": "t", "kubelet-shutdown-agent/taints": "own=v:NoSchedule" },
    managedFields: [{ manager: "kubelet", fieldsV1: {} }],
  },
  spec: {
    unschedulable: true,
    taints: [
      { key: "own", value: "v", effect: "NoSchedule" },
      { key: "theirs", effect: "NoExecute", timeAdded: "then" },
    ],
  },
  status: { conditions: [{ type: "Ready", status: "True" }, { ...nodes.SHUTTING_DOWN }] },
};

const exit = (name, id, stoppedByAgent) => ({
  name,
  id,
  attempt: 2,
  code: 0,
  reason: "Completed",
  stoppedByAgent,
  finishedAt: NOW.toISOString(),
});
const TERMINATED = {
  kind: "terminated",
  message: "m",
  containers: [exit("main", "m", true), exit("setup", "s", false)],
};

/** `value` with fields dropped, nulled, mistyped or added, and nulls slipped into lists. */
function damaged(value, protectedKeys = []) {
  if (Array.isArray(value))
    return fc.tuple(...value.map((item) => damaged(item))).map((items) => [null, ...items, null]);
  if (typeof value !== "object") return fc.constant(value);
  const junk = fc.constantFrom(undefined, null, [], {}, [null], 5, "text", true);
  const fields = Object.entries(value).map(([key, child]) => {
    const whole = damaged(child, key === "metadata" ? protectedKeys : []);
    return [
      key,
      protectedKeys.includes(key) ? whole : fc.oneof({ arbitrary: whole, weight: 6 }, { arbitrary: junk, weight: 1 }),
    ];
  });
  return fc.record({ ...Object.fromEntries(fields), unknownField: junk });
}

describe("pods", () => {
  const NOT_READY = { key: "node.kubernetes.io/not-ready", operator: "Exists", effect: "NoExecute" };
  test.each([
    [[{ ...NOT_READY, tolerationSeconds: 300 }], 300_000],
    [[NOT_READY], undefined],
    [[{ operator: "Exists" }, { ...NOT_READY, tolerationSeconds: 5 }], undefined],
    [[{ key: NOT_READY.key, tolerationSeconds: 7 }], 7000],
    [[{ ...NOT_READY, tolerationSeconds: -1 }], 0],
    [[{ ...NOT_READY, effect: "NoSchedule" }], 0],
    [[{ ...NOT_READY, operator: "Equal", value: "other" }], 0],
    [[{ ...NOT_READY, key: "node.kubernetes.io/unreachable" }], 0],
  ])("with the tolerations %j, one stays on a node that is not Ready for %s ms", (tolerations, ms) => {
    expect(readPod({ ...POD, spec: { tolerations } }).notReadyToleranceMs).toBe(ms);
  });

  test("a whole one is read, without its environment", () => {
    expect(readPod(POD)).toEqual({
      traits: { ports: [], privileged: false, capabilities: [], images: ["i"] },
      namespace: "shop",
      name: "db-0",
      uid: "u1",
      runtimeUid: "u1",
      source: "api",
      labels: { app: "db" },
      owner: { kind: "StatefulSet", uid: "o1" },
      priority: 7,
      graceMs: 12_000,
      hostNetwork: false,
      hostPaths: ["/srv"],
      externalStorage: false,
      containers: [
        ["setup", "init"],
        ["proxy", "sidecar"],
        ["main", "main"],
      ].map(([name, role]) => ({ name, role, restartPolicy: "Always" })),
      keep: true,
      emptyDirs: ["a"],
      notReadyToleranceMs: 0,
      started: true,
      ready: true,
      terminal: false,
      deleting: false,
    });
  });

  test.each(["persistentVolumeClaim", "ephemeral", "nfs", "csi", "kindOfTheFuture"])(
    "a volume of kind %s is external storage",
    (kind) => {
      expect(readPod({ ...POD, spec: { volumes: [null, { name: "v", [kind]: {} }] } }).externalStorage).toBe(true);
    },
  );

  test("null items in a list cost no pod", () => {
    expect(readPodList({ items: [null, POD, {}, 5] }).map(({ uid }) => uid)).toEqual(["u1"]);
    expect(readPodList({ items: null })).toEqual([]);
  });

  test("however damaged, one with a name and UID is planned, saved and given a final status", () => {
    fc.assert(
      fc.property(damaged(POD, ["metadata", "name", "uid"]), (object) => {
        const pod = readPod(object);
        const { stages, unstarted, finished } = planShutdown([pod], settingsOf(), SITE, Infinity);
        expect([...stages.flatMap(({ pods }) => pods), ...unstarted, ...finished]).toHaveLength(1);
        expect(podsFile.parse(JSON.parse(JSON.stringify({ node: "n", pods: [pod] }))).pods).toEqual([pod]);
        expect(finalPatch(object, TERMINATED, NOW).status).toMatchObject({ phase: "Failed", reason: "Terminated" });
        expect(unmarkPatch(object).status).toBeUndefined();
      }),
      { seed: 1, numRuns: 1000 },
    );
  });

  test("what is kept of one for its final status gives the same patch, and holds no environment", () => {
    const marked = (mark) => ({
      ...POD,
      metadata: { ...POD.metadata, annotations: { "kubelet-shutdown-agent/mark": mark } },
      status: { ...POD.status, conditions: [{ type: "DisruptionTarget", reason: "TerminationByKubelet" }] },
    });
    const objects = fc.oneof(...[POD, marked("stopped"), marked("deleted")].map((object) => damaged(object)));
    const ends = [
      TERMINATED,
      { kind: "rejected", message: "m" },
      { kind: "finished", phase: "Succeeded", containers: [] },
    ];
    fc.assert(
      fc.property(objects, fc.constantFrom(...ends), (object, end) => {
        const basis = basisOfFinalPatch(object);
        expect(finalPatch(basis, end, NOW)).toEqual(finalPatch(object, end, NOW));
        expect(JSON.stringify(basis)).not.toContain("hunter2");
      }),
      { seed: 1, numRuns: 1000 },
    );
  });

  test.each([
    ["the agent's", { deletedByAgent: true }, NOW, "deleted"],
    ["someone else's", {}, NOW, "stopped"],
    ["the agent's, but was refused", { deletedByAgent: true }, undefined, "stopped"],
  ])("the final status tells by its mark of a delete that is %s", (_, fields, deletionTimestamp, mark) => {
    const stored = { ...POD, metadata: { ...POD.metadata, deletionTimestamp } };
    const { metadata } = finalPatch(stored, { ...TERMINATED, ...fields }, NOW);
    expect(metadata.annotations).toEqual({ "kubelet-shutdown-agent/mark": mark });
  });

  test("the final status keeps unknown fields, names only its own conditions, and invents no exit code", () => {
    const { status } = finalPatch(POD, TERMINATED, NOW);
    expect(status.conditions.map(({ type }) => type)).toEqual(["Ready", "ContainersReady", "DisruptionTarget"]);
    expect(status.containerStatuses).toEqual([
      {
        name: "main",
        ready: false,
        started: false,
        restartCount: 2,
        containerID: "containerd://m",
        fromTheFuture: 1,
        state: {
          terminated: {
            containerID: "containerd://m",
            exitCode: 0,
            reason: "Terminated",
            finishedAt: "2026-01-02T03:04:05Z",
          },
        },
      },
    ]);
    expect(status.initContainerStatuses.map(({ state }) => state.terminated?.reason ?? state)).toEqual([
      "Completed",
      { waiting: { reason: "Terminated" } },
    ]);
  });

  test("a container that had crashed before shows Terminated, and keeps its own reason in the message", () => {
    const crashed = { ...TERMINATED, containers: [{ ...exit("main", "m", false), code: 137, reason: "OOMKilled" }] };
    expect(finalPatch(POD, crashed, NOW).status.containerStatuses[0].state.terminated).toMatchObject({
      reason: "Terminated",
      message: "Had ended before: OOMKilled",
    });
  });

  test.each([
    ["TerminationByKubelet", [{ type: "DisruptionTarget", $patch: "delete" }]],
    ["EvictionByEvictionAPI", undefined],
  ])("unmarking a pod whose DisruptionTarget is %s patches %j", (reason, conditions) => {
    const stored = {
      metadata: { annotations: { "kubelet-shutdown-agent/mark": "stopped" } },
      status: { conditions: [{ type: "DisruptionTarget", reason }] },
    };
    expect(unmarkPatch(stored).status?.conditions).toEqual(conditions);
  });
});

describe("nodes", () => {
  test("however damaged, even without Ready, a patch names one condition and holds no null taint", () => {
    fc.assert(
      fc.property(damaged(NODE), (node) => {
        expect(nodes.conditionPatch(node, nodes.NOT_READY, NOW).status.conditions).toMatchObject([
          { type: "Ready", status: "False" },
        ]);
        expect(nodes.addTaintsPatch(node, [parseTaint("new:NoSchedule")], NOW).spec.taints).not.toContain(null);
        const patches = [
          nodes.cordonPatch(node, NOW),
          nodes.uncordonPatch(node),
          nodes.shutdownConditionPatch(node, NOW),
          nodes.clearShutdownConditionPatch(node),
          nodes.removeOwnTaintsPatch(node, [], NOW),
        ];
        for (const patch of patches) expect(patch?.status?.conditions ?? [{}]).toHaveLength(1);
      }),
      { seed: 1, numRuns: 1000 },
    );
  });

  test("only the agent's own taints go, and not one whose value someone has changed", () => {
    expect(nodes.removeOwnTaintsPatch(NODE, [], NOW).spec.taints).toEqual([NODE.spec.taints[1]]);
    const changed = { ...NODE, spec: { taints: [{ key: "own", value: "now-theirs", effect: "NoSchedule" }] } };
    expect(nodes.removeOwnTaintsPatch(changed, [], NOW).spec.taints).toEqual(changed.spec.taints);
  });

  test("someone else's cordon and shutdown condition are neither claimed nor removed", () => {
    const node = {
      spec: { unschedulable: true },
      status: { conditions: [{ ...nodes.SHUTTING_DOWN, message: "by an admin" }] },
    };
    const patches = [
      nodes.cordonPatch(node, NOW),
      nodes.uncordonPatch(node),
      nodes.shutdownConditionPatch(node, NOW),
      nodes.clearShutdownConditionPatch(node),
    ];
    expect(patches).toEqual([undefined, undefined, undefined, undefined]);
  });
});
