import fc from "fast-check";
import { expect, test } from "vitest";
import { CATALOGUE } from "../../../src/plan/add-ons/catalogue.ts";
import * as PLACES from "../../../src/plan/add-ons/places.ts";
import { NODE_STEPS, stepOf } from "../../../src/plan/node-steps.ts";
import { planShutdown } from "../../../src/plan/plan.ts";
import { TIERS } from "../../../src/plan/policy.ts";
import { ALL_AT_ONCE } from "../../../src/plan/whole-cluster.ts";
import { makePod, OF_PARTS, settingsOf, SITE } from "../support/pods.ts";

const KINDS = [{}, { externalStorage: true }, ...Object.values(OF_PARTS), { tierAnnotation: "network" }];
const podLists = fc
  .array(fc.tuple(fc.constantFrom(...KINDS), fc.integer({ min: 1000, max: 200_000 })), { maxLength: 6 })
  .map((rows) => rows.map(([kind, graceMs], index) => makePod(`pod-${index}`, { ...kind, graceMs })));
const limits = fc.integer({ min: 2000, max: 120_000 });
const planOf = (pods, limitMs, lagMs) =>
  planShutdown(pods, settingsOf(), SITE, limitMs, { webhooks: [], whole: { ...ALL_AT_ONCE, lagMs } });
const startOf = ({ stages }, name) => {
  const { latestEndMs, periodMs } = stages.find(({ tier }) => tier === name);
  return latestEndMs - periodMs;
};
const LATER = ["storage", "network", "static", "etcd"];

test("whatever their pods, all nodes begin a tier at one moment, and are done within their window", () => {
  const holds = fc.property(podLists, podLists, limits, fc.nat(100), (first, second, limitMs, percent) => {
    const early = planOf(first, limitMs, 0);
    const lagMs = Math.floor((early.joinMs * percent) / 100);
    const [late, blind] = [planOf(second, limitMs, lagMs), planOf(second, limitMs, undefined)];
    for (const tier of LATER) {
      expect(lagMs + startOf(late, tier)).toBe(startOf(early, tier));
      expect(startOf(blind, tier)).toBe(startOf(early, tier));
    }
    for (const { stages, windowMs, reserveMs } of [early, late, blind])
      expect(stages.at(-1).latestEndMs).toBeLessThanOrEqual(windowMs - reserveMs);
  });
  fc.assert(holds, { seed: 1, numRuns: 200 });
});

test("a node that sees nobody, and begins a whole join late, has released its volumes before a peer's storage stops", () => {
  const holds = fc.property(podLists, limits, (pods, limitMs) => {
    const blind = planOf(pods, limitMs, undefined);
    const releasedMs = blind.stages.find(({ tier }) => tier === "volumes").latestEndMs;
    expect(blind.joinMs + releasedMs).toBeLessThanOrEqual(startOf(planOf([], limitMs, 0), "storage"));
  });
  fc.assert(holds, { seed: 1, numRuns: 200 });
});

test("the shortest budget leaves the join and the reserve their room, and the pods some time", () => {
  const file = {
    shutdownGracePeriod: "1s",
    tierGracePeriods: Object.fromEntries(["volumes", ...LATER].map((tier) => [tier, "0s"])),
  };
  const plan = planShutdown([makePod("a")], settingsOf(file), SITE, Infinity, { webhooks: [], whole: ALL_AT_ONCE });
  expect(plan.stages[0].periodMs).toBeGreaterThanOrEqual(1000);
  expect(plan.stages.at(-1).latestEndMs).toBeLessThanOrEqual(plan.windowMs - plan.reserveMs);
});

test("every place that the catalogue gives has a step, in the same order", () => {
  const places = [
    ...new Set([...CATALOGUE.flatMap(({ roles }) => roles.map(({ place }) => place)), ...Object.values(PLACES)]),
  ];
  const rank = ({ tier, part }) => TIERS.indexOf(tier) * 100 + (tier === "workloads" ? 0 : (part?.order ?? 0));
  const stepRank = ({ tier, part }) => NODE_STEPS.indexOf(stepOf({ tier, part: part?.name }));
  for (const a of places)
    for (const b of places) expect(Math.sign(stepRank(a) - stepRank(b))).toBe(Math.sign(rank(a) - rank(b)));
});
