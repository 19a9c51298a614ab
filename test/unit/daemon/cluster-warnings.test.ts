import { expect, test } from "vitest";
import { Refusal } from "../../../src/base/errors.ts";
import { ClusterWarnings } from "../../../src/daemon/cluster-warnings.ts";
import { drillReport, killedPod, podReport, shutdownReport } from "../report/samples.ts";
import { failNext, FakeClock } from "../support/fake-node.ts";
import { settingsOf } from "../support/pods.ts";

function setUp(file = {}) {
  const [clock, stop, events] = [new FakeClock(), new AbortController(), []];
  const nodeApi = { emit: async (event) => void events.push(event) };
  const ports = { clock, nodeApi, log: { warn() {} }, settings: settingsOf(file) };
  return { clock, stop, events, nodeApi, warnings: new ClusterWarnings(ports, stop.signal) };
}

const pods = [podReport("web"), killedPod("db-0"), killedPod("db-1")];

test("the Event names the killed pods and no others, and there is none without them", async () => {
  const { warnings, events } = setUp();
  await warnings.postKilled(shutdownReport(), "at its end");
  await warnings.postKilled(shutdownReport({ pods }), "after the boot");
  await warnings.postKilled(drillReport({ pods }), "at its end");
  expect(events).toEqual([
    {
      type: "Warning",
      reason: "PodsKilled",
      drill: false,
      message:
        "Before this boot, the shutdown of 2026-01-02 03:04:05 UTC killed 2 pods that did not stop in time: " +
        "shop/db-0, shop/db-1. For the details, run on the node: kubelet-shutdown-agent report 20260102T030405500Z",
    },
    expect.objectContaining({ drill: true, message: expect.stringMatching(/^The drill of /) }),
  ]);
});

test.each([8, 253])("250 killed pods with names of %i characters fit, and all are named or counted", async (length) => {
  const { warnings, events } = setUp();
  const many = Array.from({ length: 250 }, (_, at) => killedPod(String(at).padEnd(length, "x")));
  await warnings.postKilled(shutdownReport({ pods: many }), "after the boot");
  const [{ message }] = events;
  expect(message.length).toBeLessThanOrEqual(1024);
  expect(message.length).toBeGreaterThan(1024 - length - 8);
  expect(message.match(/shop\//g).length + Number(/ and (\d+) more\./.exec(message)[1])).toBe(250);
});

test.each([
  ["outlasts an API that is away", new Error("ECONNREFUSED"), 50, 1],
  ["outlasts the refusals of an API that has just started", new Refusal("403"), 3, 1],
  ["is given up if it is refused for good", new Refusal("403"), Infinity, 0],
])("an Event %s", async (_, error, times, delivered) => {
  const { warnings, events, nodeApi, clock } = setUp();
  failNext(nodeApi, "emit", error, times);
  const posting = warnings.post({ reason: "Why", message: "" });
  await clock.advance(3_600_000);
  expect([await posting, events.length]).toEqual([true, delivered]);
});

test("one that the agent's stop cuts short is left to the next agent", async () => {
  const { warnings, nodeApi, stop } = setUp();
  failNext(nodeApi, "emit", new Error("ECONNREFUSED"), Infinity);
  const posting = warnings.post({ reason: "Why", message: "" });
  stop.abort();
  expect(await posting).toBe(false);
});

test("an observer posts none", async () => {
  const { warnings, events } = setUp({ observeOnly: true });
  await warnings.post({ reason: "Why", message: "" });
  expect(events).toEqual([]);
});
