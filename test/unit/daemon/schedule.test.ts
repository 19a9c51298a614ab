import { expect, test } from "vitest";
import { followSchedule } from "../../../src/daemon/schedule.ts";
import { LogindView } from "../../../src/host/logind.ts";
import { describeStatus } from "../../../src/model/status.ts";
import { FakeClock } from "../support/fake-node.ts";

const IN_TEN_MINUTES = { type: "reboot", at: "1970-01-01T00:10:00.000Z" };

function follow() {
  const host = { clock: new FakeClock(), answer: undefined, isFree: true, reads: 0, told: [], warnings: 0 };
  const sources = {
    clock: host.clock,
    log: { warn: () => host.warnings++ },
    read: async () => (
      host.reads++,
      host.answer instanceof Error ? Promise.reject(host.answer) : host.answer && { ...host.answer }
    ),
    mayAsk: () => host.isFree,
    onChange: (scheduled) => host.told.push(scheduled),
  };
  void followSchedule(sources, new AbortController().signal);
  return host;
}

test("only changes are told, and a failure to read keeps the last one under one warning", async () => {
  const host = follow();
  for (const answer of [undefined, IN_TEN_MINUTES, new Error("no bus"), IN_TEN_MINUTES, undefined]) {
    host.answer = answer;
    await host.clock.advance(60_000);
  }
  expect([host.told, host.warnings]).toEqual([[IN_TEN_MINUTES, undefined], 1]);
});

test("one that is past is dropped, though logind still has it", async () => {
  const host = Object.assign(follow(), { answer: IN_TEN_MINUTES });
  await host.clock.advance(11 * 60_000);
  expect(host.told).toEqual([IN_TEN_MINUTES, undefined]);
});

test("logind is not asked during a shutdown or drill", async () => {
  const host = Object.assign(follow(), { isFree: false, reads: 0 });
  await host.clock.advance(60_000);
  expect(host.reads).toBe(0);
});

test.each([
  ["none, in systemd 249", ["", 0n], undefined],
  ["none, in 252", ["", 2n ** 64n - 1n], undefined],
  ["one that was ordered for now, in 252", ["poweroff", 0n], undefined],
  ["a time that no calendar has", ["poweroff", 2n ** 64n - 1n], undefined],
  ["a reboot", ["reboot", 600_000_123n], IN_TEN_MINUTES],
])("logind's word for %s", async (_, value, scheduled) => {
  expect(await new LogindView({ property: async () => value }).scheduled()).toEqual(scheduled);
});

test.each([
  [
    { kind: "armed", budgetMs: 1000, limitMs: 1000, observeOnly: false },
    "Armed: a shutdown waits up to 1s for the pods",
  ],
  [{ kind: "unarmed", problem: "no lock." }, "Not armed: no lock"],
])("the status line %j ends with it", (status, start) => {
  expect(describeStatus({ ...status, scheduled: IN_TEN_MINUTES })).toBe(
    `${start}. A reboot is scheduled for 1970-01-01 00:10:00 UTC; shutdown -c cancels it`,
  );
});
