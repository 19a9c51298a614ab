import { expect, test } from "vitest";
import { formatEntry } from "../../../src/cli/log.ts";

const entry = { level: "warn", time: "T", msg: "A step failed", pod: "shop/db-0", count: 2, error: "one\n<0>forged" };

test("the journal gets a priority and one line, whatever the text holds", () => {
  expect(formatEntry(entry, true)).toBe('<4>A step failed pod=shop/db-0 count=2 error="one\\n<0>forged"\n');
});

test("a terminal gets the time and the level instead", () => {
  expect(formatEntry(entry, false)).toMatch(/^T WARN {2}A step failed pod=/);
});
