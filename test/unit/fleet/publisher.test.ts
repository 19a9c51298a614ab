import { expect, test } from "vitest";
import { Refusal } from "../../../src/base/errors.ts";
import { parseStatus, STATUS_ANNOTATION } from "../../../src/fleet/annotation.ts";
import { SUMMARY_ANNOTATION } from "../../../src/fleet/last-shutdown.ts";
import { StatusPublisher, withdrawStatus } from "../../../src/fleet/publisher.ts";
import { drillReport, shutdownReport } from "../report/samples.ts";
import { FakeClock, never, throttled } from "../support/fake-node.ts";

const ARMED = { kind: "armed", budgetMs: 100_000, limitMs: 100_000, observeOnly: false };
const unarmed = (problem = "starting") => ({ kind: "unarmed", problem });
const report = (outcome) => shutdownReport({ outcome, startedAt: "2026-01-02T03:04:05.678Z" });
const MINUTE = 60_000;

function setUp(answer = async () => ({})) {
  const [clock, writes, warnings] = [new FakeClock(), [], []];
  const request = ({ path, body, signal }) => {
    const { [STATUS_ANNOTATION]: status, [SUMMARY_ANNOTATION]: summary } = body.metadata.annotations;
    writes.push({ path, signal, atMs: clock.nowMs(), summary, ...parseStatus(status) });
    return answer();
  };
  const log = { info() {}, warn: (_, message) => warnings.push(message) };
  const publisher = new StatusPublisher({ api: { request }, nodeName: "n", bootId: "b", version: "1.2.3", clock, log });
  return { clock, writes, warnings, publisher, states: () => writes.map(({ state }) => state) };
}

test("a start makes one write, and a status that is told again makes none", async () => {
  const { publisher, clock, writes } = setUp();
  publisher.statusChanged(unarmed());
  await clock.advance(5000);
  publisher.statusChanged(ARMED);
  await clock.advance(500);
  publisher.historyChanged({ lastShutdown: report("clean"), lastDrill: report("degraded") });
  for (let checks = 0; checks < 100; checks++) {
    await clock.advance(15_000);
    publisher.statusChanged({ ...ARMED });
  }
  expect(writes).toMatchObject([
    {
      path: "/api/v1/nodes/n",
      version: "1.2.3",
      bootId: "b",
      state: "armed",
      writtenAt: "1970-01-01T00:00:07Z",
      lastShutdown: { outcome: "clean", at: "2026-01-02T03:04:05.678Z" },
      lastDrill: { outcome: "degraded" },
    },
  ]);
});

test("heartbeats are 45 to 60 minutes apart, and not in step", async () => {
  const { publisher, clock, writes } = setUp();
  publisher.statusChanged(ARMED);
  await clock.advance(24 * 60 * MINUTE);
  const gaps = writes.slice(1).map(({ atMs }, index) => atMs - writes[index].atMs);
  expect(new Set(gaps).size).toBeGreaterThan(20);
  expect(gaps.filter((gap) => gap < 45 * MINUTE || gap > 60 * MINUTE)).toEqual([]);
});

test("a flapping status is written ever more rarely, and the last word gets through", async () => {
  const { publisher, clock, writes } = setUp();
  for (let flaps = 0; flaps < 360; flaps++) {
    publisher.statusChanged(flaps % 2 ? unarmed("no bus") : ARMED);
    await clock.advance(20_000);
  }
  expect(writes.filter(({ atMs }) => atMs > 60 * MINUTE).length).toBeLessThanOrEqual(8);
  await clock.advance(10 * MINUTE);
  expect(writes.at(-1)).toMatchObject({ state: "unarmed", problem: "no bus" });
});

test("a problem whose wording changes every second is still published", async () => {
  const { publisher, clock, writes } = setUp();
  for (let tries = 0; tries < 20; tries++) {
    publisher.statusChanged(unarmed(`try ${tries}`));
    await clock.advance(1000);
  }
  expect(writes).toMatchObject([{ state: "unarmed", problem: "try 14" }]);
  await clock.advance(MINUTE);
  expect(writes.at(-1).problem).toBe("try 19");
});

test("a node that is not registered yet is tried again with back-off, under one warning", async () => {
  let registered = false;
  const { publisher, clock, writes, warnings } = setUp(async () => registered || Promise.reject(new Refusal("404")));
  publisher.statusChanged(ARMED);
  await clock.advance(30 * MINUTE);
  const failed = writes.length;
  expect([failed > 10, failed < 20, warnings.length]).toEqual([true, true, 1]);
  registered = true;
  await clock.advance(30 * MINUTE);
  expect(writes).toHaveLength(failed + 1);
});

test("a status is published within half a minute of the API's return, however long that was away", async () => {
  let isUp = false;
  const { publisher, clock, writes } = setUp(async () => isUp || Promise.reject(new Error("ECONNREFUSED")));
  publisher.statusChanged(ARMED);
  await clock.advance(60 * MINUTE);
  expect(Math.max(...writes.slice(1).map(({ atMs }, index) => atMs - writes[index].atMs))).toBeLessThanOrEqual(30_000);
  isUp = true;
  await clock.advance(30_000);
  const count = writes.length;
  await clock.advance(10 * MINUTE);
  expect(writes).toHaveLength(count);
});

test("the end of a return is published at once, also after many writes", async () => {
  const { publisher, clock, writes } = setUp();
  for (let drills = 0; drills < 12; drills++) {
    publisher.statusChanged({ kind: "drilling" });
    publisher.statusChanged({ ...ARMED, isReturning: true });
    await clock.advance(3000);
    publisher.statusChanged({ ...ARMED, isReturning: false });
    await clock.advance(3000);
    expect(writes.splice(0).map(({ returning }) => returning)).toEqual([true, undefined]);
  }
});

test.each(["stopping", "released", "drilling"])("%s aborts the write in flight and allows no other", async (kind) => {
  let hangs = true;
  const { publisher, clock, writes, states } = setUp(() => (hangs ? never() : Promise.resolve({})));
  publisher.statusChanged(ARMED);
  await clock.advance(3000);
  publisher.statusChanged({ kind });
  expect(writes[0].signal.aborted).toBe(true);
  hangs = false;
  publisher.historyChanged({ lastDrill: report("clean") });
  await clock.advance(180 * MINUTE);
  expect(writes).toHaveLength(1);

  publisher.statusChanged(ARMED);
  await clock.advance(3000);
  publisher.statusChanged({ kind });
  await publisher.close();
  expect([states(), writes[1].lastDrill.outcome]).toEqual([["armed", "armed"], "clean"]);
});

test("close says stopped, keeps the history, and is the last write", async () => {
  const { publisher, clock, writes, states } = setUp();
  publisher.historyChanged({ lastShutdown: report("unclean") });
  publisher.statusChanged(ARMED);
  await publisher.close();
  publisher.statusChanged(unarmed());
  await clock.advance(180 * MINUTE);
  expect([states(), writes[0].lastShutdown.outcome]).toEqual([["stopped"], "unclean"]);
});

test("close gives up after a second", async () => {
  const { publisher, clock, writes } = setUp(never);
  publisher.statusChanged(ARMED);
  const closing = publisher.close();
  await clock.advance(1000);
  await closing;
  expect(writes[0].signal.aborted).toBe(true);
});

test("an agent that is stopped before it has armed or written writes nothing", async () => {
  const { publisher, clock, writes } = setUp();
  publisher.statusChanged(unarmed("starting"));
  await clock.advance(5000);
  await publisher.close();
  expect(writes).toEqual([]);
});

test("a stuck return gets past the webhook that it is stuck on, through the node's status", async () => {
  const { publisher, clock, writes } = setUp(async () => {
    if (!writes.at(-1).path.endsWith("/status")) throw new Error('500 failed calling webhook "guard"');
  });
  publisher.statusChanged({ ...ARMED, stuckReturn: { step: "uncordon the node", answer: "no", fix: "Do this." } });
  await clock.advance(MINUTE);
  expect(writes).toMatchObject([
    {},
    { path: "/api/v1/nodes/n/status", stuckReturn: "cannot uncordon the node: no. Do this." },
  ]);
});

test("a schedule and its end are published at once, and nothing in between", async () => {
  const { publisher, clock, writes } = setUp();
  for (let minute = 10; minute < 22; minute++) {
    const scheduled = { type: "reboot", at: `2026-01-02T03:${minute}:00.000Z` };
    for (const status of [{ ...ARMED, scheduled }, { ...ARMED, scheduled: { ...scheduled } }, ARMED]) {
      publisher.statusChanged(status);
      await clock.advance(3000);
    }
    expect(writes.splice(0).map(({ scheduledShutdown }) => scheduledShutdown)).toEqual([scheduled, undefined]);
  }
});

test("the summary is left alone until the reports are read, goes with the status, and is removed if there is none", async () => {
  const { publisher, clock, writes } = setUp();
  publisher.statusChanged(ARMED);
  for (const history of [{ lastShutdown: report("degraded") }, {}]) {
    await clock.advance(MINUTE);
    publisher.historyChanged(history);
  }
  await clock.advance(MINUTE);
  expect(writes.map(({ summary }) => summary)).toEqual([undefined, expect.stringContaining('"degraded"'), null]);
  expect(writes[1].lastShutdown).toMatchObject({ bootId: "boot-1", reason: expect.any(String) });
});

test("the end of a shutdown writes only the summary, once, and a silent API holds the exit for a quarter second", async () => {
  const { publisher, clock, writes } = setUp(never);
  publisher.statusChanged({ kind: "stopping" });
  const apiAway = shutdownReport({
    problems: [{ step: "cordon", message: "unconfirmed: the API did not answer in time" }],
  });
  for (const ended of [drillReport(), report("cancelled"), apiAway, report("clean")]) publisher.shutdownEnded(ended);
  const closing = publisher.close();
  await clock.advance(250);
  await closing;
  expect(writes.map(({ state, summary }) => [state, JSON.parse(summary).outcome])).toEqual([[undefined, "clean"]]);
});

test("an agent that leaves takes both annotations", async () => {
  const bodies = [];
  await withdrawStatus({ request: async ({ body }) => bodies.push(body) }, "n");
  expect(bodies).toEqual([{ metadata: { annotations: { [STATUS_ANNOTATION]: null, [SUMMARY_ANNOTATION]: null } } }]);
});

test("a write that the API puts off waits for that long, also if the status changes meanwhile", async () => {
  const { publisher, clock, writes } = setUp(() => Promise.reject(throttled(20_000)));
  publisher.statusChanged(ARMED);
  await clock.advance(3000);
  publisher.statusChanged({ ...ARMED, isReturning: true });
  await clock.advance(30_000);
  expect(writes.map(({ atMs }) => atMs)).toEqual([2000, expect.toSatisfy((ms) => ms >= 22_000)]);
});
