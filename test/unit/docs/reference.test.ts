import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { createProgram, NAME } from "../../../src/cli/program.ts";
import { FILE_KEYS } from "../../../src/config/schema.ts";
import { toFileForm } from "../../../src/config/show.ts";
import { GUARD_IDS } from "../../../src/plan/drill.ts";
import { settingsOf } from "../support/pods.ts";

const read = (page) => readFileSync(page, "utf8");
const program = createProgram();
const leavesOf = (command, path = []) =>
  command.commands.length === 0
    ? [[path.join(" "), command]]
    : command.commands.flatMap((child) => leavesOf(child, [...path, child.name()]));
const COMMANDS = new Map(leavesOf(program));

function helpOf(command) {
  let help = "";
  command.configureOutput({ writeOut: (text) => (help += text), getOutHelpWidth: () => 1000 }).outputHelp();
  return help;
}

/** As --help lists them, but for --help itself. */
const flagsIn = (help) =>
  /^Options:\n([^]*?)\n\n/m
    .exec(help)[1]
    .split("\n")
    .map((line) => line.trim().split(/ {2,}/)[0])
    .filter((flags) => flags !== "-h, --help");

const rowsOf = (text) => [...text.matchAll(/^\| (`.*?) \|(.*)$/gm)].map(([, first, rest]) => ({ first, rest }));
const firstCellsOf = (text) => rowsOf(text).flatMap(({ first }) => first.match(/(?<=`)[^`,][^`]*(?=`)/g));
const sectionsOf = (page) =>
  new Map(
    read(page)
      .split(/^## /m)
      .map((text) => [text.split("\n")[0], text]),
  );
const REFERENCE = sectionsOf("docs/commands.md");

test("the reference has a section for each command, and no other", () => {
  expect([...REFERENCE.keys()].slice(1)).toEqual([...COMMANDS.keys()]);
});

test.each([["# Commands", program], ...COMMANDS])("the reference of %s has what its --help has", (name, command) => {
  const section = REFERENCE.get(name);
  expect(firstCellsOf(section).sort()).toEqual(flagsIn(helpOf(command)).sort());
  for (const { flags, envVar, argChoices = [] } of command.options) {
    const { rest } = rowsOf(section).find(({ first }) => first === `\`${flags}\``);
    for (const word of [envVar ?? [], argChoices].flat()) expect(rest).toContain(`\`${word}\``);
  }
  for (const argument of command.registeredArguments) expect(section).toContain(`[${argument.name()}]`);
  expect(helpOf(command)).toMatch(/\nExamples:\n +\S/);
});

test("the configuration page has a row for each key of the schema, and config show prints each", () => {
  const keys = [...FILE_KEYS].sort();
  expect(firstCellsOf(sectionsOf("docs/configuration.md").get("Keys")).sort()).toEqual(keys);
  expect(Object.keys(toFileForm(settingsOf())).sort()).toEqual(keys);
});

test("the drill page has a row for each guard", () => {
  expect(firstCellsOf(sectionsOf("docs/drill.md").get("Guards"))).toEqual(GUARD_IDS);
});

test("every example, in the docs and in --help, names a command and flags that exist", () => {
  const pages = ["README.md", ...readdirSync("docs").map((name) => `docs/${name}`)].filter((page) => /md$/.test(page));
  const blocks = pages.flatMap((page) => read(page).match(/```sh\n[^]*?```/g) ?? []);
  const examples = [...COMMANDS.values(), program].map((command) => helpOf(command).split("Examples:")[1]);
  const invocation = new RegExp(`(?:^ *|sudo |\\| )${NAME} ((?:config |notify )?[a-z]+)([^#|&>\\n]*)`, "gm");
  const uses = [...blocks, ...examples].flatMap((text) => [...text.matchAll(invocation)]);
  const unknown = uses.filter(([, name, rest]) => {
    const known = [...program.options, ...(COMMANDS.get(name)?.options ?? [])].flatMap(({ long, short }) => [
      long,
      short,
    ]);
    return (
      !COMMANDS.has(name) ||
      (rest.match(/(?<=[ []) *--?[a-z][\w-]*/g) ?? []).some((flag) => !known.includes(flag.trim()))
    );
  });
  expect([uses.length > 30, unknown.map(([line]) => line)]).toEqual([true, []]);
});
