import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { labCount } from "../../runner/lab-count.ts";
import { SlowestFirst } from "../../runner/slowest-first.ts";
import { USUAL_SECONDS } from "../../runner/usual-seconds.ts";

const GIB = 2 ** 30;

test.each([
  [2, 24, 1024, 4],
  [16, 12, 1024, 3],
  [16, 64, 128, 2],
  [2, 2, 128, 1],
])("%i processors, %i GiB and %i inotify instances run %i labs", (processors, gib, inotifyInstances, labs) => {
  expect(labCount("", { processors, bytes: gib * GIB, inotifyInstances })).toBe(labs);
});

test("KSA_LABS outranks what the machine has, and must be a count", () => {
  expect(labCount("7", { processors: 1, bytes: GIB, inotifyInstances: 128 })).toBe(7);
  for (const wrong of ["0", "-1", "1.5", "many"]) expect(() => labCount(wrong)).toThrow(`KSA_LABS is "${wrong}"`);
});

test("files start slowest first, and a new real-node file before them all", async () => {
  const order = ["e2e/new", "e2e/volumes", "e2e/report", "unit/new"].map((name) => `/repo/test/${name}.test.ts`);
  const sequencer = new SlowestFirst({ config: { root: "/repo" } });
  const sorted = await sequencer.sort(order.toReversed().map((moduleId) => ({ moduleId })));
  expect(sorted.map(({ moduleId }) => moduleId)).toEqual(order);
});

test("the table of times names no file that has gone", () => {
  expect(Object.keys(USUAL_SECONDS).filter((file) => !existsSync(file))).toEqual([]);
});
