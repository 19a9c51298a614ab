import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { createLog, formatEntry } from "../../../src/cli/log.ts";

const entry = { level: "warn", time: "T", msg: "A step failed", pod: "shop/db-0", count: 2, error: "one\n<0>forged" };

test("the journal gets a priority and one line, whatever the text holds", () => {
  expect(formatEntry(entry, true)).toBe('<4>A step failed pod=shop/db-0 count=2 error="one\\n<0>forged"\n');
});

test("a terminal gets the time and the level instead", () => {
  expect(formatEntry(entry, false)).toMatch(/^T WARN {2}A step failed pod=/);
});

test("as YAML the log is a stream of documents, each on one line", () => {
  const lines = [];
  const log = createLog("yaml", { on() {}, write: (line) => lines.push(line) });
  for (const error of ["no", "one\n--- forged"]) log.warn({ error }, "A step failed");
  expect(lines.map((line) => line.split("\n").length)).toEqual([2, 2]);
  expect(parseAllDocuments(lines.join(""), { version: "1.1" }).map((document) => document.toJS())).toMatchObject([
    { level: "warn", time: expect.any(String), msg: "A step failed", error: "no" },
    { error: "one\n--- forged" },
  ]);
});
