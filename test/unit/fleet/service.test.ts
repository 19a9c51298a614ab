import { expect, test } from "vitest";
import { judgeNode } from "../../../src/fleet/judge.ts";
import { readNodeFacts } from "../../../src/fleet/node-facts.ts";
import { awaitService } from "../../../src/fleet/survey.ts";
import { FakeClock, never, throttled } from "../support/fake-node.ts";
import { ago, nodeObject, noExecute } from "./objects.ts";

const marked = (name) => ({ annotations: { [`kubelet-shutdown-agent/${name}`]: ago(9000) } });
const WINDOWS = { status: null, labels: { "kubernetes.io/os": "windows" } };

test.each([
  ["is healthy", {}, null],
  ["was drained", { cordoned: true }, null],
  ["lost power yesterday", { status: { lastShutdown: { outcome: "unclean", at: ago(86_400) } } }, null],
  ["has a wrong file", { status: { configFault: "why" } }, null],
  ["runs Windows", WINDOWS, null],
  ["runs Windows, and is down", { ...WINDOWS, ready: "Unknown" }, "unreachable"],
  ["is off", { ready: "Unknown", ...marked("cordoned") }, "was shut down"],
  ["is booting", { ready: "False", ...marked("cordoned") }, "not Ready since its shutdown"],
  ["has no Ready condition", { ready: null }, "not Ready"],
  ["has no agent", { status: null }, "no agent, or one that only observes"],
  ["has a stopped agent", { status: { state: "stopped" } }, "was stopped"],
  ["has an unarmed agent", { status: { state: "unarmed" } }, "not armed"],
  ["has the status of its last boot", { status: { bootId: "old" } }, "since the boot"],
  ["has a silent agent", { status: { writtenAt: ago(9000) } }, "overdue"],
  ["has a damaged status", { status: "{" }, "cannot be read"],
  ["cannot return", { status: { stuckReturn: "why" } }, "stuck"],
  ["waits for its peers", { cordoned: true, ...marked("cordoned") }, "the agent's cordon"],
  ["is still tainted", marked("taints"), "the agent's taints"],
  ["has begun to shut down", { conditions: [{ type: "GracefulNodeShutdownInProgress", status: "True" }] }, "marked"],
  ["went down without the API, so it has no marks", { status: { returning: true } }, "still returning"],
  ["was given up", { taints: [noExecute("out-of-service")] }, "out-of-service"],
])("a node that %s", (_, options, why) => {
  expect(judgeNode(readNodeFacts(nodeObject("n", options)), Date.now())).toMatchObject({
    inService: why === null,
    whyNotInService: why && expect.stringContaining(why),
  });
});

test("a node in mid-shutdown is not in service, even if only its Lease says so", () => {
  const inService = (step) => {
    const lease = { step, note: {}, renewed: { agoMs: 0 }, durationMs: 40_000 };
    return judgeNode(readNodeFacts(nodeObject("n")), Date.now(), { lease }).inService;
  };
  expect(["armed", "closing", "workloads"].map(inService)).toEqual([true, false, false]);
});

/** `looks` follow each other, and the last is repeated. */
async function waitThrough(looks, waitMs) {
  const [clock, told] = [new FakeClock(), []];
  const surveyOf = (options) => {
    const status = { writtenAt: clock.wallTime().toISOString(), ...options.status };
    const lease = options.renewedAtMs && {
      renewed: { agoMs: clock.nowMs() - options.renewedAtMs(clock.nowMs()) },
      durationMs: 40_000,
    };
    return {
      chosen: [readNodeFacts(nodeObject("n", { ...options, status }))],
      connection: { cluster: { lastAwayMs: options.lastAwayMs ?? -Infinity } },
      leases: new Map(lease && [["n", lease]]),
    };
  };
  const look = async () => {
    const next = looks.length > 1 ? looks.shift() : looks[0];
    return next === "hang" ? never() : next instanceof Error ? Promise.reject(next) : surveyOf(next);
  };
  let end;
  const note = (result) => (end = { result, atMs: clock.nowMs(), told });
  void awaitService(look, waitMs, clock, (awaited) => told.push(awaited)).then(
    ({ chosen }) => note(chosen[0].ready),
    ({ message }) => note(message),
  );
  await clock.advance(2 * waitMs + 60_000);
  return end;
}

const [AWAY, LATE] = [new Error("refused"), { ready: "False" }];

test("a wait ends at the first look that finds all well, and tells each thing once", async () => {
  expect(await waitThrough([AWAY, AWAY, LATE, LATE, AWAY, {}], 60_000)).toEqual({
    result: "True",
    atMs: 10_000,
    told: ["the API: refused", "n: it is not Ready", "the API: refused"],
  });
});

test.each([
  ["a node that stays down", [LATE], "False", 61_000],
  ["an API that stays away", [LATE, AWAY], "refused", 61_000],
  ["an API that stops answering", [LATE, "hang"], "False", 61_000],
  ["an API that never answers", ["hang"], expect.stringContaining("did not answer"), 61_000],
])("a wait for %s ends on time", async (_, looks, result, atMs) => {
  expect(await waitThrough(looks, 61_000)).toMatchObject({ result, atMs });
});

test("after an outage, a node that looks well counts only once its kubelet has been heard from again", async () => {
  const startsLate = { renewedAtMs: (nowMs) => (nowMs < 30_000 ? 0 : nowMs) };
  expect(await waitThrough([AWAY, startsLate], 60_000)).toMatchObject({ result: "True", atMs: 30_000 });
  expect(await waitThrough([{ ...startsLate, lastAwayMs: 0 }], 60_000)).toMatchObject({ atMs: 30_000 });
  expect(await waitThrough([startsLate], 60_000)).toMatchObject({ result: "True", atMs: 0 });
});

test("a wait of no time still looks once", async () => {
  expect(await waitThrough([{}], 0)).toEqual({ result: "True", atMs: 0, told: [] });
});

test("a wait looks again only when a busy API has said", async () => {
  const [clock, lookedAt] = [new FakeClock(), []];
  const look = () => (lookedAt.push(clock.nowMs()), Promise.reject(throttled(30_000)));
  awaitService(look, 40_000, clock, () => {}).catch(() => {});
  await clock.advance(60_000);
  expect(lookedAt).toEqual([0, 30_000, 40_000]);
});
