import { createStyle } from "../../text/style.ts";
import type { ConcernView } from "./concerns.ts";
import type { HookView } from "./hooks.ts";
import { codeBlock, codeSpan, inline, pipeTable } from "./markdown-syntax.ts";
import { drawTimeline } from "./text-chart.ts";
import { NO_CONCERNS, type Shown, viewOf } from "./view.ts";

/** What a tracker shows of a code block without scrolling. */
const CHART_COLUMNS = 96;

export function renderMarkdown(shown: Shown): string[] {
  const { kind, node, outcome, why, summary, facts, concerns, timeline, pods, volumes, hooks } = viewOf(shown);
  const chart = drawTimeline(timeline, createStyle(false, CHART_COLUMNS));
  return [
    `## ${kind} of ${codeSpan(node)}: ${outcome.text}${why}`,
    "",
    summary,
    "",
    ...facts.map(({ label, value }) => `- ${label}: ${inline(value)}`),
    ...section("Problems", concerns.length > 0 ? concerns.flatMap(concernItem) : [NO_CONCERNS]),
    ...(timeline.lanes.length > 0 ? section("Timeline", codeBlock(chart)) : []),
    ...(pods.rows.length > 0 ? section("Pods", pipeTable(pods)) : []),
    ...(volumes.rows.length > 0 ? section("Volumes", pipeTable(volumes)) : []),
    ...(hooks.length > 0 ? section("Hooks", hooks.flatMap(hookParagraph).slice(1)) : []),
  ];
}

function section(title: string, lines: readonly string[]): string[] {
  return ["", `### ${title}`, "", ...lines];
}

function hookParagraph({ name, when, result, output }: HookView): string[] {
  return [
    "",
    `Hook ${codeSpan(name)} (${when}): ${inline(result)}`,
    ...(output.length > 0 ? ["", ...codeBlock(output)] : []),
  ];
}

/** A word of ours comes first: at the start of an item, three backticks would open a fence. */
function concernItem({ title, pod, count, message, lists, advice }: ConcernView): string[] {
  const subject = [`Step ${codeSpan(title)}`, pod !== undefined && `pod ${codeSpan(pod)}`, count].filter(Boolean);
  return [
    `- ${subject.join(", ")}: ${codeSpan(message)}`,
    ...lists.map(({ label, names }) => `  - ${label}: ${codeSpan(names.join(", "))}`),
    ...(advice ? [`  - ${advice}`] : []),
  ];
}
