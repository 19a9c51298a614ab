/** An API that answers with Retry-After. The shutdown begins at 0. */
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { CRITICAL_PRIORITY } from "../../../src/plan/policy.ts";
import { FakeNode, giveVolume, throttled } from "../support/fake-node.ts";
import { among, peer } from "../support/peers.ts";
import { makePod, ownedBy } from "../support/pods.ts";

const HOUR_MS = 3_600_000;
const taking = (name, stopMs, fields?) =>
  makePod(name, { ...ownedBy("StatefulSet"), behaviour: { stopMs }, ...fields });
const gapsOf = (times) => times.slice(1).map((atMs, index) => atMs - times[index]);

/** Fails the calls that `only` matches, in that span. Without `retryAfterMs` the API names no wait. Gives their times. */
function throttle(node, retryAfterMs, { only = /./, fromMs = 0, untilMs = Infinity } = {}) {
  const turnedAway = [];
  for (const port of [node.ports.podApi, node.ports.nodeApi, node.ports.leases]) {
    for (const [name, real] of Object.entries(port).filter(([name]) => only.test(name))) {
      port[name] = async (...args) => {
        const nowMs = node.clock.nowMs();
        if (nowMs < fromMs || nowMs >= untilMs) return real(...args);
        turnedAway.push(nowMs);
        throw throttled(retryAfterMs);
      };
    }
  }
  return turnedAway;
}

async function shutDown(pods, retryAfterMs, span?, prepare = (_node) => {}) {
  const node = await new FakeNode(pods).startAgent();
  prepare(node);
  const turnedAway = throttle(node, retryAfterMs, span);
  await node.announce(true, 110_000);
  return Object.assign(node, { turnedAway });
}

describe("a shutdown's writes", () => {
  test("wait as asked while nothing waits for them", async () => {
    const { turnedAway } = await shutDown([taking("a", 20_000)], 1000, { only: /setShutdownCondition/, untilMs: 9000 });
    expect(turnedAway.length).toBeGreaterThan(4);
    expect(gapsOf(turnedAway).filter((gapMs) => gapMs < 1000)).toEqual([]);
  });

  test("are tried one at a time through a long wait, and all follow the first that gets through", async () => {
    const quick = Array.from({ length: 30 }, (_, index) => taking(`p${index}`, 0));
    const node = await shutDown([...quick, taking("slow", 29_000)], 32_000, { only: /recordEnd/, untilMs: 20_000 });
    expect(node.turnedAway.filter((atMs) => atMs > 4000).length).toSatisfy((count) => count >= 7 && count <= 8);
    expect(quick.filter(({ name }) => !(node.at(`terminated ${name}`) <= 22_000))).toEqual([]);
  });

  test("do not make a pod's stop wait for a cordon or a mark that is put off once", async () => {
    const node = await shutDown([taking("a", 0)], HOUR_MS, { untilMs: 50 });
    expect([node.at("cordon") <= 100, node.at("SIGTERM a/main") <= 400]).toEqual([true, true]);
  });

  test("do not make the release wait for a status that is put off", async () => {
    const node = await shutDown([taking("a", 3000)], HOUR_MS, { fromMs: 2000, untilMs: 3500 });
    expect([node.reports[0].pods[0].api, node.at("unlock") <= 4000]).toEqual(["acknowledged", true]);
  });

  test("do not keep a final status behind a mark that is put off", async () => {
    const node = await shutDown([taking("a", 5500), taking("b", 20_000)], HOUR_MS, { only: /markUnready/ });
    expect(node.at("terminated a")).toBe(node.at("exit a/main"));
  });

  test("all keep the agent's own pace in the last seconds", async () => {
    const pods = [taking("a", 0), taking("b", 0), taking("c", 0), taking("last", Infinity)];
    const node = await shutDown(pods, HOUR_MS, { only: /recordEnd/ }, (node) => (node.limitMs = 8000));
    const untilLastExit = node.turnedAway.filter((atMs) => atMs > 3000 && atMs < node.at("exit last/main"));
    expect(untilLastExit.length).toBeGreaterThanOrEqual(3);
  });

  test("cost no time and no status, against an API that names no wait", async () => {
    const random = vi.spyOn(Math, "random").mockReturnValue(0.5);
    onTestFinished(() => random.mockRestore());
    const ms = (max) => fc.integer({ min: 0, max });
    const retryAfter = fc.constantFrom(1000, 5000, 32_000, HOUR_MS);
    const property = fc.asyncProperty(
      ms(9000),
      ms(9000),
      ms(9000),
      ms(20_000),
      retryAfter,
      async (a, b, fromMs, forMs, askedMs) => {
        const pods = [
          taking("db", a),
          taking("web", 4000),
          taking("dns", b, { priority: CRITICAL_PRIORITY }),
          taking("csi", 500, { tierAnnotation: "storage" }),
          taking("cni", 500, { tierAnnotation: "network" }),
        ];
        const span = { fromMs, untilMs: fromMs + forMs };
        const run = (retryAfterMs) => shutDown(pods, retryAfterMs, span, (node) => giveVolume(node, "uid-db"));
        const [plain, asked] = [await run(undefined), await run(askedMs)];
        // Two runs' tries fall on different moments, at most one of the agent's own pauses apart.
        const isLater = (what) => !(asked.at(what) <= plain.at(what) + 2000);
        expect([...pods.map(({ name }) => `SIGTERM ${name}/main`), "unlock"].filter(isLater)).toEqual([]);
        if (span.untilMs + 2000 < plain.at("unlock"))
          expect(asked.did(/^terminated/).sort()).toEqual(plain.did(/^terminated/).sort());
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 25 });
  });
});

describe("in a shutdown", () => {
  test("the Lease's heartbeat is put off by 2 s, so that the peers do not take the node for dead", async () => {
    const span = { only: /say/, fromMs: 1000, untilMs: 15_000 };
    const { turnedAway } = await shutDown([taking("a", 20_000)], HOUR_MS, span);
    expect(new Set(gapsOf(turnedAway))).toEqual(new Set([2000]));
  });

  test("a step that the peers may wait for is not put off", async () => {
    const { turnedAway } = await shutDown([taking("a", 20_000)], HOUR_MS, { only: /say/, untilMs: 15_000 });
    expect(new Set(gapsOf(turnedAway.filter((atMs) => atMs > 0)))).toEqual(new Set([1000]));
  });

  test("the look at the peers is put off by 2 s", async () => {
    const { turnedAway } = await shutDown([taking("a", 20_000)], HOUR_MS, { only: /^list$/, untilMs: 15_000 }, among);
    expect(new Set(gapsOf(turnedAway))).toEqual(new Set([2000]));
  });
});

describe("the return", () => {
  const record = {
    bootId: "boot-0",
    trigger: "logind",
    startedAt: new Date(-600_000).toISOString(),
    startMs: 0,
    deadlineMs: 1,
    stoppedKubelet: true,
    released: true,
    missed: [],
    declared: { cluster: true },
  };

  test.each(["removeOwnTaints", "isReadySince", "say", "uncordon"])(
    "waits as asked for %s, and an hour does not park it",
    async (call) => {
      const node = Object.assign(new FakeNode([]), { record });
      among(node, peer("b", { 0: "armed" }));
      const turnedAway = throttle(node, HOUR_MS, { only: new RegExp(`^${call}$`), untilMs: 20_000 });
      await (await node.startAgent()).clock.advance(40_000);
      expect([gapsOf(turnedAway).filter((gapMs) => gapMs > 0), node.at("uncordon") >= 32_000]).toEqual([[], true]);
    },
  );

  test("waits as asked for the roll of the former members", async () => {
    const node = Object.assign(new FakeNode([]), { record });
    const list = (node.ports.leases.list = vi.fn(() => Promise.reject(throttled(20_000))));
    await (await node.startAgent()).clock.advance(40_000);
    expect(list).toHaveBeenCalledTimes(2);
  });

  test("delivers a missed status in the seconds that it has, whatever wait is asked for", async () => {
    const node = await shutDown([taking("db", 0)], HOUR_MS, { only: /recordEnd/, untilMs: 111_000 });
    await node.announce(false, 10_000);
    expect(node.did(/terminated db|kubelet start/)).toEqual(["terminated db", "kubelet start"]);
  });
});
