import { readdirSync, readFileSync } from "node:fs";
import { ESLint } from "eslint";
import tseslint from "typescript-eslint";
import { expect, test } from "vitest";
import { FLOORS } from "../../../scripts/eslint-floors.js";

/** The project's own configuration, less the rules that need a file on disk. */
const eslint = new ESLint({ overrideConfig: tseslint.configs.disableTypeChecked });

async function complaints(file, code) {
  const [{ messages }] = await eslint.lintText(code, { filePath: `src/${file}` });
  return messages.map(({ messageId, message }) => messageId ?? message);
}

test.each([
  ["shutdown/a.ts", "../model/ports.ts", []],
  ["shutdown/steps/a.ts", "../context.ts", []],
  ["agent/steps/a.ts", "../../shutdown/record.ts", []],
  ["base/a.ts", "../../package.json", []],
  ["base/a.ts", "../model/ports.ts", ["wrongWay"]],
  ["daemon/a.ts", "../cli/log.ts", ["wrongWay"]],
  ["shutdown/a.ts", "../agent/agent.ts", ["wrongWay"]],
  ["shutdown/steps/a.ts", "../../host/systemd.ts", ["wrongWay"]],
  ["kube/a.ts", "../shutdown/context.ts", ["wrongWay"]],
  ["plan/a.ts", "../base/clock.ts", ["wrongWay"]],
  ["cli/a.ts", "../../test/run.ts", ["wrongWay"]],
  ["agent/a.ts", "dbus-next", ["patternWithCustomMessage"]],
  ["new-folder/a.ts", "../base/clock.ts", ["noFloor"]],
])("%s imports %s: %j", async (file, source, expected) => {
  expect(await complaints(file, `import "${source}";`)).toEqual(expected);
});

test.each([
  'import type { A } from "../cli/a.ts"; export type B = A;',
  'export type B = import("../cli/a.ts").A;',
  'export { a } from "../cli/a.ts";',
  'export * from "../cli/a.ts";',
  'await import("../cli/a.ts");',
])("no form of import leads upwards: %s", async (code) => {
  expect(await complaints("model/a.ts", code)).toEqual(["wrongWay"]);
});

test("the floors name every folder of the source, and the unit tests mirror those", () => {
  const ofNoOneFolder = ["bench", "docs", "fixtures", "layout", "packaging", "simulation", "suite", "support"];
  expect(FLOORS.flat().sort()).toEqual(readdirSync("src").sort());
  expect(readdirSync("test/unit").filter((name) => ![...FLOORS.flat(), ...ofNoOneFolder].includes(name))).toEqual([]);
});

test("the contributors' page puts each folder on the floor that the rule has", () => {
  const rows = [...readFileSync("docs/contributing.md", "utf8").matchAll(/^\| (\d) \| (.*?) \|/gm)];
  const documented = rows.flatMap(([, floor, folders]) => folders.match(/\w+/g).map((name) => `${floor} ${name}`));
  expect(documented.sort()).toEqual(FLOORS.flatMap((names, at) => names.map((name) => `${at + 1} ${name}`)).sort());
});
