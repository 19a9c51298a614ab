import fc from "fast-check";
import { expect, test } from "vitest";
import { formatTaint, parseTaint } from "../../../src/plan/taints.ts";
import { INVALID_TAINTS, taintLike, VALID_TAINTS } from "./taint-cases.ts";

test.each(VALID_TAINTS)("%j is read", (text, expected) => {
  expect(parseTaint(text)).toEqual(expected);
});

test.each(INVALID_TAINTS)("%j is refused", (text) => {
  expect(() => parseTaint(text)).toThrow(SyntaxError);
});

test("a string is either refused, or read as a taint whose own text reads the same", () => {
  fc.assert(
    fc.property(fc.oneof(taintLike, fc.string()), (text) => {
      let change;
      try {
        change = parseTaint(text);
      } catch (error) {
        return void expect(error).toBeInstanceOf(SyntaxError);
      }
      expect(parseTaint(formatTaint(change))).toEqual(change);
    }),
    { seed: 1, numRuns: 2000 },
  );
});
