import { getEventListeners } from "node:events";
import { describe, expect, test } from "vitest";
import { ConfigError } from "../../../src/config/errors.ts";
import { DrillConductor } from "../../../src/drill/conductor.ts";
import { renderAdvice } from "../../../src/drill/render.ts";
import { orderOf, ownedPod, reportOf } from "../support/drill-orders.ts";
import { hookThat } from "../support/fake-hooks.ts";
import { FakeNode, never, throttled } from "../support/fake-node.ts";
import { makePod } from "../support/pods.ts";

const LONG_MS = 400_000;
const TOUCHES = /kubelet|cordon$|^mark|SIGTERM/;

/** The real agent on a fake node, with a conductor. */
async function venueOf(pods = [ownedPod("db")], file?) {
  const node = await new FakeNode(pods, file).startAgent();
  node.history = [];
  const venue = {
    node,
    ports: node.ports,
    agent: node.agent,
    stop: node.stop.signal,
    disruptions: { mayEvict: async () => true, budgetsIn: async () => [] },
    isReadySince: async () => true,
    reportsTold: 0,
    onReport: () => venue.reportsTold++,
    ask(fields = {}, confirm = "node") {
      const call = { told: [], cancel: new AbortController() };
      const request = { order: orderOf(fields), confirm: confirm ?? undefined };
      call.answer = venue.conductor
        .handle(request, (progress) => call.told.push(progress), call.cancel.signal)
        .catch((error) => error);
      return call;
    },
    async answerTo(...request) {
      const { answer } = venue.ask(...request);
      await node.clock.advance(LONG_MS);
      return answer;
    },
  };
  venue.conductor = new DrillConductor(venue);
  return venue;
}

const slowStop = reportOf({
  startedAt: "2020-01-01T00:00:00Z",
  pods: [{ namespace: "default", name: "db", result: "terminated", startMs: 0, endMs: 30_000 }],
});
const slowGuards = (venue, ms) => (venue.disruptions.mayEvict = () => venue.node.clock.sleep(ms).then(() => true));

test("a drill is told from its beginning to its return, stored once, and passes", async () => {
  const venue = await venueOf([ownedPod("db", { behaviour: { stopMs: 2000 } })]);
  const { node, conductor } = venue;
  const { told, answer } = venue.ask({ holdMs: 5000 });
  await node.clock.advance(1000);
  const underWay = conductor.underWay;
  await node.clock.advance(LONG_MS);

  const { id, report, verdict } = await answer;
  expect([...new Set(told.map(({ kind }) => kind))]).toEqual(["begun", "stage", "pod", "hold", "return"]);
  expect([told[0].id, underWay, conductor.underWay]).toEqual([id, report.startedAt, undefined]);
  expect([report.outcome, verdict.passed, node.reports, venue.reportsTold]).toEqual(["clean", true, [report], 1]);
});

test("drills leave no listener and no timer behind", async () => {
  const venue = await venueOf();
  const leftAfter = async (drills) => {
    for (let drill = 0; drill < drills; drill++) expect((await venue.answerTo()).started).toBe(true);
    await venue.node.clock.advance(3_600_000);
    return [getEventListeners(venue.stop, "abort").length, venue.node.clock.sleeping];
  };
  const atFirst = await leftAfter(1);
  expect(await leftAfter(10)).toEqual(atFirst);
});

test.each([
  ["the kept reports", async () => [slowStop], "measured"],
  ["this drill alone, if they cannot be read", () => Promise.reject(new Error("no disk")), "unmeasured"],
  ["this drill alone, if their disk hangs", never, "unmeasured"],
])("the suggestion is for every pod, within the battery's time, from %s", async (_, reports, basis) => {
  const venue = await venueOf([ownedPod("web"), ownedPod("db", { graceMs: 1_800_000 })]);
  venue.reports = reports;
  const request = { order: orderOf({ selector: "name=web" }), confirm: "node", batteryMs: 120_000 };
  const answer = venue.conductor.handle(request, () => {}, new AbortController().signal);
  await venue.node.clock.advance(LONG_MS);
  expect((await answer).verdict.suggestion).toMatchObject({ batteryMs: 120_000, pods: [{ pod: "default/db", basis }] });
});

describe("nothing is touched", () => {
  test("without --confirm, which shows the plan", async () => {
    const venue = await venueOf();
    const { started, plan } = await venue.answerTo({}, null);
    expect([started, plan.stages[0].pods[0].name, venue.node.did(TOUCHES)]).toEqual([false, "db", []]);
  });

  test.each(["other", "", "Node"])('with --confirm "%s"', async (confirm) => {
    const venue = await venueOf();
    const error = await venue.answerTo({}, confirm);
    expect(error).toBeInstanceOf(ConfigError);
    expect([error.message, venue.node.did(TOUCHES)]).toEqual([expect.stringContaining("this node is node"), []]);
  });

  test("if the selector matches no pod of the tiers that would run", async () => {
    const venue = await venueOf([ownedPod("db"), ownedPod("csi", { tierAnnotation: "storage" })]);
    const error = await venue.answerTo({ selector: "name=csi" });
    expect([error.constructor, venue.node.did(TOUCHES)]).toEqual([ConfigError, []]);
  });

  test("if a guard refuses, until it is ignored", async () => {
    const venue = await venueOf([makePod("bare")]);
    expect([(await venue.answerTo()).started, venue.node.did(TOUCHES)]).toEqual([false, []]);
    await venue.answerTo({ ignoredGuards: ["bare-pods"] });
    expect(venue.node.did(/SIGTERM/)).toEqual(["SIGTERM bare/main"]);
  });

  test("if the API does not answer the guards", async () => {
    const venue = await venueOf();
    venue.disruptions.mayEvict = (_, signal) =>
      venue.node.clock.sleep(Infinity, signal).then(() => signal.throwIfAborted());
    const { started, guards } = await venue.answerTo();
    expect([started, guards[1].result, venue.node.did(TOUCHES)]).toEqual([false, "refused", []]);
  });

  test("by an agent that only observes", async () => {
    const venue = await venueOf(undefined, { observeOnly: true });
    expect([(await venue.answerTo()).message, venue.node.did(TOUCHES)]).toEqual([
      expect.stringMatching(/observes/),
      [],
    ]);
  });

  test("by an agent that has lost its lock", async () => {
    const venue = await venueOf();
    venue.ports.logind.lock = () => Promise.reject(new Error("no lock"));
    await venue.node.clock.advance(20_000);
    expect([(await venue.answerTo()).message, venue.node.did(TOUCHES)]).toEqual([expect.stringMatching(/armed/), []]);
  });

  test.each([
    ["the drill is cancelled", (_, call) => call.cancel.abort(), /cancelled before the drill began/],
    ["someone stops the kubelet", ({ node }) => (node.kubeletRuns = false), /the kubelet is stopped/],
    ["the agent is stopped", ({ node }) => node.stop.abort(), /the agent is stopping/],
  ])("if %s while the guards are checked", async (_, meddle, message) => {
    const venue = await venueOf();
    slowGuards(venue, 2000);
    const call = venue.ask();
    await venue.node.clock.advance(1000);
    meddle(venue, call);
    await venue.node.clock.advance(LONG_MS);
    expect([(await call.answer).message, venue.node.did(TOUCHES)]).toEqual([expect.stringMatching(message), []]);
  });
});

test("a drill is refused if a shutdown is announced while the guards are checked", async () => {
  const venue = await venueOf([ownedPod("db", { behaviour: { stopMs: 5000 } })]);
  slowGuards(venue, 2000);
  const { answer, told } = venue.ask();
  await venue.node.clock.advance(1000);
  await venue.node.announce(true, LONG_MS);
  expect([(await answer) instanceof Error, told]).toEqual([true, []]);
  expect(venue.node.reports).toMatchObject([{ trigger: "logind", outcome: "clean" }]);
});

test.each([
  ["at the same moment", 0],
  ["in its hold", 2000],
  ["while it waits for Ready", 10_000],
])("a second drill, asked for %s, is refused, and its cancel does not reach the first", async (_, afterMs) => {
  const venue = await venueOf();
  venue.isReadySince = async () => venue.node.clock.nowMs() > 20_000;
  const first = venue.ask({ holdMs: 5000 });
  if (afterMs > 0) await venue.node.clock.advance(afterMs);
  const second = venue.ask();
  await venue.node.clock.advance(0);
  second.cancel.abort();
  await venue.node.clock.advance(LONG_MS);
  expect([(await first.answer).report.outcome, (await second.answer).message]).toEqual([
    "clean",
    expect.stringMatching(/a drill is under way/),
  ]);
});

test("a cancel ends the hold, and the node returns", async () => {
  const venue = await venueOf();
  const { answer, cancel } = venue.ask({ holdMs: 60_000 });
  await venue.node.clock.advance(5000);
  cancel.abort();
  await venue.node.clock.advance(LONG_MS);
  const { report, verdict } = await answer;
  expect([report.outcome, verdict.passed, venue.node.at("kubelet start")]).toEqual(["cancelled", false, 5000]);
});

test("a real shutdown ends the drill with no return", async () => {
  const venue = await venueOf();
  const { answer, told } = venue.ask({ holdMs: 60_000 });
  await venue.node.clock.advance(5000);
  await venue.node.announce(true, 1000);
  expect([(await answer).report.outcome, told.at(-1).kind]).toEqual(["interrupted", "hold"]);
});

describe("the return", () => {
  test("lasts until the kubelet has reported Ready anew, through failed looks", async () => {
    const venue = await venueOf();
    const { clock } = venue.node;
    const asked = new Set();
    venue.isReadySince = async (since) => {
      asked.add(since.getTime());
      if (clock.nowMs() < 8000) throw new Error("the API is away");
      return clock.nowMs() >= 12_000;
    };
    const { report } = await venue.answerTo({ holdMs: 5000 });
    expect([report.outcome, report.drill.returnMs, [...asked]]).toEqual(["clean", 7000, [5000]]);
  });

  test.each([
    ["the node stays not Ready", (venue) => (venue.isReadySince = async () => false), /not reported the node Ready/],
    ["the kubelet does not start", ({ ports }) => (ports.kubelet.start = never), /is not confirmed after 180s/],
    ["the cordon stays", ({ ports }) => (ports.nodeApi.uncordon = never), /is not confirmed after 180s/],
  ])("is given up, and the drill degraded, if %s", async (_, spoil, message) => {
    const venue = await venueOf();
    spoil(venue);
    const { report, verdict } = await venue.answerTo();
    expect([report.outcome, report.drill.returnMs, verdict.passed]).toEqual(["degraded", undefined, false]);
    expect(report.problems).toEqual([{ step: "return", message: expect.stringMatching(message) }]);
  });

  test("obeys a busy API, and still notices a real shutdown at once", async () => {
    const venue = await venueOf([ownedPod("db"), ownedPod("web", { behaviour: { stopMs: 5000 } })]);
    let asks = 0;
    venue.isReadySince = () => (asks++, Promise.reject(throttled(30_000)));
    const { answer } = venue.ask({ selector: "name=db" });
    await venue.node.clock.advance(10_000);
    await venue.node.announce(true, 2000);
    expect([asks, await Promise.race([answer, "unanswered"])]).toMatchObject([
      1,
      { report: { outcome: "interrupted" } },
    ]);
  });

  test("that is unfinished bars the next drill", async () => {
    const venue = await venueOf();
    venue.ports.nodeApi.uncordon = never;
    await venue.answerTo();
    expect((await venue.answerTo()).message).toMatch(/is not back in service/);
  });

  test.each([
    ["a stop of the agent", (node) => node.stop.abort(), /the agent was stopped/],
    ["a real shutdown", (node) => node.announce(true, 0), /a real shutdown began/],
  ])("is interrupted by %s", async (_, interrupt, message) => {
    const venue = await venueOf([ownedPod("db"), ownedPod("web", { behaviour: { stopMs: 5000 } })]);
    venue.isReadySince = async () => false;
    const { answer } = venue.ask({ selector: "name=db" });
    await venue.node.clock.advance(5100);
    await interrupt(venue.node);
    await venue.node.clock.advance(LONG_MS);
    const { outcome, problems } = (await answer).report;
    expect([outcome, problems.at(-1).message]).toEqual(["interrupted", expect.stringMatching(message)]);
  });
});

test("a disk that hangs does not keep the verdict back", async () => {
  const venue = await venueOf();
  venue.ports.store.writeReport = never;
  expect((await venue.answerTo()).verdict.passed).toBe(true);
});

test("hooks know a drill, one that fails at the return fails it, and those that it leaves out are named", async () => {
  const hooks = [
    hookThat("set", "before-workloads", { ms: 0 }),
    hookThat("late", "before-network"),
    hookThat("unset", "after-return", { ms: 200_000, code: 1, timeout: "5m" }),
  ];
  const venue = await venueOf(undefined, { hooks });
  const { told, answer } = venue.ask({ reason: "practice" });
  await venue.node.clock.advance(LONG_MS);
  const { report, verdict } = await answer;
  expect(
    venue.node.hooks.runs.map(({ facts, environment }) => [
      facts.drill,
      environment.SHUTDOWN_DRILL,
      facts.reason,
      facts.outcome,
    ]),
  ).toEqual(Array(2).fill([true, "true", "practice", null]));
  expect(told.filter(({ kind }) => kind === "host-hook").map((step) => step.report.result)).toEqual(["running", "ok"]);
  expect(report).toMatchObject({
    outcome: "degraded",
    hooks: [{ result: "ok" }, { result: "failed" }],
    problems: [{ step: "host-hook" }],
  });
  expect(verdict.notProven.at(-1)).toBe("the hooks that did not run: late");
});

describe("where the API server stops with the kubelet", () => {
  async function serverWith(apiTie, peers, pods?) {
    const venue = await venueOf(pods);
    venue.node.apiTie = apiTie;
    venue.ports.apiServers = { refresh: async () => {}, peers: () => Array(peers).fill("192.0.2.1:6443") };
    return venue;
  }

  test.each([
    ["lone-server", 0, "refused"],
    ["server", 0, "refused"],
    ["server", 1, "refused"],
    ["server", 2, "passed"],
    ["worker", 1, undefined],
    ["none", 0, undefined],
  ])("on a %s with %i peers, the guard of the outage has %s", async (tie, peers, result) => {
    const venue = await serverWith(tie, peers);
    const { guards, started } = await venue.answerTo();
    expect(guards.find(({ id }) => id === "api-outage")?.result).toBe(result);
    expect([started, venue.node.did(TOUCHES).length > 0]).toEqual(Array(2).fill(result !== "refused"));
  });

  test("a member of etcd with no API server is refused too", async () => {
    const venue = await serverWith("worker", 3);
    venue.ports.apiServers.isDatastoreHere = true;
    expect((await venue.answerTo()).guards.at(-1)).toMatchObject({ id: "api-outage", result: "refused" });
  });

  test("the advice does not offer a selector as the way out", async () => {
    const preview = await (await serverWith("lone-server", 0)).answerTo();
    expect(renderAdvice(preview, { columns: 500 }).join()).toMatch(
      /touched\. Accept the risk with --ignore-guard api-outage\.$/,
    );
  });

  test("a lone server's drill that is accepted passes, with a bare pod and a long hold too", async () => {
    const venue = await serverWith("lone-server", 0, [makePod("bare")]);
    const { verdict, report } = await venue.answerTo({ ignoredGuards: ["api-outage"], holdMs: 300_000 });
    expect([verdict.passed, report.apiLoss, venue.node.did(/SIGTERM/).length]).toEqual([true, "lone-server", 1]);
    expect(verdict.notProven.join()).not.toContain("--no-api");
  });
});
