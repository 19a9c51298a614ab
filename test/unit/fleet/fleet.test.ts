import { readFileSync } from "node:fs";
import fc from "fast-check";
import { split } from "shlex";
import { describe, expect, test } from "vitest";
import { systemClock } from "../../../src/base/clock.ts";
import { parseStatus } from "../../../src/fleet/annotation.ts";
import { ClusterNodes } from "../../../src/fleet/cluster.ts";
import { judgeNode } from "../../../src/fleet/judge.ts";
import { readNodeFacts } from "../../../src/fleet/node-facts.ts";
import { PROBLEMS } from "../../../src/fleet/problems.ts";
import { renderFleet } from "../../../src/fleet/render.ts";
import { repairTaints } from "../../../src/fleet/repair.ts";
import { readLease } from "../../../src/kube/leases.ts";
import { createStyle } from "../../../src/text/style.ts";
import { ago, leaseObject, nodeObject, noExecute } from "./objects.ts";

const judge = (options) => judgeNode(readNodeFacts(nodeObject("n", options)), Date.now());
const CORDONED = { annotations: { "kubelet-shutdown-agent/cordoned": ago(9000) } };
const CONDITION = { conditions: [{ type: "GracefulNodeShutdownInProgress", status: "True" }] };
const UNREACHABLE = { ready: "Unknown", taints: [noExecute("unreachable")] };
const NOT_READY = { ready: "False", taints: [noExecute("not-ready")] };
const ended = (outcome, days) => ({ status: { lastShutdown: { outcome, at: ago(days * 86_400) } } });

test.each([
  ["is healthy", {}, "armed", []],
  ["has a newer agent", { status: { future: [1], lastDrill: { outcome: "new", at: ago(1) } } }, "armed", []],
  ["cannot return", { ...CORDONED, status: { stuckReturn: "why" } }, "armed", ["return-stuck"]],
  ["has a wrong file", { status: { configFault: "why" } }, "armed", ["config-wrong"]],
  ["has no agent", { status: null }, "absent", ["agent-absent"]],
  ["runs Windows", { status: null, labels: { "kubernetes.io/os": "windows" } }, "absent", []],
  ["is virtual", { status: null, labels: { type: "virtual-kubelet" } }, "absent", []],
  ["has a stopped agent", { status: { state: "stopped" } }, "stale", ["agent-stopped"]],
  ["has an unarmed agent", { status: { state: "unarmed" } }, "stale", ["agent-unarmed"]],
  ["has an unknown state", { status: { state: "new" } }, "stale", ["agent-unarmed"]],
  ["is just within the heartbeat", { status: { writtenAt: ago(89 * 60) } }, "armed", []],
  ["has missed it", { status: { writtenAt: ago(91 * 60) } }, "stale", ["agent-overdue"]],
  ["wrote in the future", { status: { writtenAt: ago(-86_400) } }, "stale", ["agent-overdue"]],
  ["has booted since", { status: { bootId: "old" } }, "stale", ["agent-other-boot"]],
  ["has a damaged status", { status: '{"version":' }, "stale", ["agent-unreadable"]],
  ["is in a drill", CORDONED, "armed", []],
  ["is off, cordoned", { ...UNREACHABLE, ...CORDONED, status: { writtenAt: ago(1e6) } }, "stale", []],
  ["is off, with the condition", { ...NOT_READY, ...CONDITION }, "stale", []],
  [
    "is back without its agent",
    { ...NOT_READY, ...CORDONED, status: { bootId: "old" } },
    "stale",
    ["agent-other-boot"],
  ],
  ["has vanished", UNREACHABLE, "stale", ["down-without-notice"]],
  ["is not ready, and tainted", NOT_READY, "armed", []],
  ["is not ready, and untainted", { ready: "False" }, "armed", ["taint-missing"]],
  ["is off, and untainted", { ready: "Unknown", ...CORDONED }, "stale", ["taint-missing"]],
  ["has the opposite taint", { ...UNREACHABLE, ready: "False" }, "armed", ["taint-missing"]],
  [
    "has only NoSchedule",
    { ready: "False", taints: [{ ...noExecute("not-ready"), effect: "NoSchedule" }] },
    "armed",
    ["taint-missing"],
  ],
  ["has only just turned not ready", { ready: "False", since: ago(0) }, "armed", []],
  ["turned not ready in the future", { ready: "False", since: ago(-3600) }, "armed", ["taint-missing"]],
  ["has no Ready condition", { ready: null }, "armed", ["no-ready-condition"]],
  ["lost power this week", ended("unclean", 6), "armed", ["unclean-shutdown"]],
  ["lost power long ago", ended("unclean", 8), "armed", []],
  ["had a degraded shutdown", ended("degraded", 1), "armed", []],
])("a node that %s", (_, options, agent, problems) => {
  expect(judge(options)).toMatchObject({ agent, problems });
});

const OUT_OF_SERVICE = { taints: [noExecute("out-of-service"), noExecute("unreachable")] };
const textOf = (nodes) => renderFleet({ context: "c", nodes }, Date.now(), createStyle(false, 400)).join("\n");

describe("after a cluster shutdown", () => {
  const OFF = { ready: "Unknown", ...CORDONED };
  const BACK = { ...CORDONED, status: { lastShutdown: { outcome: "clean", at: ago(9001) } } };
  const CLUSTER = ["done", { cluster: true }];

  // prettier-ignore
  test.each([
    ["is late", OFF, CLUSTER, "shut down", ["not-back"]],
    ["is late, and its last steps missed the API", OFF, ["workloads", { cluster: true }], "shut down", ["not-back"]],
    ["went down alone", OFF, ["done"], "shut down", ["taint-missing"]],
    ["came back, and vanished later", UNREACHABLE, ["armed"], null, ["down-without-notice"]],
    ["has been given up", { ...OFF, ...OUT_OF_SERVICE }, CLUSTER, "shut down", []],
    ["is back with that taint", OUT_OF_SERVICE, ["armed"], null, []],
    ["waits for its peers", BACK, ["armed"], "back, still cordoned", []],
    ["is back, and not Ready yet", { ...BACK, ...NOT_READY }, ["returning"], "back, still cordoned", []],
    ["cannot uncordon", { ...BACK, status: { ...BACK.status, stuckReturn: "why" } }, ["armed"], null, ["return-stuck"]],
    ["is in a later drill", { ...CORDONED, ...ended("clean", 1) }, ["armed"], null, []],
  ])("a node that %s", (_, options, said, note, problems) => {
    const lease = readLease(leaseObject("n", ...said), Date.now());
    expect(judgeNode(readNodeFacts(nodeObject("n", options)), Date.now(), { lease })).toMatchObject({ note, problems });
  });

  test("the wait for peers is explained", () => {
    expect(textOf([judge(BACK)])).toMatch(/Back, still cordoned: 1 node\n {2}n\n.*until the others are back/);
  });
});

describe("the out-of-service taint", () => {
  test("is offered for an unreachable node, with its danger and its removal", () => {
    expect(textOf([judge(UNREACHABLE)])).toMatch(
      /^ {4}kubectl taint nodes n node.kubernetes.io\/out-of-service=nodeshutdown:NoExecute\n.*certainly off.*by force and detaches.*\n.*remove the taint:\n {4}kubectl taint nodes n node.kubernetes.io\/out-of-service-$/m,
    );
  });

  test.each([
    ["up", {}],
    ["in a drill, or still stopping its pods", { ...NOT_READY, ...CORDONED }],
  ])("is not offered for a node that is %s", (_, options) => {
    expect([judge(options).outOfService, textOf([judge(options)]).includes("kubectl taint")]).toEqual([null, false]);
  });

  test("has only its removal shown once it is there", () => {
    expect(textOf([judge({ ...UNREACHABLE, ...OUT_OF_SERVICE })]).match(/kubectl taint.*/g)).toEqual([
      "kubectl taint nodes n node.kubernetes.io/out-of-service-",
    ]);
  });

  test("keeps a name or a context one word for the shell", () => {
    const node = readNodeFacts(nodeObject("a; b", UNREACHABLE));
    const { taintCommand } = judgeNode(node, Date.now(), { context: "it's $(x)" }).outOfService;
    expect(split(taintCommand).slice(0, 5)).toEqual(["kubectl", "--context=it's $(x)", "taint", "nodes", "a; b"]);
  });

  test("takes a few lines for many nodes", () => {
    const text = textOf(Array(200).fill(judge(UNREACHABLE)));
    expect([text.match(/kubectl taint/g).length, text]).toEqual([10, expect.stringContaining("and 195 more")]);
  });
});

test("a degraded shutdown says why on its node's line, and how to see more", () => {
  const lastShutdown = { outcome: "degraded", at: ago(7300), reason: "1 pod killed" };
  expect(textOf([judge({ status: { lastShutdown } })])).toMatch(
    /^n .* degraded 2h ago .* shutdown degraded \(1 pod killed\)$[^]*report --context=c --node-name n$/m,
  );
});

describe("a scheduled shutdown", () => {
  const scheduledShutdown = { type: "reboot", at: ago(-590) };

  test("is shown with its time, and is no problem", () => {
    const node = judge({ status: { scheduledShutdown } });
    expect(node).toMatchObject({ scheduledShutdown, problems: [], inService: true });
    expect(textOf([node])).toMatch(
      /reboot in 9m\n\nShutdown scheduled: 1 node\n {2}n: reboot at .* UTC\n.*shutdown -c/,
    );
  });

  test.each([
    ["has begun", { ...CORDONED, status: { scheduledShutdown } }],
    ["has taken the node off", { ...UNREACHABLE, status: { scheduledShutdown } }],
    ["was the last boot's", { status: { scheduledShutdown, bootId: "old" } }],
  ])("is not shown if it %s", (_, options) => {
    expect(judge(options).scheduledShutdown).toBe(null);
  });
});

test("no annotation breaks the list, or reaches the terminal as an escape", () => {
  const hostile = fc.oneof(
    fc.jsonValue(),
    fc.constantFrom("\x1b[2J\n", "x".repeat(9000), "constructor", "unarmed", ago(5)),
  );
  const run = fc.oneof(hostile, fc.record({ outcome: hostile, at: hostile, reason: hostile }));
  const fields = {
    version: hostile,
    state: hostile,
    problem: hostile,
    stuckReturn: hostile,
    configFault: hostile,
    writtenAt: hostile,
    lastShutdown: run,
    scheduledShutdown: fc.record({ type: hostile, at: hostile }),
  };
  fc.assert(
    fc.property(fc.oneof(fc.string(), fc.json(), fc.record(fields, { requiredKeys: [] })), (status) => {
      const view = { context: "c", nodes: [judge({ status })], repair: null };
      const lines = renderFleet(view, Date.now(), createStyle(false));
      expect(lines.filter((line) => /\p{Cc}|NaN/u.test(line) || line.length > 1500)).toEqual([]);
    }),
    { seed: 4, numRuns: 400 },
  );
});

/** `intercept` sees each request first, and returns a status code to fail it with. */
function fakeCluster(objects, intercept = () => undefined) {
  const stored = new Map(objects.map((node) => [node.metadata.name, node]));
  const patched = [];
  const request = async ({ method, path, body, query }) => {
    const name = path.split("/")[4];
    const code = intercept({ method, name, query, stored });
    const node = stored.get(name);
    const isStale = body && node && body.metadata.resourceVersion !== node.metadata.resourceVersion;
    const statusCode = code || (name && !node && 404) || (isStale && 409);
    if (statusCode) throw Object.assign(new Error(String(statusCode)), { statusCode });
    if (!name) return { items: [objects[query.continue ?? 0]], metadata: { continue: query.continue ? "" : "1" } };
    if (body) patched.push(name);
    return structuredClone(Object.assign(node, body && { spec: body.spec }));
  };
  const clock = { ...systemClock, sleep: async () => {} };
  const cluster = new ClusterNodes({ request }, clock);
  return { cluster, stored, patched, repair: () => repairTaints(cluster, objects.map(readNodeFacts), clock) };
}

test("a repair swaps the opposite taint for the right one, and keeps the others", async () => {
  const others = [
    { key: "theirs", effect: "NoExecute", timeAdded: ago(50) },
    { ...noExecute("not-ready"), effect: "NoSchedule" },
  ];
  const down = nodeObject("down", { ready: "Unknown", taints: [noExecute("not-ready"), ...others] });
  const { repair, patched } = fakeCluster([nodeObject("up"), down, nodeObject("blank", { ready: null })]);
  const { after, repair: outcome } = await repair();
  expect(down.spec.taints).toEqual([
    ...others,
    { ...noExecute("unreachable"), timeAdded: expect.stringMatching(/Z$/) },
  ]);
  expect([patched, outcome.nodes.map(({ result }) => result)]).toEqual([["down"], ["tainted", "skipped"]]);
  expect(after.map(({ lackedTaint }) => lackedTaint)).toEqual([undefined, undefined, undefined]);
});

test("a node that changes under the write is judged afresh, and one failure stops no other", async () => {
  const theirs = { key: "theirs", effect: "NoSchedule" };
  const races = { recovers: {}, gains: { ready: "False", taints: [theirs] } };
  const names = ["forbidden", "recovers", "gains", "restless", "gone", "plain"];
  const objects = [nodeObject("up"), ...names.map((name) => nodeObject(name, { ready: "False" }))];
  const { repair, stored, patched } = fakeCluster(objects, ({ method, name, stored }) => {
    if (method !== "PATCH") return undefined;
    if (races[name]) stored.set(name, { ...nodeObject(name, races[name]), metadata: { name, resourceVersion: "2" } });
    return { forbidden: 403, restless: 409, gone: 404 }[name];
  });
  const { after, repair: outcome } = await repair();
  expect(outcome.nodes.map(({ result }) => result)).toEqual([
    "failed",
    "skipped",
    "tainted",
    "failed",
    "skipped",
    "tainted",
  ]);
  expect(patched.sort()).toEqual(["gains", "plain"]);
  expect(stored.get("gains").spec.taints).toMatchObject([theirs, noExecute("not-ready")]);
  expect([after.length, after.filter(({ lackedTaint }) => lackedTaint).map(({ name }) => name)]).toEqual([
    6,
    ["forbidden", "restless"],
  ]);
});

test.each([
  ["is not ready", { ready: "False" }],
  ["has no Ready condition", { ready: null }],
  ["does not count", { labels: { "node.kubernetes.io/exclude-disruption": "" } }],
])("a repair is refused if the only other node %s", async (_, other) => {
  const { repair, patched } = fakeCluster([nodeObject("down", { ready: "Unknown" }), nodeObject("other", other)]);
  expect([(await repair()).repair.refused, patched]).toEqual([expect.stringContaining("every node is down"), []]);
});

test.each([
  [410, 8],
  [429, 7],
  [403, 2],
])("a listing whose second page always gets %i ends after %i requests", async (code, count) => {
  let requests = 0;
  const { cluster } = fakeCluster(
    [nodeObject("a"), nodeObject("b")],
    ({ query }) => (requests++, query.continue && code),
  );
  await expect(cluster.list()).rejects.toThrow(String(code));
  expect(requests).toBe(count);
});

test("the manual names every problem, and shows the real shapes", () => {
  const page = readFileSync("docs/nodes.md", "utf8");
  const section = page.slice(page.indexOf("## Problems"), page.indexOf("## Repair"));
  expect([...section.matchAll(/^\| `([a-z-]+)`/gm)].map(([, id]) => id)).toEqual(Object.keys(PROBLEMS));
  const [output, annotation] = [...page.matchAll(/```json\n([^]*?)```/g)].map(([, block]) => block);
  expect(Object.keys(JSON.parse(output).nodes[0])).toEqual(Object.keys(judge({})));
  expect(parseStatus(annotation)).toEqual(JSON.parse(annotation));
});
