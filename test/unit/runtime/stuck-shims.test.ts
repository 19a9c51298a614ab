import { expect, test } from "vitest";
import { StuckShims } from "../../../src/runtime/stuck-shims.ts";
import { FakeClock } from "../support/fake-node.ts";

/** The times of the looks for calls given as [start, length] in milliseconds. */
async function looksFor(calls, { fail = false } = {}) {
  const [clock, looks] = [new FakeClock(), []];
  const originMs = clock.nowMs();
  const shims = new StuckShims(clock, async () => void looks.push(clock.nowMs() - originMs));
  const watched = calls.map(async ([startMs, lengthMs]) => {
    await clock.sleep(startMs);
    await shims.freeDuring(clock.sleep(lengthMs).then(() => fail && Promise.reject(new Error("it failed"))));
  });
  await clock.advance(200_000);
  await Promise.all(watched);
  return looks;
}

test.each([false, true])("a prompt call costs no look (it fails: %s)", async (fail) => {
  expect(await looksFor([[0, 900]], { fail })).toEqual([]);
});

test("the looks end with the call, or when the shim would have given up", async () => {
  expect(await looksFor([[0, 5000]])).toEqual([1000, 2000, 4000]);
  expect(await looksFor([[0, 120_000]])).toEqual([1000, 2000, 4000, 8000, 16_000]);
});

const FULL_NODE = Array.from({ length: 110 }, (_, index) => [index * 100, 10_000]);

test("a full node gets no more looks than one call", async () => {
  expect(await looksFor(FULL_NODE)).toEqual([1000, 2000, 4000, 8000, 16_000]);
});

test("a call that fails, as a hook that is cut off does, brings the next look forward", async () => {
  expect(await looksFor(FULL_NODE, { fail: true })).toContain(10_000);
});

test("a call after a quiet time has its look within a second", async () => {
  expect(
    await looksFor([
      [0, 9000],
      [9100, 1500],
    ]),
  ).toEqual([1000, 2000, 4000, 8000, 10_100]);
});
