import { expect, test } from "vitest";
import { atMost, median, ratioOf, spreadOf } from "../../bench/figures.ts";
import { endpointTimesOf, outcomeOf } from "../../bench/outcome.ts";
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

test("a ratio is that of the medians, and its range pairs the rounds", () => {
  const ours = [{ s: 1 }, { s: 6 }, { s: 4 }];
  expect(ratioOf(ours, [{ t: 10 }, { t: 8 }, { t: 20 }], "s", "t")).toEqual({
    ratio: 0.4,
    text: "0.40 (0.10 to 0.75)",
  });
  expect(ratioOf(ours, [], "s")).toEqual({ ratio: NaN, text: "none" });
});

const host = (atMs, what) => ({ atMs, kind: "host", node: "a", what });
const sigterm = (atMs, uid) => ({ atMs, kind: "container", uid, what: "SIGTERM" });
const pod = (atMs, uid, phase) => ({ atMs, kind: "pod", uid, object: { metadata: {}, status: { phase } } });

test("a power-off counts each of the node's pods once, and only between the signal and the end", () => {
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
    host(6500, "UNLOCKED"),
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
    unlocked: 5.5,
    off: 6,
  });
});

test("a pod leaves its slice when it is unready there or gone, and another slice's change is not its own", () => {
  const slice = (atMs, uid, readiness) => {
    const endpoints = Object.entries(readiness).map(([uid, ready]) => ({ targetRef: { uid }, conditions: { ready } }));
    return { atMs, kind: "endpoints", uid, object: { endpoints } };
  };
  const timeline = new Timeline();
  timeline.entries.push(
    slice(0, "web", { one: true, two: true, stays: true }),
    host(1000, "SHUTDOWN"),
    ...["one", "two", "stays"].map((uid) => pod(2000, uid, "Running")),
    slice(2100, "other", {}),
    slice(2500, "web", { one: false, two: true, stays: true }),
    ...["one", "two", "stays"].map((uid) => sigterm(3000, uid)),
    slice(4000, "web", { stays: true }),
    host(7000, "OFF"),
  );
  expect(endpointTimesOf(timeline, "a", ["one", "two", "stays"])).toEqual({
    medianLag: 1.25,
    longestLag: 2,
    leastLead: -1,
  });
});
