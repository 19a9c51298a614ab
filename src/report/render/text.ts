import { printable } from "../../text/printable.ts";
import type { Style } from "../../text/style.ts";
import { wrap } from "../../text/words.ts";
import type { ConcernView } from "./concerns.ts";
import type { HookView } from "./hooks.ts";
import { drawTimeline } from "./text-chart.ts";
import { layOutTable } from "./text-table.ts";
import { type Fact, NO_CONCERNS, type Shown, viewOf } from "./view.ts";

/** The problems come last, where they are still on the screen after a long list of pods. */
export function renderText(shown: Shown, style: Style): string[] {
  const { kind, node, outcome, why, summary, facts, timeline, pods, volumes, hooks, concerns } = viewOf(shown);
  const title = `${style.paint("bold", `${kind} of ${printable(node)}:`)} ${style.paint(outcome.tone, outcome.text)}${why}`;
  const sections = [
    [title, ...wrap(summary, style.columns)],
    factLines(facts, style),
    timeline.lanes.length > 0 ? drawTimeline(timeline, style) : [],
    ...[pods, volumes].map((table) => (table.rows.length > 0 ? layOutTable(table, style) : [])),
    hooks.length > 0 ? [style.paint("bold", "HOOKS"), ...hooks.flatMap((hook) => hookLines(hook, style))] : [],
    concerns.length > 0
      ? [style.paint("bold", "PROBLEMS"), ...concerns.flatMap((concern) => concernLines(concern, style))]
      : [NO_CONCERNS],
  ];
  return sections.filter((lines) => lines.length > 0).flatMap((lines, index) => (index > 0 ? ["", ...lines] : lines));
}

function factLines(facts: readonly Fact[], style: Style): string[] {
  const width = Math.max(...facts.map(({ label }) => label.length)) + 2;
  return facts.flatMap(({ label, value }) =>
    wrap(printable(value.text), style.columns - width).map(
      (line, index) => (index === 0 ? label : "").padEnd(width) + style.paint(value.tone, line),
    ),
  );
}

function hookLines({ name, when, result, output }: HookView, style: Style): string[] {
  return [
    `${printable(name)} (${when}): ${style.paint(result.tone, result.text)}`,
    ...output.map((line) => `  ${style.paint("dim", "|")} ${line}`.trimEnd()),
  ];
}

function concernLines({ tone, title, pod, count, message, lists, advice }: ConcernView, style: Style): string[] {
  const subject = [title, pod, count].filter((part) => part !== undefined).join(", ");
  return [`${subject}: ${message}`, ...lists.map(({ label, names }) => `${label}: ${names.join(", ")}`), advice ?? []]
    .flat()
    .flatMap((text) => wrap(printable(text), style.columns - 2))
    .map((line, index) => `${index === 0 ? style.paint(tone, "!") : " "} ${line}`);
}
