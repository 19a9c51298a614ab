import { printable } from "../../text/printable.ts";
import type { Style } from "../../text/style.ts";
import { type Cell, type Column, formatTable } from "../../text/table.ts";
import { wrap } from "../../text/words.ts";

const INDENT = "  ";
const BELOW = INDENT.repeat(3);
/** What a name must leave of the line for the figures and the reason. */
const BESIDE_NAME = 46;
const MOST_LINES_BESIDE = 2;
/** Stands in for the reason, so that the padding before it is kept. */
const MARKER = "|";

export interface PodRow {
  readonly name: string;
  readonly cells: readonly Cell[];
  readonly reason: string;
}

/**
 * The lines of the titles, then those of each row. `columns` are those of the name and the cells. To fit the terminal,
 * a long name goes above its row, and a reason wraps or goes below it.
 */
export function podTable(columns: readonly (Column | string)[], rows: readonly PodRow[], style: Style): string[][] {
  const isLong = (name: string): boolean => name.length > style.columns - BESIDE_NAME;
  const body = rows.map(({ name, cells }) => [isLong(name) ? "" : name, ...cells, MARKER]);
  const table = (how: Style): string[] => formatTable([...columns, "WHY"], body, how).map((line) => INDENT + line);
  const [titles = "", ...lines] = table(style);
  const margin = " ".repeat(table({ ...style, paint: (_, text) => text })[1]?.lastIndexOf(MARKER) ?? 0);
  const room = style.columns - margin.length;

  const linesOf = ({ name, reason }: PodRow, at: number): string[] => {
    const start = lines[at]?.slice(0, -MARKER.length) ?? "";
    const why = printable(reason).replace(/^is (a workload at |an? |the )?/, "");
    const parts = wrap(why, room);
    const fitsBeside = parts.length <= MOST_LINES_BESIDE && parts.every((part) => part.length <= room);
    const row = fitsBeside
      ? parts.map((part, index) => (index === 0 ? start : margin) + part)
      : [start.trimEnd(), ...wrap(why, style.columns - BELOW.length).map((part) => BELOW + part)];
    return isLong(name) ? [INDENT + printable(name), ...row] : row;
  };
  return [[titles], ...rows.map(linesOf)];
}
