import { expect, test } from "vitest";
import { promptPod, quietScenario } from "../simulation/quiet.ts";
import { simulate } from "../simulation/simulate.ts";

test("a stop that hangs in a cancelled shutdown does not cost the next one its later tiers", async () => {
  const node = await simulate({
    ...quietScenario,
    periods: { shutdownGracePeriod: "20s", shutdownGracePeriodCriticalPods: "5s" },
    pods: [
      { ...promptPod, tier: "storage", fault: "stopHangs" },
      { ...promptPod, tier: "static" },
    ],
    interruption: { kind: "cancel", atMs: 2, announcedAgainAfterMs: 0 },
  });
  expect(node.violations).toEqual([]);
  expect(node.trace()).toContainEqual(expect.stringContaining("stop pod1/main#0"));
});
