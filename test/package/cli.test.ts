import { chmodSync, mkdtempSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { bundle } from "../../packaging/bundle.ts";
import { inspectRuntime } from "../../packaging/deb/node-runtime.ts";
import { version } from "../../package.json";
import { attempt } from "../lab/shell.ts";

const folder = mkdtempSync(join(tmpdir(), "ksa-cli-"));
beforeAll(async () => {
  chmodSync(folder, 0o755);
  await bundle(join(folder, "app"));
});
afterAll(() => rmSync(folder, { recursive: true }));

function file(name, content) {
  writeFileSync(join(folder, name), content);
  return name;
}

const cli = (args, env = {}) => attempt(process.execPath, ["app/main.mjs", ...args], { cwd: folder, env });
const shown = async (args, env?) => JSON.parse((await cli(["config", "show", "-o", "json", ...args], env)).stdout);

test("config check exits 0 and gives the budget, whatever the file is called", async () => {
  const name = file("10-shutdown.conf", "shutdownGracePeriod: 2m\n");
  expect(await cli(["config", "check", "--config", name])).toEqual({
    status: 0,
    stdout: `${name} is valid. A shutdown may take up to 160s.\n`,
    stderr: "",
  });
  expect(JSON.parse((await cli(["config", "check"], { KSA_CONFIG: name, KSA_OUTPUT: "json" })).stdout)).toEqual({
    valid: true,
    file: name,
    budgetSeconds: 160,
  });
});

test("a fault exits 2, on standard error and in the JSON", async () => {
  const { status, stdout, stderr } = await cli([
    "-o",
    "json",
    "config",
    "check",
    "--config",
    file("bad.yaml", "shutdownGracePeriod: 100\n"),
  ]);
  const error = "bad.yaml:1: shutdownGracePeriod: 100 has no unit; write 100s";
  expect([status, JSON.parse(stdout), stderr]).toEqual([
    2,
    { valid: false, error },
    `kubelet-shutdown-agent: ${error}\n`,
  ]);
});

test("the output of config show is a file that shows the same", async () => {
  const first = await cli([
    "config",
    "show",
    "--config",
    file("in.yaml", "taints: [k=v:NoSchedule]\nrules: [{selector: '!a', tier: etcd}]"),
  ]);
  expect(first.stdout).toContain("- k=v:NoSchedule");
  expect(await cli(["config", "show", "--config", file("out.yaml", first.stdout)])).toEqual(first);
});

test("no form of config show or config check has a notice's address, and check warns of a file that all can read", async () => {
  const name = file("notify.yaml", "notify: [{url: 'https://a/s3cr3t'}]\nrules: [{namespace: no, tier: etcd}]");
  chmodSync(join(folder, name), 0o644);
  for (const format of ["text", "json", "yaml"]) {
    const [show, check] = await Promise.all(
      ["show", "check"].map((command) => cli(["config", command, "-o", format, "--config", name])),
    );
    expect(JSON.stringify([show, check])).not.toContain("s3cr3t");
    expect(show.stdout).toMatch(/"no"[^]*<hidden>/);
    expect(check).toMatchObject({ status: 0, stderr: expect.stringContaining("every user may read this file") });
  }
});

test("a flag outranks the environment, which outranks the file", async () => {
  const config = ["--config", file("named.yaml", "nodeName: from-file\n")];
  expect((await shown(config, { KSA_NODE_NAME: "" })).nodeName).toBe("from-file");
  expect(await shown(config, { KSA_NODE_NAME: "from-env", KSA_KUBECONFIG: "/k" })).toMatchObject({
    nodeName: "from-env",
    kubeconfig: "/k",
  });
  expect((await shown([...config, "--node-name", "from-flag"], { KSA_NODE_NAME: "from-env" })).nodeName).toBe(
    "from-flag",
  );
});

test("a file of exactly 1 MiB is read; a larger one and an endless one are refused", async () => {
  const check = (name) => cli(["config", "check", "--config", name]);
  expect((await check(file("full.yaml", "#".repeat(2 ** 20)))).status).toBe(0);
  truncateSync(join(folder, file("huge.yaml", "")), 2 ** 33);
  for (const name of [file("over.yaml", "#".repeat(2 ** 20 + 1)), "huge.yaml", "/dev/zero"]) {
    expect(await check(name)).toMatchObject({ status: 2, stderr: expect.stringContaining("larger than 1 MiB") });
  }
});

test.each([
  [[], "Usage:"],
  [["config"], "Usage:"],
  [["confg"], "Did you mean config?"],
  [["config", "check", "extra.yaml"], "too many arguments"],
  [["config", "show", "-o", "xml"], 'config show has no output format "xml"; write one of: text, json, yaml\n'],
  [["plan", "--example", "-o", "html"], "write one of: text, json, yaml\n"],
  [["report", "-o", "wide"], "write one of: text, json, yaml, html, markdown\n"],
  [["config", "check", "--config", "absent.yaml"], "absent.yaml: there is no such file"],
  [["config", "check", "--config", "."], "this is a folder"],
  [["config", "check", "--node-name", "Not A Name"], "--node-name: "],
])("%j exits 2", async (args, message) => {
  expect(await cli(args)).toMatchObject({ status: 2, stdout: "", stderr: expect.stringContaining(message) });
});

test.each([
  "plan --example --limit 30s",
  "config show --node-name no",
  "config check",
  "config check --config absent.yaml",
])("%s says the same in YAML as in JSON", async (line) => {
  const [json, yaml] = await Promise.all(["json", "yaml"].map((format) => cli([...line.split(" "), "-o", format])));
  expect(yaml.stdout).toMatch(/^\w+: /);
  expect({ ...yaml, stdout: parse(yaml.stdout, { version: "1.1" }) }).toEqual({
    ...json,
    stdout: JSON.parse(json.stdout),
  });
});

test("--help and --version exit 0", async () => {
  expect(await cli(["config", "check", "--help"])).toMatchObject({
    status: 0,
    stdout: expect.stringContaining("--config <file>"),
  });
  expect(await cli(["--version"])).toMatchObject({ status: 0, stdout: `${version}\n` });
});

test("the package takes its architecture from the Node binary, and refuses one that is not self-contained", () => {
  const arm = (text) =>
    join(folder, file("node", Buffer.from(`\x7fELF${"\0".repeat(14)}\xb7${"\0".repeat(64)}${text}\0`, "latin1")));
  expect(inspectRuntime(arm("NODE_OPTIONS\0GLIBC_2.28\0GLIBC_2.4"))).toEqual({
    architecture: "arm64",
    depends: "libc6 (>= 2.28), libstdc++6, libgcc-s1",
  });
  expect(() => inspectRuntime(arm("libnode.so.108"))).toThrow("needs libnode.so.108");
  expect(() => inspectRuntime(arm("a shell"))).toThrow("is not Node");
  expect(() => inspectRuntime(join(folder, file("script", "#!/bin/sh")))).toThrow("is not a Linux program");
});
