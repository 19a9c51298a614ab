import fc from "fast-check";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { yamlLine, yamlLines } from "../../../src/text/yaml.ts";

const TRAPS = [
  ...["no", "On", "y", "NULL", "~", "", "1e3", "e3", "12:30", "0o17", "017", "0x1f", "1_000", ".inf", "2026-01-02"],
  ...["<<", "=", "---", "...", "- a", "a: b", "a #b", "*a", "&a", "!a", "|", "'", '"', "\\", " a", "a ", "a,b", "[a]"],
  ...["\0", "\t", "\n", "a\n", "\r\n", "\x1b[2J", "\x7f", "\x85", "\xa0", "\u2028", "\ufeff", "é", "😀"],
];
const text = fc.oneof(fc.constantFrom(...TRAPS), fc.string(), fc.string({ unit: "binary" }));
const number = fc.oneof(fc.constantFrom(1e21, -1e-7), fc.double({ noNaN: true, noDefaultInfinity: true }));
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(text, number, fc.boolean(), fc.constant(null)),
    fc.array(tie("value"), { maxLength: 4 }),
    fc.dictionary(text, tie("value"), { maxKeys: 4 }),
  ),
}));

test.each(["1.1", "1.2"])("a reader of YAML %s gets what the JSON has", (version) => {
  const check = (data) => {
    for (const yaml of [yamlLines(data).join("\n"), yamlLine(data)]) {
      expect(yaml).toMatch(/^[\n -~]+$/);
      expect(parse(yaml, { version })).toEqual(JSON.parse(JSON.stringify(data)));
    }
    expect(yamlLine(data)).not.toContain("\n");
  };
  const examples = [[Object.fromEntries(TRAPS.map((trap) => [trap, trap]))]];
  fc.assert(fc.property(fc.dictionary(text, value, { maxKeys: 4 }), check), { seed: 17, numRuns: 150, examples });
});

test.each([
  ["plain words/and-a.path", "plain words/and-a.path"],
  [1e21, "1.0e+21"],
  ["😀", '"\\U0001f600"'],
  ["cut \ud83d", '"cut \\ufffd"'],
])("%j is written as Go's and Python's readers need it", (a, written) => {
  expect(yamlLines({ a, absent: undefined })).toEqual([`a: ${written}`]);
});
