import { expect, test } from "vitest";
import { chartOf, drawSvg, drawText } from "../../lab/power-cut-chart.ts";

const host = (seconds, what) => ({ atMs: seconds * 1000, kind: "host", node: "node-a", what });
const batch = (seconds, uid, what) => ({ ...host(seconds, what), kind: "container", name: `batch-${uid}`, uid });
const node = (seconds, unschedulable) => ({
  ...host(seconds, ""),
  kind: "node",
  object: { spec: { unschedulable }, status: { conditions: [{ type: "Ready", status: "True" }] } },
});

const ENTRIES = [
  ...[host(0, "BOOT"), node(1, false), host(2, "UNLOCKED"), batch(3, "x", "START"), batch(3, "y", "START")],
  ...[host(11, "SHUTDOWN"), batch(12, "x", "SIGTERM"), batch(12, "y", "SIGTERM"), batch(13, "x", "GONE")],
  ...[batch(15, "y", "GONE"), host(16, "UNLOCKED"), host(17, "OFF"), host(21, "BOOT"), node(22, true), node(25, false)],
];
const chart = chartOf(
  ENTRIES,
  ["node-a"],
  [
    { title: "down", fromMs: 10_000, untilMs: 20_000 },
    { title: "up", fromMs: 20_000, untilMs: 30_000 },
  ],
);

test("a lane lasts while any pod of its app does, and a node counts as cordoned until the API shows it in service", () => {
  const spans = (bars) => bars.map(({ state, from, until }) => `${state} ${from}-${until}`).join();
  expect(chart.groups[0].map(({ label, bars }) => [label, ...bars.map(spans)])).toEqual([
    ["node-a", "up 0-1,held 1-6,stopping 6-7", "cordoned 1-5,up 5-10"],
    ["batch", "up 0-2,stopping 2-3,stopping 3-5", ""],
  ]);
});

test("both drawings put a bar where its time is", () => {
  const [, down, up] = drawText(chart).split("\n")[2].split(" │ ");
  expect([down.indexOf("▒"), down.indexOf("█"), up.indexOf("─")]).toEqual([6, 34, 20]);
  expect(drawSvg(chart, "title")).toContain('<rect x="178.0" y="64" width="190.0"');
});
