import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { stageName } from "../../../src/plan/plan.ts";
import { CRITICAL_PRIORITY as CRITICAL, LATER_TIERS, TIERS } from "../../../src/plan/policy.ts";
import { schedule } from "../../../src/plan/schedule.ts";
import { makePod, settingsOf } from "../support/pods.ts";

const PLACES = {
  workload: { tier: "workloads" },
  shipper: { tier: "workloads", part: { name: "log shippers", order: 1 } },
  gateway: { tier: "storage", part: { name: "gateways", order: -1 } },
  share: { tier: "storage", part: { name: "shares", order: -1 } },
  driver: { tier: "storage" },
  disk: { tier: "storage", part: { name: "disks", order: 1 } },
  monitor: { tier: "storage", part: { name: "monitors", order: 2 } },
  mesh: { tier: "network", part: { name: "mesh", order: -1 } },
  cni: { tier: "network" },
  etcd: { tier: "etcd" },
};

const placed = (kind, graceSeconds?, fields = {}) => ({
  pod: makePod(kind, { graceMs: graceSeconds && graceSeconds * 1000, ...fields }),
  placement: PLACES[kind],
  reason: `is a ${kind}`,
});
const run = (pods, file = {}, limitMs = Infinity) => schedule(pods, settingsOf(file), limitMs);
const entries = ({ stages }) => stages.flatMap((stage) => stage.pods.map((entry) => ({ ...entry, stage })));
const graces = (result) => new Map(entries(result).map(({ pod, graceMs }) => [pod.name, graceMs]));
const turns = (result) => entries(result).map(({ stage, graceMs }) => `${stageName(stage)} ${graceMs / 1000}`);
const periodsOf = ({ stages }, tier) =>
  stages.filter((stage) => stage.tier === tier).map((stage) => [stageName(stage), stage.periodMs / 1000]);
const NO_VOLUMES_TIME = { tierGracePeriods: { volumes: "0s" } };

describe("a tier's period", () => {
  test.each([
    ["is divided evenly", [30, 30, 30], [4, 4, 4]],
    ["goes to the others where a part wants less", [30, 2, 30], [5, 2, 5]],
    ["is spread over all where none wants it", [1, 2, 3], [3, 4, 5]],
    ["is not all taken by a pod whose grace is unknown", [undefined, 1, 30], [5.5, 1, 5.5]],
  ])("%s", (_, wants, shares) => {
    const pods = ["gateway", "driver", "monitor"].map((kind, index) => placed(kind, wants[index]));
    expect(periodsOf(run(pods.toReversed(), { tierGracePeriods: { storage: "12s" } }), "storage")).toEqual(
      ["storage/gateways", "storage", "storage/monitors"].map((name, index) => [name, shares[index]]),
    );
  });

  test("goes whole to its only part with pods", () => {
    expect(periodsOf(run([placed("disk", 30)]), "storage")).toEqual([["storage/disks", 10]]);
  });
});

describe("log shippers", () => {
  const busy = [placed("workload", 60), placed("workload", 60, { priority: CRITICAL })];

  test.each([
    [30, 5, 5],
    [2, 2, 8],
  ])("that want %is get %is of the volumes' time, which leaves %is", (wants, gets, left) => {
    const result = run([placed("shipper", wants), ...busy]);
    expect(turns(result)).toEqual(["workloads/0 40", `workloads/${CRITICAL} 20`, `workloads/log shippers ${gets}`]);
    expect(periodsOf(result, "volumes")).toEqual([["volumes", left]]);
  });

  test.each([
    ["volumes has no time, but the groups leave enough", NO_VOLUMES_TIME, Infinity],
    ["a low limit leaves time that no tier has work for", {}, 70_000],
  ])("stop last if %s", (_, file, limitMs) => {
    const result = run([placed("shipper", 30), placed("workload", 30)], file, limitMs);
    expect(turns(result)).toEqual(["workloads/0 30", "workloads/log shippers 30"]);
  });

  test.each([
    ["volumes has no time", NO_VOLUMES_TIME, Infinity, 30],
    ["the plan is scaled", {}, 30_000, 17.666],
  ])("stay in their priority group if %s", (_, file, limitMs, gets) => {
    const result = run([placed("shipper", 30), ...busy], file, limitMs);
    const { stage, graceMs, reason } = entries(result).find(({ pod }) => pod.name === "shipper");
    expect([stageName(stage), graceMs / 1000]).toEqual(["workloads/0", gets]);
    expect(reason).toContain("with its priority group");
  });
});

describe("for any pods, settings and limit", () => {
  const anyPods = fc
    .array(
      fc.record({
        kind: fc.constantFrom("workload", "shipper", ...Object.keys(PLACES)),
        grace: fc.option(fc.nat(70), { nil: undefined }),
        priority: fc.constantFrom(0, CRITICAL),
        externalStorage: fc.constantFrom(false, false, false, true),
      }),
      { maxLength: 12 },
    )
    .map((rows) => rows.map(({ kind, grace, ...fields }, at) => placed(kind, grace, { ...fields, name: `p${at}` })));
  const anyFile = fc.record({
    shutdownGracePeriodCriticalPods: fc.constantFrom("0s", "20s"),
    tierGracePeriods: fc.dictionary(fc.constantFrom(...LATER_TIERS), fc.constantFrom("0s", "1001ms", "7s", "90s")),
  });
  const anyLimit = fc.oneof(fc.constant(Infinity), fc.nat(150_000));
  const always = (check) => fc.assert(fc.property(anyPods, anyFile, anyLimit, check), { seed: 2, numRuns: 400 });
  const isShipper = ({ placement }) => placement === PLACES.shipper;
  const withoutParts = (pods) => pods.map((entry) => ({ ...entry, placement: { tier: entry.placement.tier } }));
  const hasTimeToLend = (file, { windowMs, budgetMs }) =>
    file.tierGracePeriods.volumes !== "0s" && windowMs === budgetMs;

  test("each pod is in one stage, each stage has its own name, and every tier has one", () =>
    always((pods, file, limitMs) => {
      const result = run(pods, file, limitMs);
      const names = (some) => some.map(({ pod }) => pod.name).sort();
      expect(names(entries(result))).toEqual(names(pods));
      expect(new Set(result.stages.map(stageName)).size).toBe(result.stages.length);
      expect([...new Set(result.stages.map(({ tier }) => tier))]).toEqual(TIERS);
      expect(result.stages.filter((stage) => stage.part && stage.pods.length === 0)).toEqual([]);
    }));

  test("the stages follow the order of the tiers and their parts", () =>
    always((pods, file, limitMs) => {
      const result = run(pods, file, limitMs);
      const bound = entries(result).filter((entry) => hasTimeToLend(file, result) || !isShipper(entry));
      const ranks = bound.map(({ placement }) => Object.values(PLACES).indexOf(placement));
      expect(ranks).toEqual(ranks.toSorted((a, b) => a - b));
      for (const { stage, placement } of bound) expect(stage.part).toBe(placement.part?.name);
    }));

  test("each stage ends its period after the last, within the window, and no grace outlasts its stage", () =>
    always((pods, file, limitMs) => {
      const { stages, windowMs, reserveMs } = run(pods, file, limitMs);
      for (const [at, { periodMs, latestStartMs, latestEndMs, pods }] of stages.entries()) {
        expect(periodMs).toBeGreaterThanOrEqual(0);
        expect(latestEndMs).toBe((stages[at - 1]?.latestEndMs ?? 0) + periodMs);
        expect(latestEndMs + reserveMs).toBeLessThanOrEqual(windowMs);
        for (const { graceMs } of pods) expect(latestStartMs + graceMs).toBeLessThanOrEqual(latestEndMs);
      }
    }));

  test("parts move neither the budget nor the latest end of a group or a later tier", () =>
    always((pods, file) => {
      const ends = ({ budgetMs, stages }) => ({
        budgetMs,
        ...Object.fromEntries(
          stages
            .filter(({ tier, part }) => tier !== "workloads" || !part)
            .map(({ tier, priority, latestEndMs }) => [stageName({ tier, priority }), latestEndMs]),
        ),
      });
      expect(ends(run(pods, file))).toEqual(ends(run(withoutParts(pods), file)));
    }));

  test("shippers that stop last cost no workload any grace", () =>
    always((pods, file, limitMs) => {
      // A shipper's own volume is work for the volumes tier, as any pod's is.
      const plain = pods.filter((entry) => !isShipper(entry) || !entry.pod.externalStorage);
      const result = run(plain, file, limitMs);
      if (!result.stages.some(({ part }) => part === "log shippers")) return;
      const others = plain.filter((entry) => !isShipper(entry));
      const alone = graces(run(others, file, limitMs));
      for (const { pod, graceMs, placement } of entries(result))
        if (placement === PLACES.workload) expect(graceMs).toBe(alone.get(pod.name));
    }));

  test("with no time to lend, no pod gets less than if the shippers were ordinary workloads", () =>
    always((pods, file, limitMs) => {
      const result = run(pods, file, limitMs);
      if (hasTimeToLend(file, result)) return;
      const ordinary = pods.map((entry) => (isShipper(entry) ? { ...entry, placement: PLACES.workload } : entry));
      for (const [name, graceMs] of graces(run(ordinary, file, limitMs)))
        expect(graces(result).get(name)).toBeGreaterThanOrEqual(graceMs);
    }));

  test("the order of the input does not show", () =>
    always((pods, file, limitMs) => {
      const outline = (result) => [result.stages.map((stage) => ({ ...stage, pods: [] })), graces(result)];
      expect(outline(run(pods.toReversed(), file, limitMs))).toEqual(outline(run(pods, file, limitMs)));
    }));
});
