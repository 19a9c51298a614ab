import { printable } from "./printable.ts";
import type { Style, Tone } from "./style.ts";

export type Cell = string | { readonly text: string; readonly tone?: Tone | undefined };

export interface Column {
  readonly title: string;
  readonly alignRight?: boolean;
}

const GAP = "  ";

/**
 * A line for the titles and one for each row. Every cell is made printable. Widths are counted in characters, so text
 * that may hold wide ones belongs in the last column.
 */
export function formatTable(
  columns: readonly (Column | string)[],
  rows: readonly (readonly Cell[])[],
  style: Style,
): string[] {
  const specs = columns.map((column): Column => (typeof column === "string" ? { title: column } : column));
  const titles = specs.map(({ title }): Cell => ({ text: title, tone: "bold" }));
  const cells = [titles, ...rows].map((row) =>
    row.map((cell) => (typeof cell === "string" ? { text: printable(cell) } : { ...cell, text: printable(cell.text) })),
  );
  const widths = specs.map((_, at) => cells.reduce((widest, row) => Math.max(widest, row[at]?.text.length ?? 0), 0));
  return cells.map((row) =>
    row
      .map(({ text, tone }, at) => {
        const padding = " ".repeat((widths[at] ?? text.length) - text.length);
        return specs[at]?.alignRight ? padding + style.paint(tone, text) : style.paint(tone, text) + padding;
      })
      .join(GAP)
      .trimEnd(),
  );
}
