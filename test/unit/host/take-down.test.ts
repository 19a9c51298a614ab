import fc from "fast-check";
import { expect, test } from "vitest";
import { rehearse, takeDown } from "../../../src/host/take-down.ts";
import { FakeClock, never } from "../support/fake-node.ts";

const IN_PROGRESS = "There's already a shutdown or sleep operation in progress";
const fails = (message) => () => Promise.reject(new Error(message));
const throws = (message) => () => {
  throw new Error(message);
};

/** `faults` stand in for the steps of the same name, after the call has been noted. */
async function run({ withinMs = undefined, action = "poweroff", dryRun = false, ...faults } = {}) {
  const clock = new FakeClock();
  const host = { state: "up", calls: [], at: {}, problems: [], clock };
  const step =
    (name, work = async () => {}) =>
    (...args) => {
      host.calls.push([name, ...(name === "foretell" ? [] : args)].join(" "));
      host.at[name] = clock.nowMs();
      return (faults[name] ?? work)(host);
    };
  const means = {
    clock,
    power: {
      state: async () => (faults.state ? faults.state(host) : host.state),
      askLogind: step("askLogind", async () => void (host.state = "announced")),
      startTarget: step("startTarget"),
      setDeadline: step("setDeadline"),
    },
    declare: step("declare"),
    retract: step("retract"),
    foretell: step("foretell"),
    warn: (problem) => host.problems.push(problem),
  };
  const outcome = dryRun ? rehearse(means) : takeDown({ action, withinMs, givenAtMs: -300 }, means);
  await clock.advance(200_000);
  return { ...host, outcome: await outcome };
}

test("it declares, says what is cut and asks logind, with no wait", async () => {
  expect(await run({ action: "reboot" })).toMatchObject({
    outcome: "begun",
    calls: ["declare", "foretell", "askLogind reboot"],
    at: { askLogind: 0 },
    problems: [],
  });
});

test("the time before the request counts in --within", async () => {
  const { calls } = await run({ withinMs: 60_000, foretell: never });
  expect(calls.at(-1)).toBe(`setDeadline poweroff ${60_000 - 300 - 1000 + 1000}`);
});

test("a short --within gives a tenth to the preview", async () => {
  expect((await run({ withinMs: 3000, foretell: never })).at.askLogind).toBe(300);
});

test("a dry run only reads", async () => {
  expect(await run({ dryRun: true, withinMs: 1000 })).toMatchObject({ outcome: "dry-run", calls: ["foretell"] });
});

test.each(["announced", "stopping"])("a shutdown that is %s gets only the deadline", async (state) => {
  expect(await run({ withinMs: 5000, state: () => state })).toMatchObject({
    outcome: "already-under-way",
    calls: ["setDeadline poweroff 5700"],
  });
});

test("a declaration that cannot be written does not leave an older one in force", async () => {
  expect(await run({ declare: throws("ENOSPC") })).toMatchObject({
    outcome: "begun",
    calls: ["declare", "retract", "foretell", "askLogind poweroff"],
    problems: [expect.stringMatching(/ordinary shutdown: ENOSPC/)],
  });
});

test("logind is bypassed if it refuses", async () => {
  const { outcome, calls, problems } = await run({ askLogind: fails("Access denied") });
  expect([outcome, calls.at(-1), problems]).toEqual([
    "begun",
    "startTarget poweroff",
    [expect.stringMatching(/denied/)],
  ]);
});

test.each([
  ["arrived although no answer came", { askLogind: (host) => ((host.state = "announced"), fails("no answer")()) }],
  ["met another, and the state is not known", { askLogind: fails(IN_PROGRESS), state: fails("no answer") }],
])("logind is not bypassed if the request %s", async (_, faults) => {
  expect(await run(faults)).toMatchObject({
    outcome: "begun",
    calls: ["declare", "foretell", "askLogind poweroff"],
  });
});

test("a suspend that is in progress is no shutdown", async () => {
  expect((await run({ askLogind: fails(IN_PROGRESS) })).calls.at(-1)).toBe("startTarget poweroff");
});

test("if the host stays up, the declaration goes", async () => {
  const { outcome, calls } = await run({ askLogind: fails("masked"), startTarget: fails("masked") });
  expect([outcome, calls.at(-1)]).toEqual(["failed", "retract"]);
});

test("if systemd cannot keep the deadline, the command does", async () => {
  expect((await run({ withinMs: 10_000, setDeadline: fails("ENOSPC") })).at.startTarget).toBe(10_700);
});

test("but not once the shutdown has been cancelled", async () => {
  const setDeadline = (host) => (void host.clock.sleep(4000).then(() => (host.state = "up")), fails("ENOSPC")());
  expect((await run({ withinMs: 10_000, setDeadline })).calls.at(-1)).toMatch(/^setDeadline/);
});

test("whatever fails or hangs beforehand, logind is asked within a second", async () => {
  const oneOf = (...faults) => fc.constantFrom(undefined, ...faults);
  const faults = fc.record({
    withinMs: fc.option(fc.nat(100_000), { nil: undefined }),
    state: oneOf(never, fails("no bus")),
    declare: oneOf(throws("ENOSPC")),
    retract: oneOf(throws("EROFS")),
    foretell: oneOf(never, fails("damaged"), throws("a bug")),
  });
  await fc.assert(
    fc.asyncProperty(faults, async (given) => {
      const { outcome, at } = await run(given);
      expect([outcome, at.askLogind <= 1000, at.startTarget]).toEqual(["begun", true, undefined]);
    }),
    { seed: 16, numRuns: 100 },
  );
});
