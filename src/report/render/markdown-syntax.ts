/**
 * Foreign text goes into code spans and fences. Backslashes would not do: trackers turn @names, #numbers and addresses
 * into links and notifications after they have parsed the escapes.
 */
import { printable } from "../../text/printable.ts";
import type { Phrase, Table } from "./parts.ts";

export function codeSpan(text: string): string {
  const content = printable(text).trim();
  if (content === "") return "";
  const ticks = backticksAround(content, 1);
  const padding = content.includes("`") ? " " : "";
  return ticks + padding + content + padding + ticks;
}

export function codeBlock(lines: readonly string[]): string[] {
  const fence = backticksAround(lines.join(" "), 3);
  return [`${fence}text`, ...lines.map(printable), fence];
}

export function inline({ text, tone, foreign }: Phrase): string {
  if (foreign) return codeSpan(text);
  return tone === "warn" || tone === "bad" ? `**${text}**` : text;
}

export function pipeTable({ columns, rows }: Table): string[] {
  const line = (cells: readonly string[]): string => `| ${cells.join(" | ")} |`;
  return [
    line(columns.map(({ title }) => title)),
    line(columns.map(({ alignRight }) => (alignRight ? "---:" : "---"))),
    ...rows.map(({ cells, nested }) =>
      line(cells.map((cell, at) => (nested && at === 0 ? "↳ " : "") + escapePipes(inline(cell)))),
    ),
  ];
}

/** A pipe ends a cell even in a code span. Parsers disagree about one after a backslash, so none is left there. */
function escapePipes(cell: string): string {
  return cell.replaceAll("\\|", "\\u005c|").replaceAll("|", "\\|");
}

function backticksAround(text: string, least: number): string {
  const runs: readonly string[] = text.match(/`+/g) ?? [];
  return "`".repeat(runs.reduce((most, { length }) => Math.max(most, length + 1), least));
}
