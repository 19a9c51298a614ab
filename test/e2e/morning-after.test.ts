import { test } from "vitest";
import { useBuiltCli } from "../package/built-cli.ts";
import { seeTheMorningAfter } from "./morning-after.ts";
import { explainFailures } from "./scenario.ts";

explainFailures();
const workstation = useBuiltCli();

test("with no ssh, a workstation follows the unit through a shutdown that the API missed", () =>
  seeTheMorningAfter(workstation, { asPod: false, losesApi: true }));
