import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { judgeDrill } from "../../../src/drill/verdict.ts";
import { budgetMs } from "../../../src/plan/budget.ts";
import { LATER_TIERS } from "../../../src/plan/policy.ts";
import { orderOf, reportOf } from "../support/drill-orders.ts";
import { settingsOf } from "../support/pods.ts";

const DAY_SECONDS = 86_400;

/** `runs` has, by the stage's place, how its one pod or volume fared. The stages follow each other without a gap. */
function reportAfter(settings, runs, outcome = "clean") {
  const slots = [
    ...settings.priorityGroups.map((group) => ({ tier: "workloads", ...group })),
    ...LATER_TIERS.map((tier) => ({ tier, periodMs: settings.tierPeriodsMs[tier] })),
  ];
  const report = reportOf({ trigger: "drill", outcome, volumes: [] });
  let nowMs = 0;
  for (const [index, slot] of slots.entries()) {
    const { tookMs, killed = false, wantedGraceMs } = runs[index] ?? {};
    const times = tookMs === undefined ? undefined : { startMs: nowMs, endMs: (nowMs += tookMs) };
    const hasPod = times && slot.tier !== "volumes";
    report.stages.push({ ...slot, ...times, pods: hasPod ? 1 : 0 });
    const pod = { namespace: "default", name: `pod${index}`, tier: slot.tier, result: "terminated", wantedGraceMs };
    if (hasPod) report.pods.push({ ...pod, ...times, containers: [{ killed }] });
    else if (times) report.volumes.push({ result: killed ? "kept" : "released", endMs: nowMs, pods: [`default/pod0`] });
  }
  return report;
}

function suggestionAfter(runs, fields = {}) {
  const settings = settingsOf();
  return judgeDrill(reportAfter(settings, runs), orderOf(fields), settings).suggestion;
}

test("the suggested keys are a valid file, whose budget is the suggested one", () => {
  const seconds = (min) => fc.oneof(fc.integer({ min, max: 120 }), fc.integer({ min, max: DAY_SECONDS }));
  const twoKeys = fc
    .tuple(seconds(1), seconds(0), fc.constantFrom(0, 0, 500))
    .filter(([total, critical]) => critical <= total && total < DAY_SECONDS / 2)
    .map(([total, critical, ms]) => ({
      shutdownGracePeriod: `${total * 1000 + ms}ms`,
      shutdownGracePeriodCriticalPods: `${critical}s`,
    }));
  const byPriority = fc.tuple(seconds(1), seconds(0), seconds(0)).map((periods) => ({
    shutdownGracePeriodByPodPriority: periods.map((shutdownGracePeriodSeconds, priority) => ({
      priority,
      shutdownGracePeriodSeconds,
    })),
  }));
  const tiers = fc.dictionary(
    fc.constantFrom(...LATER_TIERS),
    fc.oneof(seconds(0), fc.constant(1.5)).map((value) => `${value}s`),
  );
  const tookMs = seconds(0).map((value) => value * 999);
  const graceMs = seconds(0).map((value) => value * 1000);
  const run = fc.record({ tookMs, killed: fc.boolean(), wantedGraceMs: fc.option(graceMs, { nil: undefined }) });
  const runs = fc.tuple(run, fc.array(fc.option(run, { nil: undefined }), { maxLength: 7 }));
  const selector = fc.constantFrom(undefined, "app");

  const holds = fc.property(fc.oneof(twoKeys, byPriority), tiers, runs, selector, (keys, tiers, runs, selector) => {
    const settings = settingsOf({ ...keys, tierGracePeriods: tiers });
    const { suggestion } = judgeDrill(reportAfter(settings, runs.flat()), orderOf({ selector }), settings);
    expect(budgetMs(settingsOf(suggestion.config))).toBe(suggestion.budgetMs);
  });
  fc.assert(holds, { seed: 1, numRuns: 300 });
});

describe("the suggested period", () => {
  test.each([
    ["is half as much again as the pods took", { tookMs: 20_000, wantedGraceMs: 25_000 }, {}, "50s"],
    ["gives a killed pod all that it asks for", { tookMs: 40_000, killed: true, wantedGraceMs: 60_000 }, {}, "82s"],
    ["cuts no grace that is whole today", { tookMs: 100, wantedGraceMs: 30_000 }, {}, "50s"],
    ["is no shorter after a drill of some pods", { tookMs: 100, wantedGraceMs: 1000 }, { selector: "app" }, "60s"],
  ])("%s", (_, run, fields, total) => {
    const suggested = settingsOf(suggestionAfter([run], fields).config);
    const expected = settingsOf({ shutdownGracePeriod: total, shutdownGracePeriodCriticalPods: "20s" });
    expect(suggested).toEqual(expected);
  });

  test.each([
    ["follows those that were released", false, 30_000],
    ["stays if one was kept", true, 10_000],
  ])("of the volumes %s", (_, killed, periodMs) => {
    const { config } = suggestionAfter([{ tookMs: 100 }, undefined, { tookMs: 20_000, killed }]);
    expect(settingsOf(config).tierPeriodsMs.volumes).toBe(periodMs);
  });
});

describe("a period that parts share", () => {
  /** Each run is [tier, part, seconds taken, seconds wanted, killed]. One that took no time was left out. */
  function suggestedAfter(runs, fields = {}) {
    const report = reportOf({ trigger: "drill", outcome: "clean", volumes: [] });
    let nowMs = 0;
    for (const [tier, part, took, wanted, killed = false] of runs) {
      const times = took && { startMs: nowMs, endMs: (nowMs += took * 1000) };
      report.stages.push({ tier, part, periodMs: 0, pods: took && wanted ? 1 : 0, ...times });
      const pod = { namespace: "default", name: part, tier, result: "terminated", containers: [{ killed }] };
      if (took && wanted) report.pods.push({ ...pod, ...times, wantedGraceMs: wanted * 1000 });
      else if (took) report.volumes.push({ result: "released", endMs: nowMs, pods: [`default/log shippers`] });
    }
    return settingsOf(judgeDrill(report, orderOf(fields), settingsOf()).suggestion.config);
  }

  // prettier-ignore
  test.each([
    ["gives each what the slowest needs", [["gateways", 2, 30], ["OSDs", 10, 30]], 30],
    ["gives no part more than its pods ask for", [["gateways", 2, 3], ["OSDs", 10, 30]], 18],
    ["gives a killed pod all that it asks for", [["gateways", 5, 20, true], ["OSDs", 1, 4]], 26],
    ["cuts no grace that is whole today", [["gateways", 1, 4], ["OSDs", 1, 4]], 8],
    ["leaves room for a part that did not run", [["gateways"], ["OSDs", 10, 30]], 30],
  ])("%s", (_, runs, seconds) => {
    expect(suggestedAfter(runs.map((run) => ["storage", ...run])).tierPeriodsMs.storage).toBe(seconds * 1000);
  });

  // prettier-ignore
  test.each([
    ["twice what the log shippers need", [["workloads", "log shippers", 8, 30], ["volumes", undefined, 1]], 24],
    ["what the volumes need beside the shippers", [["workloads", "log shippers", 1, 3], ["volumes", undefined, 10]], 18],
    ["unchanged by quick shippers alone", [["workloads", "log shippers", 1, 2], ["volumes"]], 10],
    ["unchanged if the drill ended with quick shippers", [["workloads", "log shippers", 1, 2]], 10],
    ["twice what they need if the drill ended with slow ones", [["workloads", "log shippers", 8, 30]], 24],
  ])("is for volumes %s", (_, runs, seconds) => {
    const { tierPeriodsMs, priorityGroups } = suggestedAfter(runs);
    expect([tierPeriodsMs.volumes, priorityGroups]).toEqual([seconds * 1000, settingsOf().priorityGroups]);
  });
});

test.each([
  ["clean", [{ tookMs: 100 }], true, true],
  ["clean", [], true, false],
  ["degraded", [{ tookMs: 100 }], false, true],
  ["cancelled", [{ tookMs: 100 }], false, false],
  ["interrupted", [{ tookMs: 100 }], false, false],
])("a drill that is %s, with the pods %j: passed is %s, and a suggestion %s", (outcome, runs, passed, suggests) => {
  const settings = settingsOf();
  const verdict = judgeDrill(reportAfter(settings, runs, outcome), orderOf(), settings);
  expect([verdict.passed, verdict.suggestion !== undefined]).toEqual([passed, suggests]);
});

test.each([
  [/did not run: network, static, etcd/, { through: "storage" }, { through: "etcd" }],
  [/the selector left out/, { selector: "app" }, {}],
  [/takes the agent's writes/, { noApi: true }, {}],
  [/a shutdown without the API/, {}, { noApi: true }],
])("%s is unproven by %j, but not by %j", (text, leavesOpen, proves) => {
  const notProven = (fields) => judgeDrill(reportOf(), orderOf(fields), settingsOf()).notProven.join("\n");
  expect(notProven(leavesOpen)).toMatch(text);
  expect(notProven(proves)).not.toMatch(text);
});
