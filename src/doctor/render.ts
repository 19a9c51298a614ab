import { type Finding, type Result, RESULTS } from "../model/finding.ts";
import { printable } from "../text/printable.ts";
import type { Style, Tone } from "../text/style.ts";
import { wrap } from "../text/words.ts";
import { PASTE_INDENT } from "./check.ts";

const TONES: Readonly<Record<Result, Tone>> = { pass: "good", warn: "warn", fail: "bad", skip: "dim" };
const WIDEST = 120;
const NARROWEST_TEXT = 20;

export interface Diagnosis {
  /** Whether the command exits 0. */
  readonly ok: boolean;
  readonly counts: Readonly<Record<Result, number>>;
  readonly checks: readonly Finding[];
}

export function diagnose(checks: readonly Finding[], strict: boolean): Diagnosis {
  const count = (wanted: Result): number => checks.filter(({ result }) => result === wanted).length;
  const counts = { pass: count("pass"), warn: count("warn"), fail: count("fail"), skip: count("skip") };
  return { ok: counts.fail === 0 && !(strict && counts.warn > 0), counts, checks };
}

/** A row for each check, then the fixes at the left margin, where a command has the whole width. */
export function renderDiagnosis({ counts, checks }: Diagnosis, style: Style): string[] {
  const columns = Math.min(style.columns, WIDEST);
  const idWidth = Math.max(...checks.map(({ id }) => id.length));
  const indent = " ".repeat("PASS".length + idWidth + 4);
  const rows = checks.flatMap(({ id, result, message }) => {
    const head = `${style.paint(TONES[result], result.toUpperCase())}  ${id.padEnd(idWidth)}  `;
    const lines = wrap(printable(message), Math.max(NARROWEST_TEXT, columns - indent.length));
    return lines.map((line, at) => (at === 0 ? head : indent) + line);
  });

  const fixLine = (line: string): string[] =>
    line.startsWith(PASTE_INDENT)
      ? [`  ${PASTE_INDENT}${style.paint("accent", printable(line.slice(PASTE_INDENT.length)))}`]
      : wrap(printable(line), Math.max(NARROWEST_TEXT, columns - 2)).map((part) => `  ${part}`);
  const fixes = checks.flatMap(({ id, result, fix }) =>
    fix ? ["", style.paint(TONES[result], `To fix ${id}:`), ...fix.split("\n").flatMap(fixLine)] : [],
  );

  const totals = RESULTS.filter((result) => counts[result] > 0).map((result) =>
    style.paint(TONES[result], `${counts[result]} ${result}`),
  );
  return [...rows, ...fixes, "", totals.join(", ")];
}
