import { expect, test } from "vitest";
import { lastReport } from "../lab/agent.ts";
import { container, deployment } from "../lab/workloads.ts";
import { beginScenario, explainFailures } from "./scenario.ts";

explainFailures();

/** Twice what the runtime is handed at once on two cores. */
const PODS = 16;

test("slow pods stop side by side, although the runtime is handed only some at a time", async () => {
  const s = await beginScenario();
  const containers = [container("main", { onTerm: 12 })];
  await s.start(PODS, deployment("slow", { replicas: PODS, terminationGracePeriodSeconds: 20, containers }));
  await s.powerOff();
  const timesOf = (what) => s.originals.map(({ metadata: { uid } }) => s.at({ kind: "container", uid, what }));
  expect(Math.max(...timesOf("SIGTERM"))).toBeLessThan(Math.min(...timesOf("GONE")));
  const ends = lastReport(s.node).pods.map(({ api, containers: [{ exitCode }] }) => [api, exitCode]);
  expect(ends).toEqual(Array(PODS).fill(["acknowledged", 0]));
});
