// npm test [-- --unit | --e2e | --cluster] [FILE...]
import { spawn } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { withLabParts } from "./lab/enter.ts";
import { missingHelm } from "./lab/helm.ts";
import { DIE_WITH_PARENT } from "./lab/namespaces.ts";
import { describeMissing, missingPrerequisites } from "./lab/prerequisites.ts";
import { runVisibly } from "./lab/shell.ts";

const VITEST = ["node_modules/vitest/vitest.mjs", "run", "--reporter=./test/runner/times-reporter.ts"];
const { values, positionals: files } = parseArgs({
  allowPositionals: true,
  options: { unit: { type: "boolean" }, e2e: { type: "boolean" }, cluster: { type: "boolean" } },
});
const onlyRealNodes = values.e2e || values.cluster;
const inCi = !["", "0", "false"].includes(process.env.CI ?? "");

function shout(text) {
  const rule = "!".repeat(78);
  console.error(`\n${rule}\n${text}\n${rule}\n`);
}

async function realNodeTests() {
  const missing = [...(await missingPrerequisites()), ...missingHelm()];
  if (missing.length > 0) {
    shout(`THE REAL-NODE TESTS DID NOT RUN.\n${describeMissing(missing)}`);
    return inCi || onlyRealNodes ? 1 : 0;
  }
  const scratch = mkdtempSync(join(tmpdir(), "ksa-results-"));
  try {
    const results = join(scratch, "e2e.json");
    const reporters = ["--reporter=verbose", "--reporter=json", `--outputFile=${results}`];
    const args = [...VITEST, `--project=${values.cluster ? "cluster" : "e2e*"}`, ...reporters, ...files];
    const launch = (parts) =>
      spawn("setpriv", [...DIE_WITH_PARENT, process.execPath, ...args], {
        stdio: "inherit",
        env: { ...process.env, KSA_LAB_PARTS: JSON.stringify(parts) },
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

const projects = values.unit ? ["--project=unit"] : ["--project=unit", "--project=package"];
const quick = onlyRealNodes
  ? 0
  : await runVisibly(process.execPath, [...VITEST, "--reporter=default", ...projects, ...files]);
process.exit(quick || (values.unit ? 0 : await realNodeTests()));
