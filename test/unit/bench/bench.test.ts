import { expect, test } from "vitest";
import { usableAddresses } from "../../bench/endpoint-client.ts";
import { atMost, median, spreadOf } from "../../bench/figures.ts";
import { outcomeOf } from "../../bench/outcome.ts";
import { Timeline } from "../../lab/timeline.ts";

test.each([
  [[10, 2, 3], 3],
  [[10, 1, 2, 3], 2.5],
  [[1, undefined, 3], undefined],
  [[], undefined],
])("the median of %j is %s", (values, expected) => {
  expect(median(values)).toBe(expected);
});

test("a figure comes with its range, and one that is missing meets no target", () => {
  expect(spreadOf([{ s: 3 }, { s: 1 }, { s: 2 }], "s", 1)).toBe("2.0 (1.0 to 3.0)");
  expect(spreadOf([{ s: 3 }, {}], "s")).toBe("none");
  expect([0.6, 0.61, NaN, undefined].map((ratio) => atMost(ratio, 0.6).split(": ")[1])).toEqual([
    "met",
    "MISSED",
    "MISSED",
    "MISSED",
  ]);
});

test("a power-off counts each of the node's pods once, and only between the signal and the end", () => {
  const host = (atMs, what) => ({ atMs, kind: "host", node: "a", what });
  const sigterm = (atMs, uid) => ({ atMs, kind: "container", uid, what: "SIGTERM" });
  const pod = (atMs, uid, phase) => ({ atMs, kind: "pod", uid, object: { metadata: {}, status: { phase } } });
  const timeline = new Timeline();
  timeline.entries.push(
    host(0, "OFF"),
    pod(500, "late", "Pending"),
    host(1000, "SHUTDOWN"),
    pod(1100, "one", "Running"),
    sigterm(1500, "one"),
    sigterm(2000, "two"),
    pod(3000, "one", "Failed"),
    pod(4000, "two", "Succeeded"),
    pod(5000, "one", "Failed"),
    pod(6000, "replacement", "Failed"),
    host(7000, "OFF"),
    pod(8000, "late", "Failed"),
  );
  expect(outcomeOf(timeline, "a", ["one", "two", "late"])).toEqual({
    statuses: 2,
    withdrawnFirst: 1,
    firstWithdrawal: 0.1,
    firstSigterm: 0.5,
    lastSigterm: 1,
    lastStatus: 3,
    off: 6,
  });
});

test("the client uses a terminating endpoint only as a last resort", () => {
  const endpoint = (address, conditions) => ({ addresses: [address], conditions });
  const others = [endpoint("leaving", { serving: true, terminating: true }), endpoint("dead", { terminating: true })];
  expect(usableAddresses([{ endpoints: others }, { endpoints: [endpoint("ready", { ready: true })] }])).toEqual([
    "ready",
  ]);
  expect(usableAddresses([{ endpoints: others }, { endpoints: null }])).toEqual(["leaving"]);
});
