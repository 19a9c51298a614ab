import fc from "fast-check";
import { expect, test } from "vitest";
import { keepTrying, retry, retryUntil } from "../../../src/base/retry.ts";
import { FakeClock } from "../support/fake-node.ts";

/** `loop` gets a clock and an attempt that fails `failures` times. */
async function play(failures, loop) {
  const [clock, triedAt] = [new FakeClock(), []];
  const attempt = async () => (triedAt.push(clock.nowMs()) > failures ? "done" : Promise.reject(triedAt.length));
  const ended = loop(clock, attempt)
    .catch((error) => `failure ${error}`)
    .then((result) => ({ result, triedAt, endMs: clock.nowMs() }));
  await clock.advance(100_000);
  return ended;
}

function abortAt(clock, ms) {
  const controller = new AbortController();
  void clock.sleep(ms).then(() => controller.abort());
  return controller.signal;
}

const pauseMs = (retries) => 10 * (retries + 1);

test.each([
  ["it works", () => ({ pauseMs }), "done", [0, 10, 30, 60], 60],
  ["it works, with no pauses", () => ({}), "done", [0, 0, 0, 0], 0],
  ["a failure is final", () => ({ pauseMs, isFinal: (error) => error === 2 }), "failure 2", [0, 10], 10],
  ["it is over", (clock) => ({ pauseMs, isOver: () => clock.nowMs() >= 30 }), "failure 2", [0, 10], 30],
  ["it has had its tries", () => ({ pauseMs, tries: 2 }), "failure 2", [0, 10], 30],
  ["the signal fires", (clock) => ({ pauseMs, signal: abortAt(clock, 15) }), "failure 2", [0, 10], 15],
  ["the first failure, if the signal had fired", () => ({ pauseMs, signal: AbortSignal.abort() }), "failure 1", [0], 0],
])("it tries until %s", async (_, patience, result, triedAt, endMs) => {
  expect(await play(3, (clock, attempt) => retry(clock, patience(clock), attempt))).toEqual({ result, triedAt, endMs });
});

test("with a deadline it gives up just then, and begins no retry at it", async () => {
  await fc.assert(
    fc.asyncProperty(fc.integer({ min: 1, max: 20_000 }), async (untilMs) => {
      const { signal } = new AbortController();
      const { endMs, triedAt } = await play(Infinity, (clock, attempt) => retryUntil(clock, untilMs, signal, attempt));
      expect(endMs).toBeCloseTo(untilMs);
      expect(triedAt.at(-1)).toBeLessThan(untilMs);
    }),
    { seed: 1 },
  );
});

test.each([
  [1000, true, [1, 2, 3]],
  [150, false, [1, 2]],
])("at an even beat until %i ms it says %j, and tells of each failure", async (untilMs, result, failures) => {
  const told = [];
  const loop = (clock, attempt) =>
    keepTrying(clock, 100, abortAt(clock, untilMs), attempt, (error) => told.push(error));
  expect([(await play(3, loop)).result, told]).toEqual([result, failures]);
});
