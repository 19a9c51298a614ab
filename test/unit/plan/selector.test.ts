import fc from "fast-check";
import { expect, test } from "vitest";
import { formatSelector, matches, parseSelector, requirement } from "../../../src/plan/selector.ts";

test.each([
  ["", true],
  ["app=db", true],
  ["app == db", true],
  ["app=web", false],
  ["app!=db", false],
  ["absent!=db", true],
  ["app in (web, db)", true],
  ["app notin (web,db)", false],
  ["absent notin (a)", true],
  ["app", true],
  ["!app", false],
  ["empty=", true],
  ["absent=", false],
  ["app in (db,web),example.com/role=main,!absent", true],
  ["app=db,absent", false],
  ["constructor", false],
])("%j on a pod is %j", (text, expected) => {
  expect(matches(parseSelector(text), { app: "db", "example.com/role": "main", empty: "" })).toBe(expected);
});

test.each(["app=db,", "=db", "app=a=b", "app in db", "app in (a", "app=a b", "app: db", "!app=db", "a/b/c=d"])(
  "%j is refused",
  (text) => {
    expect(() => parseSelector(text)).toThrow(SyntaxError);
  },
);

test("every selector reads back from its own text", () => {
  const key = fc.constantFrom("a", "in", "notin", "example.com/b-c");
  const values = fc.array(fc.constantFrom("", "x", "in", "Y.1"), { minLength: 1 });
  const term = fc.oneof(
    fc.tuple(key, fc.constantFrom("In", "NotIn"), values),
    fc.tuple(key, fc.constantFrom("Exists", "DoesNotExist"), fc.constant([])),
  );
  fc.assert(
    fc.property(fc.array(term), (terms) => {
      const selector = terms.map((parts) => requirement(...parts));
      expect(parseSelector(formatSelector(selector))).toEqual(selector);
    }),
    { seed: 1, numRuns: 500 },
  );
});
