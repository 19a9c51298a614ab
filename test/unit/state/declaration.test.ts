import { existsSync, mkdirSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { DeclarationFile, formatDeclaration, parseDeclaration } from "../../../src/state/declaration.ts";
import { scratchFolder } from "../support/temporary.ts";

const parse = (content) => parseDeclaration(Buffer.from(content), "file");
const NOW = 2_000_000_000;

function fileWrittenAgo(seconds) {
  const path = join(scratchFolder(), "poweroff.yaml");
  writeFileSync(path, "cluster: true\n");
  utimesSync(path, NOW - seconds, NOW - seconds);
  return { path, file: new DeclarationFile(path, { wallTime: () => new Date(NOW * 1000) }) };
}

test.each([
  ["lines", "cluster: true\nwithin: 90s\n"],
  ["one line", "{cluster: true, within: 1m30s}"],
  ["JSON", '{"cluster": true, "within": "90s"}'],
  ["Ansible's words", "---\ncluster: yes\nwithin: 90s"],
  ["Python's", "{'cluster': True, 'within': '90s'}"],
  ["Windows", "\ufeffcluster: true\r\nwithin: 90s\r\n"],
  ["PowerShell", Buffer.from("\ufeffcluster: true\r\nwithin: 90s\r\n", "utf16le")],
])("a declaration is read in %s", (_, content) => {
  expect(parse(content)).toEqual({ declared: { cluster: true, withinMs: 90_000 }, faults: [] });
});

test.each([
  ["cluster: true\nwithin: 60", { cluster: true }, "within takes a duration with its unit"],
  ["cluster: true\nwithin: -5s", { cluster: true }, "within takes a duration"],
  ["cluster: all\nwithin: 5s", { cluster: false, withinMs: 5000 }, "cluster takes true or false"],
  ["clutser: true", { cluster: false }, "'clutser' is no key"],
  ["cluster", undefined, "write a key on each line"],
  ["{cluster: true", undefined, "not valid YAML"],
])("of %j, what is right counts and the rest is named", (content, declared, fault) => {
  expect(parse(content)).toEqual({ declared, faults: [expect.stringContaining(fault)] });
});

test("what the command writes is read back, and nothing makes the reader throw", () => {
  const declarations = fc.record(
    { cluster: fc.boolean(), withinMs: fc.integer({ min: 1, max: 1e8 }), reason: fc.string({ minLength: 1 }) },
    { requiredKeys: ["cluster"] },
  );
  const holds = fc.property(declarations, fc.uint8Array(), (declared, noise) => {
    expect(parse(formatDeclaration(declared))).toEqual({ declared, faults: [] });
    const garbled = parse(noise);
    expect(garbled.declared ?? garbled.faults[0]).toBeDefined();
  });
  fc.assert(holds, { seed: 1, numRuns: 300 });
});

test("the file holds for one shutdown", async () => {
  const { file } = fileWrittenAgo(3);
  expect([await file.take(), await file.take()]).toEqual([
    { declared: { cluster: true }, ageMs: 3000, faults: [] },
    undefined,
  ]);
});

test.each([121, -121])("one that is %i s old is named, ignored and removed", async (seconds) => {
  const { file, path } = fileWrittenAgo(seconds);
  expect(await file.take()).toEqual({ ageMs: 0, faults: [expect.stringContaining("not written in the last two")] });
  expect(existsSync(path)).toBe(false);
});

test("a folder in its place is named", async () => {
  const path = join(scratchFolder(), "poweroff.yaml");
  mkdirSync(path);
  const found = await new DeclarationFile(path, { wallTime: () => new Date() }).take();
  expect(found.faults).toEqual([expect.stringContaining("not a plain file")]);
});
