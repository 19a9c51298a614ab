import fc from "fast-check";
import { HOOK_MOMENTS } from "../../../src/plan/hooks.ts";
import { drillScenarios, scenarios, withHostHooks } from "./scenario.ts";
import { testSimulation } from "./suite.ts";

const FLOORS = {
  ...Object.fromEntries(HOOK_MOMENTS.map((when) => [`a hook ${when}`, 50])),
  "a hook taken over": 5,
  "a hook that ends as timeout": 50,
  "a hook that ends as interrupted": 5,
};

const SABOTAGES = {
  "the journal forgets that a hook has begun": {
    violation: /^invariant of the hooks: start .* a second time/,
    sabotage: ({ journal }) => ({
      journal: { ...journal, append: (entry) => entry.kind === "host-hook" || journal.append(entry) },
    }),
  },
  "a hook is not waited for": {
    violation: /^invariant of the hooks: (stop|hook) .* while hook.* runs/,
    sabotage: ({ hooks }) => ({ hooks: { ...hooks, awaitEnd: async () => ({ result: "ok", exitCode: 0 }) } }),
  },
};

testSimulation({
  scenarios: withHostHooks(fc.oneof(scenarios, scenarios, drillScenarios)),
  usualRuns: 400,
  floors: FLOORS,
  sabotages: SABOTAGES,
});
