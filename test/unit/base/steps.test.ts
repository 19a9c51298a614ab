import fc from "fast-check";
import { expect, test } from "vitest";
import { endIf, forEach, given, now, runSteps, together, wait, when } from "../../../src/base/steps.ts";
import { FakeClock } from "../support/fake-node.ts";

const note = (what) => now(({ seen, clock, name = "" }) => seen.push(`${what}${name}@${clock.nowMs()}`));
const pause = (ms) =>
  wait(
    ({ clock }, untilMs) => clock.sleep(untilMs - clock.nowMs()),
    ({ clock }) => clock.nowMs() + ms,
  );
const end = endIf(() => true);

async function run(steps) {
  const context = { seen: [], clock: new FakeClock() };
  const result = runSteps(steps, context).catch(({ message }) => message);
  await context.clock.advance(1_000_000);
  return [await result, ...context.seen];
}

test("steps come in turn, and each bound is reckoned when its wait begins", async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(fc.nat(1000)), async (pauses) => {
      let atMs = 0;
      const expected = pauses.map((ms, index) => `${index}@${(atMs += ms)}`);
      expect(await run(pauses.flatMap((ms, index) => [pause(ms), note(index)]))).toEqual([true, ...expected]);
    }),
    { seed: 1 },
  );
});

test("lists that run together overlap, and the next step follows the slowest", async () => {
  const steps = [together([pause(5), note("a")], [pause(2), note("b")]), note("c")];
  expect(await run(steps)).toEqual([true, "b@2", "a@5", "c@5"]);
});

test("a condition is asked once, for all of its steps", async () => {
  const isEarly = ({ clock }) => clock.nowMs() === 0;
  expect(await run([when(isEarly, [pause(1), note("a")]), when(isEarly, [note("b")])])).toEqual([true, "a@1"]);
});

test.each([
  ["by itself", end],
  ["under a condition", when(() => true, [end])],
  ["in a wider context", given((context) => context, [end])],
  ["beside another list", together([end], [])],
])("an end %s skips the rest", async (_, step) => {
  expect(await run([note("a"), step, note("b")])).toEqual([false, "a@0"]);
});

test("an end in a loop skips the loop's rest, and no more", async () => {
  const each = (context) => ["x", "y", "z"].map((name) => ({ ...context, name }));
  const steps = [forEach(each, [note("a"), endIf(({ name }) => name === "y"), note("b")]), note("c")];
  expect(await run(steps)).toEqual([true, "ax@0", "bx@0", "ay@0", "c@0"]);
});

test("nothing comes between a check and the step after it", async () => {
  const meddle = now(({ seen }) => queueMicrotask(() => seen.push("meddled")));
  expect(await run([meddle, endIf(() => false), note("a")])).toEqual([true, "a@0", "meddled"]);
});

test("a step that throws ends the list with its error", async () => {
  const fail = wait(
    () => Promise.reject(new Error("stuck")),
    () => 0,
  );
  expect(await run([note("a"), fail, note("b")])).toEqual(["stuck", "a@0"]);
});
