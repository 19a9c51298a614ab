import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { version } from "../../../package.json";
import { parseSettings } from "../../../src/config/load.ts";
import { toFileForm } from "../../../src/config/show.ts";
import { settingsOf } from "../support/pods.ts";

const PAGES = ["README.md", ...readdirSync("docs").map((name) => `docs/${name}`)].filter((page) =>
  page.endsWith(".md"),
);
const blocksOf = (page) => [...readFileSync(page, "utf8").matchAll(/```yaml\n([^]*?)```/g)].map(([, block]) => block);

test("the configuration page opens with every key at its default", () => {
  expect(parse(blocksOf("docs/configuration.md")[0])).toEqual(toFileForm(settingsOf()));
});

test.each(PAGES.flatMap(blocksOf).filter((block) => !/^(apiVersion|# (playbook|values)\.yaml)/.test(block)))(
  "the example %j is valid",
  (block) => {
    expect(() => parseSettings(Buffer.from(block), "example")).not.toThrow();
  },
);

test("the file names and tags in the docs have the program's version", () => {
  const named = PAGES.flatMap((page) => readFileSync(page, "utf8").match(/(?<=agent[_:])\d+\.\d+\.\d+/g) ?? []);
  expect([...new Set(named)]).toEqual([version]);
});

const anchorsOf = (page) =>
  [...readFileSync(page, "utf8").matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

test.each(PAGES)("the links of %s lead somewhere", (page) => {
  const links = [...readFileSync(page, "utf8").matchAll(/\]\(([^)#:]*)(?:#([^)]+))?\)/g)];
  const broken = links.filter(([, file, anchor]) => {
    const target = file ? join(dirname(page), file) : page;
    return !existsSync(target) || (anchor !== undefined && !anchorsOf(target).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});
