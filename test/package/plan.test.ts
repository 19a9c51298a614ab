import { expect, test } from "vitest";
import { stringify } from "yaml";
import { asList, pod } from "../lab/workloads.ts";
import { useBuiltCli } from "./built-cli.ts";

const { cli, file, onTerminal } = useBuiltCli();

test("the example needs no root, and has colour only on a terminal", async () => {
  const piped = await cli(["plan", "--example"]);
  expect(piped).toMatchObject({ status: 0, stderr: "", stdout: expect.stringMatching(/shop\/db-0 +0s +60s +40s\*/) });
  expect(piped.stdout).not.toContain("\x1b");
  expect((await onTerminal("plan --example")).stdout).toContain("\x1b[33m40s*");
});

test("--strict exits 1 on a cut grace, and 0 under the settings that it prints", async () => {
  const input = asList([pod("db", { terminationGracePeriodSeconds: 90 })]);
  const strict = ["plan", "--pods", "-", "--strict"];
  const { status, stdout, stderr } = await cli(strict, { input });
  expect([status, stderr]).toEqual([1, "kubelet-shutdown-agent: --strict: the grace of 1 pod is cut\n"]);
  const mended = [...strict, "--config", file("mended.yaml", stdout.slice(stdout.indexOf("  shutdownGracePeriod:")))];
  expect((await cli(mended, { input })).status).toBe(0);

  const limited = await cli([...mended, "--limit", "30s", "-o", "json"], { input });
  expect([limited.status, JSON.parse(limited.stdout)]).toMatchObject([
    1,
    { source: "file", node: "node-a", limitMs: 30_000, cutPods: 1, remedy: { budgetMs: 150_000 } },
  ]);
});

test("a whole cluster's pods are read in a small heap, as YAML and as JSON", async () => {
  const items = Array.from({ length: 3000 }, (_, index) =>
    pod(`p${index}`, { nodeName: `node-${index % 30}`, annotations: { note: "x".repeat(7000) } }),
  );
  const yaml = stringify({ items, kind: "List" }, { indentSeq: false, aliasDuplicateObjects: false });
  for (const name of [file("big.yaml", yaml), file("big.json", asList(items))]) {
    const env = { NODE_OPTIONS: "--max-old-space-size=256" };
    const { stdout } = await cli(["plan", "--pods", name, "--node-name", "node-7", "-o", "json"], { env });
    expect(JSON.parse(stdout).stages[0].pods).toHaveLength(100);
  }
});

test.each([
  [[], "run it with sudo, give it the pods with --pods FILE, or try --example"],
  [["--pods", "-"], "standard input: it is empty"],
  [["--pods", "absent.json"], "absent.json: there is no such file"],
  [["--pods", "."], "this is a folder"],
  [["--pods", "/dev/zero"], "larger than 256 MiB"],
  [["--pods", "-", "--example"], "cannot be used with"],
  [["--example", "--limit", "30"], "as in 30s"],
])("plan %j exits 2", async (args, message) => {
  expect(await cli(["plan", ...args])).toMatchObject({
    status: 2,
    stdout: "",
    stderr: expect.stringContaining(message),
  });
});

test("it does not wait for a terminal to be typed into", async () => {
  expect(await onTerminal("plan --pods -")).toMatchObject({
    status: 2,
    stdout: expect.stringContaining("is a terminal"),
  });
});
