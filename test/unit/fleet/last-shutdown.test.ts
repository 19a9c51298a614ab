import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { lastSummaryOf } from "../../../src/fleet/find-summary.ts";
import { judgeNode } from "../../../src/fleet/judge.ts";
import {
  MOST_SUMMARY_BYTES,
  parseSummary,
  summarise,
  SUMMARY_ANNOTATION,
  SUMMARY_LISTS,
} from "../../../src/fleet/last-shutdown.ts";
import { readNodeFacts } from "../../../src/fleet/node-facts.ts";
import { viewOfSummary } from "../../../src/fleet/summary-view.ts";
import { renderHtml } from "../../../src/report/render/html.ts";
import { renderMarkdown } from "../../../src/report/render/markdown.ts";
import { renderText } from "../../../src/report/render/text.ts";
import { createStyle } from "../../../src/text/style.ts";
import { fixture, killedPod, shutdownReport, WITH_VOLUMES, WITHOUT_VOLUMES } from "../report/samples.ts";
import { ago, nodeObject } from "./objects.ts";

const keptVolume = (name, reason) => ({ id: name, name, pods: [], result: "kept", reason });
const failedHook = (name) => ({
  name,
  when: "after-pods",
  result: "failed",
  timeoutMs: 1,
  exitCode: 3,
  output: "hunter2",
});
const textOf = (text) => renderText(viewOfSummary("n", parseSummary(text)), createStyle(false, 200)).join("\n");

const BAD = shutdownReport({
  outcome: "degraded",
  pods: [killedPod("slow")],
  volumes: [keptVolume("data", "it is busy")],
  hooks: [failedHook("noout")],
  problems: [
    { step: "volume", message: "data stays in use: it is busy" },
    { step: "host-hook", message: "the hook noout failed with exit code 3: hunter2" },
    { step: "cordon", message: "refused: no" },
  ],
});

test("it names killed pods, kept volumes, failed hooks and other problems once each, and no hook's output", () => {
  expect(textOf(summarise(BAD)).match(/^! .*/gm)).toEqual([
    "! killed pod shop/slow: container main did not exit within 30s",
    "! kept volume data: it is busy",
    "! failed hook noout: failed with exit code 3",
    "! cordon: the API refused it: no",
  ]);
  expect(summarise(BAD)).not.toContain("hunter2");
});

test.each([WITH_VOLUMES, WITHOUT_VOLUMES])("the released report %s has a summary", (file) => {
  const { outcome, startedAt, bootId } = fixture(file);
  expect(parseSummary(summarise(fixture(file)))).toMatchObject({ outcome, startedAt, bootId });
});

test("what is cut is counted, and a long list does not push a short one out", () => {
  const text = summarise({ ...BAD, pods: Array.from({ length: 500 }, (_, at) => killedPod(`slow-${at}`)) });
  const { killedPods, keptVolumes, totals } = parseSummary(text);
  expect([killedPods.length > 20, keptVolumes.length, totals.killedPods]).toEqual([true, 1, 500]);
  expect(textOf(text)).toContain(`! ${500 - killedPods.length} more killed pods: `);
});

test("it is bounded in bytes, and reads back as it was written, whatever the report holds", () => {
  const text = fc
    .tuple(fc.constantFrom("x", "\x01", "😀", "\ud800", '"', "語"), fc.integer({ min: 1, max: 900 }))
    .map(([unit, times]) => unit.repeat(times));
  const many = (item) => fc.array(item, { maxLength: 70, size: "max" });
  const report = fc.record({
    agentVersion: text,
    bootId: text,
    declared: fc.record({ cluster: fc.boolean(), reason: text }),
    pods: many(text.map((name) => killedPod(name))),
    volumes: many(text.map((name) => keptVolume(name, name))),
    hooks: many(text.map(failedHook)),
    problems: many(fc.record({ step: text, pod: text, message: text })),
  });
  fc.assert(
    fc.property(report, (changes) => {
      const written = summarise({ ...BAD, ...changes });
      expect(Buffer.byteLength(written)).toBeLessThanOrEqual(MOST_SUMMARY_BYTES);
      expect(parseSummary(written)).toEqual(JSON.parse(written));
      expect(parseSummary(written).totals).toMatchObject({
        killedPods: changes.pods.length,
        keptVolumes: changes.volumes.length,
      });
    }),
    { seed: 17, numRuns: 25 },
  );
});

test("whatever someone has written into one stays text in every format", () => {
  const hostile = "\x1b[2J\n<script>@all [x](http://x) ".repeat(99);
  const entries = Array(999).fill({ name: hostile, detail: hostile });
  const summary = parseSummary(
    JSON.stringify({
      ...parseSummary(summarise(BAD)),
      ...Object.fromEntries(["outcome", "reason", "bootId", "agentVersion"].map((key) => [key, hostile])),
      ...Object.fromEntries(SUMMARY_LISTS.map((list) => [list, entries])),
      declared: { cluster: true, reason: hostile },
    }),
  );
  const view = viewOfSummary(hostile, summary);
  const [text, markdown, html] = [renderText(view, createStyle(false)), renderMarkdown(view), renderHtml(view)];
  expect([...text, ...markdown, ...html].filter((line) => /\p{Cc}/u.test(line))).toEqual([]);
  expect(markdown.join("\n").replace(/`[^`\n]*`/g, "")).not.toMatch(/[@<[]/);
  expect(html.join("")).not.toContain("<script");
  expect(summary.problems).toHaveLength(50);
});

const TOLD = { lastShutdown: { outcome: "degraded", at: BAD.startedAt } };
const EARLIER = { lastShutdown: { outcome: "clean", at: ago(9e5) } };
const cordonedAt = (time) => ({ "kubelet-shutdown-agent/cordoned": time });
const nodeWith = (text, options) =>
  readNodeFacts(nodeObject("n", { ...options, annotations: { ...options.annotations, [SUMMARY_ANNOTATION]: text } }));
const OFF = { ready: "Unknown", annotations: cordonedAt(ago(5)), status: { ...EARLIER, bootId: "boot-1" } };

// prettier-ignore
test.each([
  ["is back", summarise(BAD), { status: TOLD }, "degraded"],
  ["is back, and still cordoned", summarise(BAD), { status: TOLD, annotations: cordonedAt(BAD.startedAt) }, "degraded"],
  ["is off, and told of the end", summarise(BAD), OFF, "degraded"],
  ["is in a later shutdown", summarise(BAD), { status: TOLD, annotations: cordonedAt(ago(5)) }, "has not told how that ended"],
  ["has vanished", summarise(BAD), { status: TOLD, ready: "Unknown" }, "is unreachable"],
  ["has booted", summarise(BAD), { status: { ...TOLD, bootId: "old" } }, "has not reported since"],
  ["has an agent of 0.2.0", undefined, { status: TOLD }, "was degraded, at 2026-01-02 03:04:05 UTC, as its agent"],
  ["was downgraded, and shut down since", summarise(BAD), { status: EARLIER }, "publishes no summary"],
  ["has only had a drill", undefined, { status: { lastDrill: TOLD.lastShutdown } }, "Its last drill was degraded"],
  ["has no agent", undefined, { status: null }, "has no agent"],
  ["has a damaged summary", '{"outcome": 1}', { status: TOLD }, "damaged"],
])("the summary of a node that %s", (_, text, options, answer) => {
  const ask = () => lastSummaryOf(nodeWith(text, options), text);
  if (answer === "degraded") expect(ask().outcome).toBe(answer);
  else expect(ask).toThrow(answer);
});

test("nodes has the outcome of a node that is off, and does not take it for one in service even if no mark arrived", () => {
  const unmarked = nodeObject("n", {
    status: EARLIER,
    annotations: { [SUMMARY_ANNOTATION]: summarise({ ...BAD, bootId: "boot" }) },
  });
  expect(judgeNode(readNodeFacts(unmarked), Date.now())).toMatchObject({
    inService: false,
    lastShutdown: { outcome: "degraded", at: BAD.startedAt, reason: expect.stringContaining("1 pod killed") },
  });
});

test("the manual shows a real one", () => {
  const [, shown] = /## From a workstation[^]*?```json\n([^]*?)```/.exec(readFileSync("docs/reports.md", "utf8"));
  expect({ isSummary: true, node: "node-1", ...parseSummary(shown) }).toEqual(JSON.parse(shown));
});
