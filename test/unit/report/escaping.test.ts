import fc from "fast-check";
import { expect, test } from "vitest";
import { renderHtml } from "../../../src/report/render/html.ts";
import { renderJson } from "../../../src/report/render/json.ts";
import { renderMarkdown } from "../../../src/report/render/markdown.ts";
import { renderText } from "../../../src/report/render/text.ts";
import { printable } from "../../../src/text/printable.ts";
import { createStyle } from "../../../src/text/style.ts";
import { drillReport, killedPod, podReport, shutdownReport } from "./samples.ts";

const RUNS = { seed: 4, numRuns: 200 };
const UNSAFE_IN_A_TERMINAL = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/u;

const fragment = fc.constantFrom(
  ...["\x1b[2J", "\x1b]0;title\x07", "\x9b31m", "\r", "\n", "\n\n", "\0", "\u2028", "\u202e", " ", "    "],
  ...["<script>", "</title>", "<img src=x>", "<!--", '"', "'", "&", "&lt;"],
  ...["`", "``", "```", "~~~", "|", "\\", "\\|", "**", "# ", "[a](b)", "![a](b)", "@all", "#1", "www.example.com"],
);
const hostile = fc
  .array(fc.oneof({ arbitrary: fragment, weight: 4 }, fc.string({ unit: "binary", maxLength: 2 })), { minLength: 1 })
  .map((parts) => parts.join(""))
  .filter((text) => printable(text).trim() !== "");

/** Has `text` in every field that is free text. */
function reportWith(text) {
  const pod = `${text}/${text}`;
  const containers = [0, 137].map((exitCode) => ({ name: text, exitCode, killed: exitCode > 0 }));
  return drillReport(
    {
      node: text,
      agentVersion: text,
      bootId: text,
      stages: [{ tier: "workloads", part: text, periodMs: 1, pods: 1, startMs: 1000, endMs: 9000 }],
      pods: [
        killedPod(text, { namespace: text, reason: text, containers }),
        podReport(text, { result: "waiting", api: "unconfirmed" }),
      ],
      volumes: [{ id: text, name: text, pods: [pod], result: "kept", reason: text, endMs: 1 }],
      problems: [
        { step: text, pod, message: text },
        ...[`a${text}`, `b${text}`].map((pod) => ({ step: "status", pod, message: `unconfirmed: GET /api: ${text}` })),
      ],
      declared: { cluster: true, reason: text },
      hooks: [{ name: text, when: "after-pods", result: "failed", timeoutMs: 1, startMs: 1, endMs: 2, output: text }],
      waits: [{ step: "done", startMs: 9000, endMs: 9500, ending: "time", peers: [{ node: text, step: "network" }] }],
    },
    { reason: text, selector: text },
  );
}

const forHostileText = (check) => fc.assert(fc.property(hostile, check), RUNS);

test.each([
  ["text", (report) => renderText(report, createStyle(false, 80))],
  ["json", renderJson],
  ["html", renderHtml],
  ["markdown", renderMarkdown],
])("%s holds nothing that a terminal obeys", (_, render) => {
  forHostileText((text) => void expect(render(reportWith(text)).join("")).not.toMatch(UNSAFE_IN_A_TERMINAL));
});

test("JSON gives the text back exactly", () => {
  forHostileText((text) => {
    expect(JSON.parse(renderJson(reportWith(text)).join("\n"))).toEqual({ formatVersion: 1, ...reportWith(text) });
  });
});

test("no text changes the page's tags, and it reads there as it was written", () => {
  const tagsOf = (page) => page.match(/<[^>]*>|[<>]/g);
  const pageOf = (text) => renderHtml(reportWith(text)).join("\n");
  const characters = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#39;": "'" };
  const harmless = tagsOf(pageOf("x"));
  forHostileText((text) => {
    const page = pageOf(text);
    expect(tagsOf(page)).toEqual(harmless);
    const reasons = [...page.matchAll(/<dt>Reason<\/dt><dd[^>]*>([^<]*)</g)].map(([, reason]) =>
      reason.replace(/&[#\w]+;/g, (entity) => characters[entity]),
    );
    expect(reasons).toEqual([printable(text), printable(text)]);
  });
});

/** What is left outside code, by CommonMark's rules, with a table's cells split first as GitHub's extension does. */
function outsideCode(lines) {
  const withoutSpans = (text) => text.replace(/(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)/g, "CODE");
  let fence;
  return lines.flatMap((line) => {
    const ticks = /^ {0,3}(`{3,})[^`]*$/.exec(line)?.[1];
    if (fence) {
      if (ticks?.length >= fence.length) fence = undefined;
      return [];
    }
    if ((fence = ticks)) return "BLOCK";
    // Some parsers take two backslashes before a pipe as an escaped backslash, which frees the pipe.
    return line.startsWith("|")
      ? line
          .split(/(?<!\\)\||\\\\\|/)
          .map(withoutSpans)
          .join("|")
      : withoutSpans(line);
  });
}

test("in markdown no text gets out of its code span, cell or block", () => {
  const harmless = outsideCode(renderMarkdown(reportWith("FOREIGN")));
  expect(harmless.join()).not.toContain("FOREIGN");
  forHostileText((text) => void expect(outsideCode(renderMarkdown(reportWith(text)))).toEqual(harmless));
});

test("whatever times a file holds, the chart is drawn within its bounds", () => {
  const ms = fc.oneof(fc.integer({ min: -5000, max: 50_000 }), fc.double({ noNaN: true, noDefaultInfinity: true }));
  const times = fc.record({ startMs: ms, endMs: ms }, { requiredKeys: [] });
  const check = (durationMs, stage, pod, columns) => {
    const stages = [{ tier: "workloads", periodMs: 1, pods: 1, ...stage }];
    const report = shutdownReport({ durationMs, stages, pods: [podReport("web", pod)] });
    expect(renderText(report, createStyle(false, columns)).join("\n")).toMatch(/shop\/web +[█░*]|…/);
    for (const [, percent] of renderHtml(report)
      .join("")
      .matchAll(/(?:x|width)="([^"]*)%"/g))
      expect(Number(percent) >= 0 && Number(percent) <= 100, percent).toBe(true);
  };
  fc.assert(fc.property(ms, times, times, fc.integer({ min: 1, max: 300 }), check), RUNS);
});
