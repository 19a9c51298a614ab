import { expect, test } from "vitest";
import { planShutdown } from "../../../src/plan/plan.ts";
import { renderPlan } from "../../../src/report/plan/render.ts";
import { viewOfPlan } from "../../../src/report/plan/view.ts";
import { renderHtml } from "../../../src/report/render/html.ts";
import { renderMarkdown } from "../../../src/report/render/markdown.ts";
import { renderText } from "../../../src/report/render/text.ts";
import { timelineOf } from "../../../src/report/render/timeline.ts";
import { createStyle } from "../../../src/text/style.ts";
import { reportOf } from "../support/drill-orders.ts";
import { makePod, settingsOf, SITE } from "../support/pods.ts";

const PLAIN = createStyle(false, 100);

const hooks = [
  { name: "unset", when: "after-return", command: ["ceph", "osd", "unset", "noout"] },
  { name: "set", when: "before-storage", command: ["sh", "-c", "ceph osd set noout"], timeout: "20s" },
];
const viewOf = (limitMs) =>
  viewOfPlan(planShutdown([makePod("web", { graceMs: 30_000 })], settingsOf({ hooks }), SITE, limitMs), limitMs);

test("a plan shows each hook in its order, and counts its time", () => {
  const view = viewOf(Infinity);
  expect(renderPlan(view, PLAIN).join("\n")).toMatch(
    /set +before-storage +30s +20s +sh -c 'ceph osd set noout'\n +unset +after-return +- +10s +ceph osd unset noout\n/,
  );
  expect([view.budgetMs, view.worstCaseMs]).toEqual([120_000, 55_000]);
});

test("and says when one gets less than its time-out", () => {
  expect(renderPlan(viewOf(30_000), PLAIN).join("\n")).toMatch(/ 6\.6s of 20s [^]*too short for the whole timeouts/);
});

const ran = (name, when, startMs, endMs, fields = {}) => ({
  name,
  when,
  result: "ok",
  timeoutMs: 5000,
  startMs,
  endMs,
  ...fields,
});
const report = reportOf({
  durationMs: 9000,
  stages: [{ tier: "workloads", periodMs: 1, pods: 0, startMs: 1500, endMs: 2000 }],
  hooks: [
    ran("first", "before-workloads", 100, 1000, {
      output: Array.from({ length: 30 }, (_, line) => `line ${line}\r\n`).join(""),
    }),
    ran("hung", "before-storage", 2000, 7000, { result: "timeout", output: "<waiting>" }),
    ran("last", "after-pods", 8000, 9000, { result: "failed", exitCode: 2 }),
    ran("back", "after-return", 90_000, 91_000),
  ],
});

test.each([
  ["text", () => renderText(report, PLAIN), "<waiting>"],
  ["Markdown", () => renderMarkdown(report), "<waiting>"],
  ["HTML", () => renderHtml(report), "&"],
])("a report as %s has each hook's result and the end of its output", (_, render, output) => {
  const text = render().join("\n");
  const parts = [
    "ok after 0.9s",
    "line 20\n",
    "line 29",
    "killed at its timeout, after 5s",
    output,
    "failed after 1s, exit code 2",
    "(after-return)",
  ];
  expect(text).toMatch(new RegExp(parts.map((part) => part.replace(/[().]/g, "\\$&")).join("[^]*")));
  expect(text).not.toContain("line 19");
});

test("the timeline gives the hooks of the way down their own time", () => {
  const { lanes, spanMs } = timelineOf(report);
  expect([
    spanMs,
    ...lanes.map(({ label, startMs, endMs }) => [label.startsWith("hook") && label, startMs, endMs]),
  ]).toEqual([
    9000,
    ["hook first", 100, 1000],
    [false, 1000, 1500],
    [false, 1500, 2000],
    ["hook hung", 2000, 7000],
    [false, 7000, 8000],
    ["hook last", 8000, 9000],
  ]);
});
