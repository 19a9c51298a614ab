import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { labCount } from "../../runner/lab-count.ts";
import { SlowestFirst } from "../../runner/slowest-first.ts";
import { USUAL_SECONDS } from "../../runner/usual-seconds.ts";

const GIB = 2 ** 30;

test.each([
  [2, 24, 4],
  [16, 12, 3],
  [2, 2, 1],
])("%i processors and %i GiB run %i labs", (processors, gib, labs) => {
  expect(labCount("", processors, gib * GIB)).toBe(labs);
});

test("KSA_LABS outranks what the machine has, and must be a count", () => {
  expect(labCount("7", 2, GIB)).toBe(7);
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
