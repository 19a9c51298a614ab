import { readFile } from "node:fs/promises";
import { expect, test } from "vitest";
import { resultOfDisk, resultWithin, systemClock } from "../../../src/base/clock.ts";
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
