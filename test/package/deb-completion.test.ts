import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Option } from "commander";
import { beforeAll, describe, expect, test } from "vitest";
import { bashCompletion } from "../../packaging/manual/bash.ts";
import { fishCompletion } from "../../packaging/manual/fish.ts";
import { outline } from "../../packaging/manual/outline.ts";
import { zshCompletion } from "../../packaging/manual/zsh.ts";
import { createProgram } from "../../src/cli/program.ts";
import { GUARD_IDS } from "../../src/plan/drill.ts";
import { TIERS } from "../../src/plan/policy.ts";
import { NAME, useFolder } from "./built-deb.ts";
import { installTools, lacksTools } from "./debian-tools.ts";
import { completeIn } from "./shell-completion.ts";

const COMMANDS = [...createProgram().commands.map((command) => command.name()), "novel"];
const FILES = ["saved.json", "settings.yaml"];

const CASES = [
  ["", [...COMMANDS, "help"]],
  ["d", COMMANDS.filter((name) => name.startsWith("d"))],
  ["help ", COMMANDS],
  ["config ", ["check", "show", "help"]],
  ["-o json config s", ["show"]],
  ["config --node-name check s", ["show"]],
  ["--node-name drill pl", ["plan"]],
  ["--node-name=drill pl", ["plan"]],
  ["--ver", ["--version"]],
  ["plan --ex", ["--example"]],
  ["doctor --ex", []],
  ["drill --no", ["--no-api", "--node-name"]],
  ["config check --k", ["--kubeconfig"]],
  ["plan -o ", ["text", "json", "yaml"]],
  ["config show --output ", ["text", "json", "yaml"]],
  ["report -o ", ["text", "json", "yaml", "html", "markdown"]],
  ["drill --through ", TIERS],
  ["drill --through=net", ["network"]],
  ["drill -l app=plan --detach --through st", ["static", "storage"]],
  ["drill --ignore-guard ", GUARD_IDS],
  ["drill --ignore-guard bare-pods l", ["long-hold"]],
  ["drill --ignore-guard bare-pods --det", ["--detach"]],
  ["drill --ignore-guard bare-pods --detach l", []],
  ["drill --reason ", []],
  ["--config s", FILES],
  ["config check --config=se", ["settings.yaml"]],
  ["plan --pods ", FILES],
  ["report s", FILES],
  ["report -o html sa", ["saved.json"]],
  ["doctor s", []],
  ["novel --odd ", ["one", "two"]],
  ["sec", []],
];

describe.each([
  ["bash", bashCompletion],
  ["zsh", zshCompletion],
  ["fish", fishCompletion],
])("%s", (shell, generate) => {
  const folder = useFolder();
  const [script, cwd] = [join(folder, `_${NAME}`), join(folder, "home")];

  describe.skipIf(lacksTools(shell, "script"))("completes", () => {
    beforeAll(async () => {
      await installTools(shell, "script");
      const program = createProgram();
      const signs = 'it\'s [odd]: \\ "$(false)" `false`';
      program
        .command("novel")
        .description(signs)
        .addOption(new Option("--odd <n>", signs).choices(["one", "two"]));
      program.command("secret", { hidden: true });
      writeFileSync(script, generate(outline(program)));
      mkdirSync(cwd);
      for (const name of FILES) writeFileSync(join(cwd, name), "");
    });

    test.each(CASES)("%j", async (line, expected) => {
      const offered = await completeIn[shell](`${NAME} ${line}`, { script, cwd });
      expect(offered.map((word) => word.replace(/^--[\w-]+=(?=.)|=$/, "")).sort()).toEqual([...expected].sort());
    });
  });
});
