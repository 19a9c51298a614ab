import fc from "fast-check";
import { expect, test } from "vitest";
import { parseAllDocuments, stringify } from "yaml";
import { decodeLongText, decodeText } from "../../../src/config/text.ts";
import { asJson } from "../../../src/report/saved-yaml.ts";
import { readYaml } from "../../../src/text/read-yaml.ts";
import { yamlLines } from "../../../src/text/yaml.ts";

const SEEDED = { seed: 20, numRuns: 200 };
const TRAPS = ["", "no", "~", "1e3", "017", "2026-01-02T03:04:05Z", "a\n---\nb\n", "items\n- x", "a #b", "*a", "é—😀"];
const text = fc.oneof(fc.constantFrom(...TRAPS), fc.stringMatching(/^[a-z][ -~]{0,8}$/), fc.lorem({ maxCount: 30 }));
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(text, fc.integer(), fc.boolean(), fc.constant(null)),
    fc.array(tie("value"), { maxLength: 3 }),
    fc.dictionary(fc.stringMatching(/^[a-z][\w./-]{0,8}$/), tie("value"), { maxKeys: 3, noNullPrototype: true }),
  ),
}));
const layout = fc.record({
  indent: fc.integer({ min: 2, max: 8 }),
  indentSeq: fc.boolean(),
  collectionStyle: fc.constantFrom("block", "flow"),
  defaultStringType: fc.constantFrom("PLAIN", "QUOTE_SINGLE", "QUOTE_DOUBLE"),
  defaultKeyType: fc.constant("PLAIN"),
  aliasDuplicateObjects: fc.boolean(),
});
const read = (yaml) => readYaml(yaml, "last counts");
function faultIn(yaml) {
  try {
    return read(yaml);
  } catch ({ kind, line }) {
    return [kind, line].filter(Boolean).join(" ");
  }
}

test("any layout is read as the yaml package reads it whole", () => {
  const check = (values, how, lineEnd) => {
    const documents = values.map((item) => ({ kind: "List", items: [item, item] }));
    const yaml = documents.map((one) => `--- # a list\n${stringify(one, how)}`).join("");
    expect(read(yaml.replaceAll("\n", lineEnd))).toEqual(parseAllDocuments(yaml).map((one) => one.toJS()));
  };
  const values = fc.array(value, { minLength: 1, maxLength: 3 });
  fc.assert(fc.property(values, layout, fc.constantFrom("\n", "\r\n"), check), SEEDED);
});

test("what was printed as YAML is read back", () => {
  fc.assert(
    fc.property(fc.jsonValue({ stringUnit: "binary", maxDepth: 3 }), (pods) => {
      const report = { formatVersion: 1, pods };
      expect(JSON.parse(asJson(yamlLines(report).join("\n")))).toEqual(JSON.parse(JSON.stringify(report)));
    }),
    SEEDED,
  );
});

test.each(["formatVersion: 1\nformatVersion: 1\n", "formatVersion: 1\n---\nformatVersion: 1\n"])(
  "two reports in one file are not taken for one: %j",
  (yaml) => expect(asJson(yaml)).toBe(yaml),
);

test("a long text is mended as a short one, but may keep its CRLF", () => {
  const some = fc.array(fc.constantFrom("\r\n", "\n", "\r", "\t", " ", "a", "\xa0", "\ufeff"), { maxLength: 9 });
  fc.assert(
    fc.property(some, fc.nat(9), fc.constantFrom("utf8", "utf16le"), (characters, short, encoding) => {
      const bytes = Buffer.from(`\ufeff${"x".repeat(32_768 - short)}${characters.join("")}`, encoding);
      expect(decodeLongText(bytes).replaceAll("\r\n", "\n").slice(32_700)).toBe(decodeText(bytes).slice(32_700));
    }),
    SEEDED,
  );
});

test.each([
  ["a: 1\na: 2", { a: 2 }],
  ["a: !secret b\nc: !list [d]\ne: !map\n  f: 1", { a: "b", c: ["d"], e: { f: 1 } }],
  ["a: &a { b: 1, c: 1 }\nd: { <<: *a, c: 2 }", { a: { b: 1, c: 1 }, d: { b: 1, c: 2 } }],
  ["a: |\n  it\x92s", { a: "it\ufffds\n" }],
  ["%YAML 1.1\n---\na: [\n  1\n]\n...\n", { a: [1] }],
])("%j is read", (yaml, data) => {
  expect(read(yaml)).toEqual([data]);
});

test.each([
  ["a quote that another closes", 'b: "open\n  c: 1\n  d: "True"'],
  ["a quote that nothing closes", "b: 'open\n  c: 1\n  d: 2"],
  ["a quote before a key", '"b: 1\n  c: 1\n  d: "True"'],
  ["a key without its colon", "b 1\n\n  c: 1"],
  ["a last key without its colon", "b\nc: 1"],
  ["a second colon", "b: c: d\n  e: 1"],
  ["a bracket of the wrong kind", "b: [c}\n  d: 1"],
])("%s is named by its line", (_, lines) => {
  const yaml = `# "it's"\ntop:\n  a: |\n    some\n    lines\n  ${lines}\nend: 1\n`;
  expect([faultIn(yaml), faultIn(yaml.replaceAll("\n", "\r\n"))]).toEqual(["syntax 6", "syntax 6"]);
});

test("aliases that multiply are refused", () => {
  const levels = Array.from({ length: 30 }, (_, at) => `a${at + 1}: &a${at + 1} [*a${at}, *a${at}]`);
  const first = `a0: &a0 ${"x".repeat(1000)}`;
  expect(faultIn([first, ...levels.slice(0, 8)].join("\n"))).toHaveLength(1);
  expect(faultIn([first, ...levels].join("\n"))).toBe("expansion");
});
