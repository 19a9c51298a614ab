// npm test [-- --unit | --e2e | --cluster | --hosts] [--fetch] [--on HOST] [-t PATTERN] [FILE...]
import { spawn } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { fetchHostParts, fetchPartsOf, PLAIN_HOSTS } from "./hosts/parts.ts";
import { fetchLabParts, withLabParts } from "./lab/enter.ts";
import { helmProgram, missingHelm } from "./lab/helm.ts";
import { DIE_WITH_PARENT } from "./lab/namespaces.ts";
import { describeMissing, installHostTools, missingPrerequisites } from "./lab/prerequisites.ts";
import { runVisibly } from "./lab/shell.ts";

const VITEST = ["node_modules/vitest/vitest.mjs", "run", "--reporter=./test/runner/times-reporter.ts"];
const { values, positionals: files } = parseArgs({
  allowPositionals: true,
  options: {
    ...Object.fromEntries(["unit", "e2e", "cluster", "hosts", "fetch"].map((name) => [name, { type: "boolean" }])),
    on: { type: "string" },
    testNamePattern: { type: "string", short: "t" },
  },
});
if (values.on !== undefined && !PLAIN_HOSTS.includes(values.on)) {
  console.error(`--on is "${values.on}"; give one of ${PLAIN_HOSTS.join(", ")}`);
  process.exit(2);
}
const filters = values.testNamePattern ? [`--testNamePattern=${values.testNamePattern}`, ...files] : files;
const outsideCi = ["cluster", "hosts"].find((name) => values[name]);
const onlyRealNodes = values.e2e || outsideCi;
const inCi = !["", "0", "false"].includes(process.env.CI ?? "");

function shout(text) {
  const rule = "!".repeat(78);
  console.error(`\n${rule}\n${text}\n${rule}\n`);
}

async function realNodeTests(missing) {
  if (missing.length > 0) {
    shout(`THE REAL-NODE TESTS DID NOT RUN.\n${describeMissing(missing)}`);
    return inCi || onlyRealNodes ? 1 : 0;
  }
  const hosts = values.hosts && (await fetchHostParts(files, console.log));
  const chosenHost = values.on && (await fetchPartsOf(values.on, console.log));
  if (values.fetch) return 0;
  const scratch = mkdtempSync(join(tmpdir(), "ksa-results-"));
  try {
    const results = join(scratch, "e2e.json");
    const reporters = ["--reporter=verbose", "--reporter=json", `--outputFile=${results}`];
    const args = [...VITEST, `--project=${outsideCi ?? "e2e"}*`, ...reporters, ...filters];
    const launch = (parts) =>
      spawn("setpriv", [...DIE_WITH_PARENT, process.execPath, ...args], {
        stdio: "inherit",
        env: { ...process.env, KSA_LAB_PARTS: JSON.stringify({ ...parts, ...chosenHost, hosts }) },
      });
    const status = await withLabParts(launch, console.log, { withChart: true, withOperatorTools: values.cluster });
    if (status !== 0) return status;
    const { numTotalTests, numPassedTests } = JSON.parse(readFileSync(results, "utf8"));
    if (numPassedTests === numTotalTests) return 0;
    shout(`${numTotalTests - numPassedTests} REAL-NODE TESTS WERE SKIPPED.`);
    return inCi ? 1 : 0;
  } finally {
    rmSync(scratch, { recursive: true });
  }
}

function quickTests(...projects) {
  const chosen = projects.map((name) => `--project=${name}`);
  return runVisibly(process.execPath, [...VITEST, "--reporter=default", ...chosen, ...filters]);
}

/** Fetching mostly waits, so it goes on beside the tests. What fails in it is tried again, and told, by `withLabParts`. */
async function quickTestsWhileFetching() {
  // The package tests use apt and helm too, and neither can be fetched twice at once.
  await Promise.allSettled([installHostTools(console.log), helmProgram(console.log)]);
  const [status] = await Promise.all([quickTests("unit", "package"), fetchLabParts(console.log).catch(() => {})]);
  return status;
}

if (values.unit) process.exit(await quickTests("unit"));
const missing = [...(await missingPrerequisites()), ...missingHelm()];
const quick = onlyRealNodes
  ? 0
  : await (missing.length > 0 ? quickTests("unit", "package") : quickTestsWhileFetching());
process.exit(quick || (await realNodeTests(missing)));
