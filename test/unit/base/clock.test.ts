import { getEventListeners } from "node:events";
import { readFile } from "node:fs/promises";
import { expect, test } from "vitest";
import { endsBy, resultOfDisk, resultWithin, systemClock } from "../../../src/base/clock.ts";
import { FakeClock, never } from "../support/fake-node.ts";

/** As when a slow machine loads a module: this process does nothing else for longer than the cap. */
function readDuringStall(waitFor) {
  const result = waitFor(systemClock, 500, readFile(new URL(import.meta.url), "utf8"));
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 600);
  return result;
}

test("a stall of the process is not taken for a disk that hangs", async () => {
  expect(await readDuringStall(resultWithin)).toBeUndefined();
  expect(await readDuringStall(resultOfDisk)).toContain("Atomics");
});

test("a disk that hangs is given up at the cap", async () => {
  const clock = new FakeClock();
  const endMs = resultOfDisk(clock, 2000, never()).then((result) => result ?? clock.nowMs());
  await clock.advance(10_000);
  expect(await endMs).toBe(2000);
});

test.each([
  ["its work ends", ({ finish }) => finish(), true],
  ["its work fails", ({ fail }) => fail("broken"), "broken"],
  ["its time is up", ({ clock }) => clock.advance(1000), false],
  ["it is called off", ({ calledOff }) => calledOff.abort(), false],
])("a wait leaves neither a timer nor a listener behind when %s", async (_, end, result) => {
  const parts = { clock: new FakeClock(), calledOff: new AbortController() };
  const work = new Promise((finish, fail) => Object.assign(parts, { finish, fail }));
  const waiting = endsBy(parts.clock, 1000, work, parts.calledOff.signal).catch((error) => error);
  await end(parts);
  expect(await waiting).toBe(result);
  expect([parts.clock.sleeping, getEventListeners(parts.calledOff.signal, "abort")]).toEqual([0, []]);
});

test("a wait that is called off beforehand does not begin", async () => {
  expect(await endsBy(systemClock, Infinity, never(), AbortSignal.abort())).toBe(false);
});
