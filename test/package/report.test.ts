import { chmodSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { bundle } from "../../packaging/bundle.ts";
import { attempt } from "../lab/shell.ts";
import { WITH_VOLUMES, WITHOUT_VOLUMES } from "../unit/report/samples.ts";

const NOBODY = 65534;
const SAVED = readFileSync(WITH_VOLUMES, "utf8");
const folder = mkdtempSync(join(tmpdir(), "ksa-report-"));
beforeAll(() => bundle(join(folder, "app")).then(() => chmodSync(folder, 0o755)));
afterAll(() => rmSync(folder, { recursive: true }));

/** Never as root. Root is dropped once Node runs, since its binary may lie where others cannot reach it. */
function report(args, content?, input?) {
  if (content !== undefined) writeFileSync(join(folder, "saved.json"), content);
  const dropRoot = `data:text/javascript,if (process.getuid() === 0) process.setuid(${NOBODY})`;
  const command = ["--import", dropRoot, "app/main.mjs", "report", ...args];
  return attempt(process.execPath, command, { cwd: folder, env: {}, input });
}

test.each([
  ["text", /^Shutdown of node-a: degraded \(.+\)\n/],
  ["markdown", /^## Shutdown of `node-a`: degraded \(.+\)\n/],
  ["html", /^<!doctype html>\n[^]*test-1\/slow[^]*<\/html>\n$/],
])("a saved report shows as %s without root, and a bad outcome is no failure", async (format, start) => {
  const { status, stdout, stderr } = await report(["saved.json", "-o", format], SAVED);
  expect({ status, stdout, stderr }).toEqual({ status: 0, stdout: expect.stringMatching(start), stderr: "" });
  expect(stdout).not.toContain("\x1b");
});

test.each([WITH_VOLUMES, WITHOUT_VOLUMES])("%s passes through standard input and -o json whole", async (file) => {
  const text = readFileSync(file, "utf8");
  expect(JSON.parse((await report(["-", "-o", "json"], undefined, text)).stdout)).toEqual(JSON.parse(text));
});

test("a report that was saved as YAML opens whole, also with a BOM and CRLF", async () => {
  const { stdout } = await report(["saved.json", "-o", "yaml"], SAVED);
  expect(stdout).toMatch(/^formatVersion: 1\n/);
  const again = await report(["-", "-o", "json"], undefined, `\ufeff${stdout.replaceAll("\n", "\r\n")}`);
  expect(JSON.parse(again.stdout)).toEqual(JSON.parse(SAVED));
});

test.each(["utf8", "utf16le"])("a report that PowerShell saved as %s, with a BOM and CRLF, opens", async (encoding) => {
  const bytes = Buffer.from(`\ufeff${SAVED.replaceAll("\n", "\r\n")}`, encoding);
  expect(JSON.parse((await report(["saved.json", "-o", "json"], bytes)).stdout)).toEqual(JSON.parse(SAVED));
});

test.each([
  [[], undefined, "report needs root"],
  [["--list"], undefined, "report needs root"],
  [["20260101T000000000Z"], undefined, "report needs root"],
  [["--list", "-o", "html"], undefined, "--list has no html form"],
  [["--list", "saved.json"], SAVED, "--list takes no id or file"],
  [["latest"], undefined, "latest is neither a file nor an id"],
  [["app"], undefined, "app is a folder"],
  [["/dev/zero"], undefined, "larger than 64 MiB"],
  [["saved.json"], "", "saved.json is damaged"],
  [["saved.json"], SAVED.slice(0, 200), "saved.json is damaged"],
  [["saved.json"], 'formatVersion: 1\nnode: "cut', "saved.json is damaged"],
  [["saved.json"], '{"reports": []}', "it must be one report"],
  [["saved.json"], SAVED.replace('"degraded"', '"fine"'), "saved.json is damaged at outcome"],
  [["saved.json"], '{"formatVersion": "\\u001b[2J"}', 'has format "\\u001b[2J"'],
  [["saved.json"], '{"kind": "Pod"}', "has no formatVersion; it must be one report"],
])("refusal %#: report %j exits 2 and prints only why", async (args, content, problem) => {
  expect(await report(args, content)).toEqual({ status: 2, stdout: "", stderr: expect.stringContaining(problem) });
});
