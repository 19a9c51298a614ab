import { expect, test } from "vitest";
import { printable } from "../../../src/text/printable.ts";
import { createStyle } from "../../../src/text/style.ts";
import { formatTable } from "../../../src/text/table.ts";
import { counted, seconds, someOf, wrap } from "../../../src/text/words.ts";

test.each([
  ["plain, é and 日本", "plain, é and 日本"],
  ["a\tb\r\nc", "a b  c"],
  ["\x1b[2J", "\\u001b[2J"],
  ["\x9b2J\x7f\0", "\\u009b2J\\u007f\\u0000"],
  ["a\u202eb\u2066c\u2028", "a\\u202eb\\u2066c\\u2028"],
])("%j is printed as %j", (text, shown) => {
  expect(printable(text)).toBe(shown);
});

test("paint needs colour, a tone and some text", () => {
  expect(createStyle(true).paint("bad", "x")).toBe("\x1b[31mx\x1b[0m");
  expect(createStyle(true).paint(undefined, "x")).toBe("x");
  expect(createStyle(true).paint("bad", "")).toBe("");
  expect(createStyle(false).paint("bad", "x")).toBe("x");
});

test("a table is aligned by what is shown, whatever is painted or escaped", () => {
  const columns = ["NAME", { title: "N", alignRight: true }, "NOTE"];
  const rows = [
    ["a\x07", "100", ""],
    [{ text: "b", tone: "bad" }, "2", "x\ny"],
  ];
  expect(formatTable(columns, rows, createStyle(false))).toEqual([
    "NAME       N  NOTE",
    "a\\u0007  100",
    "b          2  x y",
  ]);
  expect(formatTable(columns, rows, createStyle(true))[2]).toBe("\x1b[31mb\x1b[0m          2  x y");
});

test.each([
  [0, "0s"],
  [49, "0s"],
  [1250, "1.3s"],
  [30_000, "30s"],
  [99_940, "99.9s"],
  [100_600, "101s"],
])("%d ms read as %s", (ms, text) => {
  expect(seconds(ms)).toBe(text);
});

test("only one of a thing is singular", () => {
  expect([0, 1, 2].map((count) => counted(count, "pod"))).toEqual(["0 pods", "1 pod", "2 pods"]);
});

test("a list is cut only where that saves more than one name", () => {
  expect(someOf(["a", "b", "c"], 2)).toBe("a, b, c");
  expect(someOf(["a", "b", "c", "d"], 2)).toBe("a, b and 2 more");
});

test("wrapping fills each line and keeps a long word whole", () => {
  expect(wrap("ab cd e /a/long/path f", 5)).toEqual(["ab cd", "e", "/a/long/path", "f"]);
});
