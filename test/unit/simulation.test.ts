/** KSA_SIM_SEED and KSA_SIM_RUNS explore further. A failure prints the shrunk scenario and what happened in it. */
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { SABOTAGES } from "./simulation/sabotage.ts";
import { scenarios } from "./simulation/scenario.ts";
import { simulate } from "./simulation/simulate.ts";

const seed = Number(process.env.KSA_SIM_SEED ?? 1);
const numRuns = Number(process.env.KSA_SIM_RUNS ?? 1000);
const TIMEOUT_MS = 300_000;
const SABOTAGE_RUNS = 3000;

/** In how many of 1000 runs each situation must at least arise, so that no check holds by absence. */
const FLOORS = {
  "a restart with no shutdown": 5,
  "a shutdown that bypassed logind": 50,
  "a kubelet that would not stop": 15,
  "a crash in mid-shutdown": 100,
  "a crash in mid-hook": 20,
  "a cancel with tiers still to come": 40,
  "a restore in mid-shutdown": 30,
  "a second announcement": 60,
  "a release at the deadline": 40,
  "a wait for the API cut short": 70,
  "a write whose answer was lost": 70,
  "a write to a name that has a new UID": 4,
  "a status that the API missed": 80,
  "a missed status delivered at boot": 5,
  "a pod recorded as terminated": 200,
  "a pod recorded as rejected": 30,
  "a pod recorded as finished": 5,
  "a pod stopped beside one that would not": 50,
  "a Job that exited 0 on a signal": 20,
  "a final delete": 100,
  "a volume delisted": 60,
  "a shared volume unstaged": 40,
  "a volume kept": 80,
  "a NoExecute taint": 15,
};

test(`the invariants hold in ${numRuns} runs from seed ${seed}`, { timeout: TIMEOUT_MS + 100 * numRuns }, async () => {
  const seen = [];
  const holds = fc.asyncProperty(scenarios, async (scenario) => {
    const node = await simulate(scenario);
    const { violations } = node;
    if (violations.length > 0) throw new Error([...violations, "", ...node.trace()].join("\n"));
    seen.push(...node.seen);
  });
  await fc.assert(holds, { seed, numRuns, includeErrorInReport: true });

  const tooRare = Object.entries(FLOORS)
    .map(([situation, floor]) => ({ situation, floor, runs: seen.filter((other) => other === situation).length }))
    .filter(({ floor, runs }) => runs < floor * Math.floor(numRuns / 1000));
  expect(tooRare).toEqual([]);
});

describe("the simulation catches an agent in which", () => {
  test.for(Object.entries(SABOTAGES))("%s", { timeout: TIMEOUT_MS }, async ([, { sabotage, violation }]) => {
    const violates = (node) => node.violations.some((found) => violation.test(found));
    const holds = fc.asyncProperty(scenarios, async (scenario) => !violates(await simulate(scenario, sabotage)));
    const { counterexample } = await fc.check(holds, { seed, numRuns: SABOTAGE_RUNS, endOnFailure: true });

    expect(counterexample).not.toBeNull();
    const [scenario] = counterexample;
    expect(violates(await simulate(scenario, sabotage))).toBe(true);
    expect(violates(await simulate(scenario))).toBe(false);
  });
});
