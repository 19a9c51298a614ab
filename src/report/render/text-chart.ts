import { printable } from "../../text/printable.ts";
import type { Style } from "../../text/style.ts";
import { seconds } from "../../text/words.ts";
import { type Lane, type Shape, ticksMs, type Timeline } from "./timeline.ts";

/** They differ without colour. */
const GLYPHS: Readonly<Record<Shape, string>> = { stage: "─", pod: "█", killed: "▒", open: "░", moment: "*" };
const NARROWEST_BAR = 10;
const NARROWEST_LABEL = 8;
const COLUMNS_PER_TICK = 9;

/** An axis, and a line for each lane: its label, its bar and its note. */
export function drawTimeline(timeline: Timeline, style: Style): string[] {
  const { lanes, spanMs } = timeline;
  const indentOf = ({ nested }: Lane): string => (nested ? "  " : "");
  const noteWidth = widest(lanes.map(({ note }) => note));
  const room = style.columns - noteWidth - 2;
  const wholeWidth = widest(lanes.map((lane) => indentOf(lane) + printable(lane.label)));
  const labelWidth = Math.max(NARROWEST_LABEL, Math.min(wholeWidth, Math.floor(room / 2)));
  const barWidth = Math.max(NARROWEST_BAR, room - labelWidth);
  const columnOf = (ms: number): number => Math.min(barWidth - 1, Math.floor((ms / spanMs) * barWidth));

  let axis = "";
  for (const ms of ticksMs(timeline, Math.floor(barWidth / COLUMNS_PER_TICK))) {
    const longer = `${axis.padEnd(columnOf(ms))}|${seconds(ms)}`;
    if (longer.length <= barWidth + 1 + noteWidth) axis = longer;
  }
  const lines = lanes.map((lane) => {
    const { shape, tone, note } = lane;
    const [from, to] = [columnOf(lane.startMs), columnOf(lane.endMs) + 1];
    const label = indentOf(lane) + shorten(printable(lane.label), labelWidth - indentOf(lane).length);
    const bar = style.paint(tone ?? (shape === "stage" ? "dim" : "accent"), GLYPHS[shape].repeat(to - from));
    return [
      style.paint(shape === "stage" ? "bold" : tone, label) + " ".repeat(labelWidth - label.length),
      " ".repeat(from) + bar + " ".repeat(barWidth - to),
      style.paint(tone, note),
    ].join(" ");
  });
  return [`${" ".repeat(labelWidth)} ${style.paint("dim", axis)}`, ...lines];
}

function widest(texts: readonly string[]): number {
  return texts.reduce((most, { length }) => Math.max(most, length), 0);
}

/** Cuts the middle out, because replicas differ only in their ends. */
function shorten(text: string, width: number): string {
  if (text.length <= width) return text;
  const tail = Math.floor(width / 3);
  return `${text.slice(0, width - tail - 1)}…${text.slice(-tail)}`;
}
