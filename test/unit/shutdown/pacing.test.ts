import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { StopPacer } from "../../../src/shutdown/stop-pacer.ts";
import { makeRuntimeBusy } from "../support/busy-runtime.ts";
import { failNext, FakeClock, FakeNode } from "../support/fake-node.ts";
import { makePod } from "../support/pods.ts";

const pods = (count, graceMs, stopMs = (_index) => 0) =>
  Array.from({ length: count }, (_, index) => makePod(`p${index}`, { graceMs, behaviour: { stopMs: stopMs(index) } }));

async function shutDown(pods, prepare = (_node) => {}) {
  const node = await new FakeNode(pods).startAgent();
  const seen = prepare(node);
  await node.announce(true, 100_000);
  return Object.assign(node, { seen });
}

const onBusyRuntime = (pods, workMs) => shutDown(pods, (node) => makeRuntimeBusy(node, workMs));
const lastOf = (node, pattern) => node.at(node.did(pattern).at(-1));
const killed = (node) => node.containers.filter(({ code }) => code === 137);

describe("a busy runtime", () => {
  test("is never handed most of a full node at once, and is never left idle", async () => {
    const node = await onBusyRuntime(pods(250, 5000), 40);
    expect(node.did(/^terminated/)).toHaveLength(250);
    expect(node.seen.mostAtOnce).toBeLessThanOrEqual(24);
    expect(lastOf(node, /^terminated/)).toBeLessThan(1.15 * 250 * 2 * 40);
  });

  test("does not make slow pods stop one after another", async () => {
    const node = await onBusyRuntime(
      pods(110, 20_000, () => 10_000),
      25,
    );
    expect(lastOf(node, /^SIGTERM/)).toBeLessThan(6000);
    expect(killed(node)).toEqual([]);
  });

  test("does not keep quick pods behind slow ones", async () => {
    const node = await onBusyRuntime(
      pods(110, 20_000, (index) => (index % 3 === 0 ? 15_000 : 0)),
      25,
    );
    expect(lastOf(node, /^SIGTERM/)).toBeLessThan(6000);
  });

  test("costs no pod its grace, although the tier has too little time to spare for the queue", async () => {
    const node = await onBusyRuntime(
      pods(250, 33_000, () => 32_900),
      20,
    );
    expect(killed(node)).toEqual([]);
    expect(node.did(/^terminated/)).toHaveLength(250);
  });

  test("gets the pod with the longest grace first, and at once if it has no time to spare", async () => {
    const node = await onBusyRuntime([...pods(60, 5000), makePod("z-db", { graceMs: 600_000 })], 40);
    expect(node.did(/^SIGTERM/).slice(0, 8)).toContain("SIGTERM z-db/main");
  });

  test("has the statuses go in batches, but the last ones at once", async () => {
    const node = await onBusyRuntime(
      pods(110, 5000, (index) => 30 * (index % 8)),
      25,
    );
    const delays = node.containers.map(({ id, pod }) => node.at(`terminated ${pod.name}`) - node.at(`exit ${id}`));
    expect(new Set(node.did(/^terminated/).map(node.at)).size).toBeLessThan(25);
    expect(Math.max(...delays)).toBeLessThan(1000);
    expect(lastOf(node, /^terminated/) - lastOf(node, /^exit/)).toBeLessThan(200);
  });

  test("does not get teardowns while stops wait for it", async () => {
    const node = await onBusyRuntime(pods(250, 5000), 40);
    expect(node.history.filter(({ what, atMs }) => /^teardown/.test(what) && atMs < 18_000).length).toBe(0);
  });
});

describe("a container that the runtime lists as running after its stop", () => {
  const listedUntil = (untilMs) => (node) => {
    const { containers } = node.ports.runtime;
    node.ports.runtime.containers = async (uid) =>
      (await containers(uid)).map((found) => (node.clock.nowMs() < untilMs ? { ...found, state: "running" } : found));
  };

  test("gets its status when the runtime has caught up, even after its tier's end", async () => {
    const node = await shutDown(pods(1, 5000), listedUntil(70_000));
    expect(node.at("terminated p0")).toBeGreaterThanOrEqual(70_000);
    expect(node.reports[0].outcome).toBe("clean");
  });

  test("gets it too if a call fails meanwhile", async () => {
    const node = await shutDown(pods(1, 5000), (node) => {
      listedUntil(70_000)(node);
      void node.clock.sleep(60_000).then(() => failNext(node.ports.runtime, "containers", new Error("timed out")));
    });
    expect(node.did(/^terminated/)).toEqual(["terminated p0"]);
  });

  test("gets none if it never does, and is reported before the deadline", async () => {
    const node = await shutDown(pods(1, 5000), listedUntil(Infinity));
    expect(node.did(/^terminated/)).toEqual([]);
    expect(node.reports[0].problems.map(({ message }) => message)).toEqual(["container main still runs"]);
  });
});

test("whatever the stops and their answers, each is let through, and by its latest time", async () => {
  const stop = fc.record({
    arrivesMs: fc.nat(3000),
    spareMs: fc.integer({ min: -1000, max: 20_000 }),
    containers: fc.nat(4),
    takesMs: fc.oneof(fc.nat(300), fc.nat(30_000), fc.constant(Infinity)),
  });
  const check = async (stops, parallelStops, callMs) => {
    const clock = new FakeClock();
    const pacer = new StopPacer(
      clock,
      { parallelStops, name: () => clock.sleep(callMs) },
      new AbortController().signal,
    );
    const overdueMs = [];
    for (const { arrivesMs, spareMs, containers, takesMs } of stops) {
      void clock.sleep(arrivesMs).then(async () => {
        const end = await pacer.admit(containers, arrivesMs + spareMs);
        overdueMs.push(Math.max(0, clock.nowMs() - arrivesMs - Math.max(0, spareMs)));
        await clock.sleep(takesMs);
        end();
      });
    }
    await clock.advance(60_000);
    expect(overdueMs).toEqual(stops.map(() => 0));
  };
  const stops = fc.array(stop, { maxLength: 60, size: "max" });
  await fc.assert(
    fc.asyncProperty(stops, fc.integer({ min: 1, max: 8 }), fc.oneof(fc.nat(300), fc.constant(Infinity)), check),
    { seed: 20, numRuns: 30 },
  );
});
