import { expect, test } from "vitest";
import { promptPod, quietScenario } from "../simulation/quiet.ts";
import { simulate } from "../simulation/simulate.ts";
import { FakeNode } from "../support/fake-node.ts";
import { makePod } from "../support/pods.ts";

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

test("a pod that is still stopping for a cancelled shutdown does not hold the next one past its deadline", async () => {
  const node = await new FakeNode([
    makePod("slow", { behaviour: { stopMs: 25_000 } }),
    makePod("disks", { tierAnnotation: "storage" }),
  ]).startAgent();
  await node.announce(true, 1000);
  await node.announce(false, 1000);
  node.declarations.push({ declared: { cluster: false, withinMs: 10_000 }, ageMs: 0, faults: [] });
  await node.announce(true, 60_000);
  expect(node.at("SIGTERM disks/main")).toBeLessThanOrEqual(node.at("unlock"));
  expect(node.at("unlock")).toBeLessThanOrEqual(12_000);
});
