import { test } from "vitest";
import { seeTheMorningAfter } from "../e2e/morning-after.ts";
import { explainFailures } from "../e2e/scenario.ts";
import { useBuiltCli } from "../package/built-cli.ts";

explainFailures();
const workstation = useBuiltCli();

test.each([
  ["the unit", "saw", { asPod: false, losesApi: false }],
  ["the DaemonSet", "saw", { asPod: true, losesApi: false }],
  ["the DaemonSet", "missed", { asPod: true, losesApi: true }],
])("with no ssh, a workstation follows %s through a shutdown that the API %s", (_, __, options) =>
  seeTheMorningAfter(workstation, options),
);
