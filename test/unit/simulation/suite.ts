/** KSA_SIM_SEED and KSA_SIM_RUNS explore further. A failure prints the shrunk scenario and what happened in it. */
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { simulate as simulateOne } from "./simulate.ts";

const seed = Number(process.env.KSA_SIM_SEED ?? 1);
const TIMEOUT_MS = 300_000;
const SABOTAGE_RUNS = 3000;

/**
 * `floors`: in how many of `usualRuns` each situation must at least arise, so that no check holds by absence.
 * `examples` are played first, whatever the seed. With them the floors do not grow with the runs.
 */
export function testSimulation({
  scenarios,
  usualRuns,
  floors,
  sabotages = {},
  simulate = simulateOne,
  examples: written = [],
  runsWanted = (runs) => runs,
}) {
  const numRuns =
    written.length + (process.env.KSA_SIM_RUNS ? runsWanted(Number(process.env.KSA_SIM_RUNS)) : usualRuns);
  const examples = written.map((scenario) => [scenario]);
  const rounds = written.length > 0 ? 1 : Math.floor(numRuns / usualRuns);

  test(
    `the invariants hold in ${numRuns} runs from seed ${seed}`,
    { timeout: TIMEOUT_MS + 1000 * Number(process.env.KSA_SIM_RUNS ?? 0) },
    async () => {
      const seen = [];
      const holds = fc.asyncProperty(scenarios, async (scenario) => {
        const node = await simulate(scenario);
        const { violations } = node;
        if (violations.length > 0) throw new Error([...violations, "", ...node.trace()].join("\n"));
        seen.push(...node.seen);
      });
      await fc.assert(holds, { seed, examples, numRuns, includeErrorInReport: true });

      const tooRare = Object.entries(floors)
        .map(([situation, floor]) => ({ situation, floor, runs: seen.filter((other) => other === situation).length }))
        .filter(({ floor, runs }) => runs < floor * rounds);
      expect(tooRare).toEqual([]);
    },
  );

  if (Object.keys(sabotages).length === 0) return;
  describe("the simulation catches an agent in which", () => {
    test.for(Object.entries(sabotages))("%s", { timeout: TIMEOUT_MS }, async ([, { sabotage, violation, example }]) => {
      const violates = (node) => node.violations.some((found) => violation.test(found));
      const holds = fc.asyncProperty(scenarios, async (scenario) => !violates(await simulate(scenario, sabotage)));
      const { counterexample } = await fc.check(holds, {
        seed,
        examples: example ? [[example]] : examples,
        numRuns: SABOTAGE_RUNS,
        endOnFailure: true,
      });

      expect(counterexample).not.toBeNull();
      const [scenario] = counterexample;
      expect(violates(await simulate(scenario, sabotage))).toBe(true);
      expect(violates(await simulate(scenario))).toBe(false);
    });
  });
}
