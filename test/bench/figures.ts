/** Medians, ratios and their tables. */
import { formatTable } from "../../src/text/table.ts";

const PLAIN = { paint: (_tone, text) => text };

/** Undefined if a round lacks the figure: leaving that round out would flatter the rest. */
export function median(values) {
  if (values.length === 0 || values.includes(undefined)) return undefined;
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
}

export const medianOf = (rounds, field) => median(rounds.map((round) => round[field]));

export const fixed = (value, digits = 2) => (Number.isFinite(value) ? value.toFixed(digits) : "none");

/** The median, and the range that it comes from. */
export function spreadOf(rounds, field, digits = 2) {
  const values = rounds.map((round) => round[field]);
  const [middle, least, most] = [median(values), Math.min(...values), Math.max(...values)].map((value) =>
    fixed(value, digits),
  );
  return least === most ? middle : `${middle} (${least} to ${most})`;
}

/** The ratio of two contenders' medians. Its `text` adds the range of the ratios within each round. */
export function ratioOf(ours, theirs, field, theirField = field) {
  const ratio = medianOf(ours, field) / medianOf(theirs, theirField);
  const each = ours.map((round, index) => round[field] / theirs[index]?.[theirField]);
  const [least, most] = [fixed(Math.min(...each)), fixed(Math.max(...each))];
  return { ratio, text: least === most ? fixed(ratio) : `${fixed(ratio)} (${least} to ${most})` };
}

/** A figure that could not be measured meets no target. */
export const verdict = (isMet, target) => `${target}: ${isMet ? "met" : "MISSED"}`;
export const atMost = (value, limit, unit = "") => verdict(value <= limit, `at most ${limit}${unit}`);

export function printTable(titles, rows) {
  console.log(
    `\n${formatTable(
      titles,
      rows.map((row) => row.map(String)),
      PLAIN,
    ).join("\n")}`,
  );
}

/** A column for each contender, and a row for each `[title, field, digits]` that any of them has. */
export function printFigures(title, results, figures) {
  const columns = Object.values(results);
  const has = (rounds, field) => rounds.some((round) => round[field] !== undefined);
  const rows = figures
    .filter(([, field]) => columns.some((rounds) => has(rounds, field)))
    .map(([name, field, digits]) => [
      name,
      ...columns.map((rounds) => (has(rounds, field) ? spreadOf(rounds, field, digits) : "")),
    ]);
  printTable([title, ...Object.keys(results)], rows);
}

/** Runs `round` for each contender in turn, `rounds` times, so that a machine which drifts is fair to all. */
export async function inTurn(contenders, rounds, round) {
  const results = Object.fromEntries(contenders.map((contender) => [contender, []]));
  for (let number = 1; number <= rounds; number++) {
    for (const contender of contenders) {
      const result = await round(contender);
      const brief = (_key, value) => (typeof value === "number" ? +value.toFixed(2) : value);
      console.error(`Round ${number} of ${rounds}, ${contender}: ${JSON.stringify(result, brief)}`);
      results[contender].push(result);
    }
  }
  return results;
}
