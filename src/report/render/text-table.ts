import { printable } from "../../text/printable.ts";
import { createStyle, type Style } from "../../text/style.ts";
import { formatTable } from "../../text/table.ts";
import type { Row, Table } from "./parts.ts";

const NARROWEST_NAME = 12;

/** A name in the first column that would push its row past the edge gets a line of its own, and so stays whole. */
export function layOutTable({ columns, rows }: Table, style: Style): string[] {
  const heads = columns.map((column) => ({ ...column, title: column.title.toUpperCase() }));
  const nameOf = ({ cells, nested }: Row): string => (nested ? "  " : "") + printable(cells[0]?.text ?? "");
  const measured = columns.filter(({ isRemark }) => !isRemark).length;
  const withoutNames = rows.map(({ cells }) => ["", ...cells.slice(1, measured)]);
  const restWidth = formatTable(["", ...heads.slice(1, measured)], withoutNames, createStyle(false)).reduce(
    (most, { length }) => Math.max(most, length),
    0,
  );
  const fits = (row: Row): boolean => nameOf(row).length <= Math.max(NARROWEST_NAME, style.columns - restWidth);

  const cells = rows.map((row) => [{ text: fits(row) ? nameOf(row) : "", tone: row.tone }, ...row.cells.slice(1)]);
  return formatTable(heads, cells, style).flatMap((line, index) => {
    const row = rows[index - 1];
    return row && !fits(row) ? [style.paint(row.tone, nameOf(row)), line] : [line];
  });
}
