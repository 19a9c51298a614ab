import { expect, test } from "vitest";
import { Commentary } from "../../../src/drill/commentary.ts";
import { createStyle } from "../../../src/text/style.ts";

const plainCommentary = () => new Commentary(createStyle(false));
const pod = (name, result, fields = {}) => ({
  kind: "pod",
  report: { namespace: "default", name, uid: name, result, graceMs: 30_000, startMs: 500, ...fields },
});
const ended = (exitCode, killed) => ({ endMs: 2000, containers: [{ exitCode, killed }] });
const stage = (tier, fields = {}) => ({ kind: "stage", report: { tier, pods: 2, startMs: 0, ...fields } });
const volume = (result, fields = {}) => ({ kind: "volume", report: { name: "pv", result, ...fields } });

test.each([
  [stage("workloads", { priority: 0 }), "workloads/0: stopping 2 pods"],
  [stage("storage", { part: "OSDs" }), "storage/OSDs: stopping 2 pods"],
  [stage("volumes"), "volumes: releasing"],
  [pod("db", "stopping"), "  default/db: stopping; it has 30s to exit"],
  [pod("db", "terminated", ended(143, false)), "  default/db: stopped in 1.5s, exit 143"],
  [pod("db", "terminated", ended(137, true)), "  default/db: killed after 1.5s"],
  [pod("db", "rejected"), "  default/db: rejected"],
  [volume("released"), "  volume pv: released"],
  [volume("released", { detachedMs: 900 }), "  volume pv: detached"],
  [
    { kind: "problem", problem: { step: "preStop", pod: "default/db", message: "no" } },
    "  default/db: preStop hook: no",
  ],
  [{ kind: "hold", holdMs: 120_000 }, "hold: the node stays as it is for 120s"],
])("progress %# is told, and only once", (progress, line) => {
  const commentary = plainCommentary();
  expect([commentary.linesFor(progress, 1234), commentary.linesFor(progress, 2000)]).toEqual([
    [`   1.2s  ${line}`],
    [],
  ]);
});

test.each([
  ["a stage that is only planned", stage("storage", { startMs: undefined })],
  ["a pod that waits", pod("db", "waiting")],
  ["a volume that is still in use", volume("kept")],
  ["progress of a later release", { kind: "snapshot" }],
])("%s is not told", (_, progress) => {
  expect(plainCommentary().linesFor(progress, 0)).toEqual([]);
});

test("of problems with one cause only the first is told in full", () => {
  const commentary = plainCommentary();
  const lines = ["a", "b", "c"].flatMap((name) => {
    const message = `unconfirmed: GET /api/v1/namespaces/shop/pods/${name}: no answer for 5s`;
    return commentary.linesFor({ kind: "problem", problem: { step: "status", pod: `shop/${name}`, message } }, 0);
  });
  expect(lines).toEqual([
    expect.stringContaining("shop/a: API: no answer"),
    expect.stringContaining("more of the same"),
  ]);
});

test("what the drill waits for follows it", () => {
  const commentary = plainCommentary();
  const steps = [
    { kind: "begun", preview: { plan: {} } },
    stage("workloads"),
    pod("a", "stopping"),
    pod("b", "stopping"),
    pod("a", "terminated", ended(0, false)),
    pod("b", "terminated", ended(0, false)),
    stage("volumes"),
    pod("stuck", "stopping"),
    { kind: "hold", holdMs: 5000 },
    { kind: "return" },
  ];
  const awaited = steps.map((step) => (commentary.linesFor(step, 0), commentary.waitingFor));
  expect(awaited).toEqual([
    "stopping the kubelet",
    "waiting for the runtime and the API",
    "waiting for 1 pod: default/a",
    "waiting for 2 pods: default/a, default/b",
    "waiting for 1 pod: default/b",
    "waiting for the runtime and the API",
    "waiting for volumes",
    "waiting for 1 pod: default/stuck",
    "holding for 5s",
    "waiting for the node to be back in service",
  ]);
});

test("text from a pod cannot steer the terminal", () => {
  const commentary = plainCommentary();
  const hostile = "a\x1b[2J\nb";
  const lines = [
    ...commentary.linesFor(pod(hostile, "stopping"), 0),
    ...commentary.linesFor({ kind: "problem", problem: { step: "stop", message: hostile } }, 0),
    commentary.waitingFor,
  ];
  expect(lines.map((line) => /\p{Cc}/u.test(line))).toEqual([false, false, false]);
});

test("a hook is told as it begins and ends, and is what the drill waits for meanwhile", () => {
  const commentary = new Commentary(createStyle(false));
  const hook = (result) => ({
    kind: "host-hook",
    report: { name: "noout", when: "before-workloads", result, timeoutMs: 10_000, startMs: 0, endMs: 1200 },
  });
  const begun = { kind: "begun", preview: { plan: { hooks: [hook("waiting").report] } } };
  const told = [begun, hook("waiting"), hook("running")].flatMap((step) => commentary.linesFor(step, 0));
  expect(told).toEqual([
    expect.stringMatching(/running its hooks, then stopping the kubelet/),
    expect.stringMatching(/hook noout: running, for up to 10s$/),
  ]);
  expect(commentary.waitingFor).toBe("waiting for the hook noout");
  expect(commentary.linesFor(hook("ok"), 0)).toEqual([expect.stringMatching(/hook noout: ok after 1.2s$/)]);
});
