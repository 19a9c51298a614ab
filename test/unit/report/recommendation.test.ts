import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { judgeDrill } from "../../../src/drill/verdict.ts";
import { budgetMs } from "../../../src/plan/budget.ts";
import { planShutdown } from "../../../src/plan/plan.ts";
import { POD_TIERS } from "../../../src/plan/policy.ts";
import { previewNode } from "../../../src/preview/node-plan.ts";
import { explain, renderRecommendation } from "../../../src/report/plan/explain.ts";
import { recommend } from "../../../src/report/plan/recommendation.ts";
import { createStyle } from "../../../src/text/style.ts";
import { findingOf } from "../doctor/fakes.ts";
import { orderOf, reportOf } from "../support/drill-orders.ts";
import { makePod, OF_PARTS, ownedBy, postgres, settingsOf, SITE } from "../support/pods.ts";

const stop = (name, seconds, killed = false) => ({
  ...{ namespace: "default", name, uid: name, result: "terminated", containers: [{ killed }] },
  ...{ startMs: 1000, endMs: 1000 + seconds * 1000, ...(killed && { graceMs: seconds * 1000 }) },
});
/** Each list of stops is a report's, the oldest first. */
const reportsOf = (...stops) => stops.map((pods, day) => reportOf({ startedAt: `2026-01-1${day}T00:00:00Z`, pods }));
const suggest = (pods, reports = [], battery?, file = {}) =>
  recommend(pods, settingsOf(file), SITE, { reports, batteryMs: battery && battery * 1000 });
const wordsOf = (recommendation) => explain(recommendation).join(" ");
const applied = (file, { settings }) =>
  settingsOf({ ...file, ...settings, tierGracePeriods: { ...file.tierGracePeriods, ...settings.tierGracePeriods } });
const certain = (pods, settings) => planShutdown(pods, settings, SITE, Infinity).stages.flatMap((stage) => stage.pods);

describe("a pod that asks for 1800s", () => {
  const [took, killed] = [(seconds) => [stop("pg-1", seconds)], (seconds) => [stop("pg-1", seconds, true)]];

  // prettier-ignore
  test.each([
    ["is unmeasured", [], undefined, 300, "the suggestion stops at 300s"],
    ["is unmeasured, on a battery", [], 180, 180, "180s, within the battery's 180s; it is now 100s. Not measured"],
    ["took 3s", [took(3)], undefined, 100, "no setting needs to change. Measured: default/pg-1 (took 3s, gets 40s of 1800s)"],
    ["took 3s, on a large battery", [took(3)], 3600, 100, "no setting needs to change"],
    ["took 36s", [took(36)], undefined, 114, "took 36s, would get 54s"],
    ["really took 400s", [took(400)], undefined, 660, "took 400s, would get 600s"],
    ["took 36s, on a short battery", [took(36)], 80, 75, "took 36s, would get 54s"],
    ["took longer than the battery lasts", [took(100)], 80, 80, "battery does not last as long as the pods took"],
    ["was killed after 40s", [killed(40)], undefined, 300, "may need more: default/pg-1 (had 40s, would get 240s"],
    ["was killed after 240s", [killed(240)], undefined, 420, "had 240s, would get 360s"],
    ["was killed, and has been mended", [killed(40), took(3)], undefined, 100, "took 3s"],
    ["was quick, and then killed", [took(3), killed(40)], undefined, 300, "had 40s"],
    ["was killed sooner than it is known to stop", [took(36), killed(5)], undefined, 114, "took 36s"],
    ["was slow lately", [took(36), took(3), took(3)], undefined, 114, "took 36s"],
    ["was slow long ago", [took(36), took(3), took(3), took(3)], undefined, 100, "took 3s"],
    ["was not seen to end", [[{ ...stop("pg-1", 3), result: "stopping" }]], undefined, 300, "Not measured"],
    ["has a battery that nothing fits", [], 8, 100, "No shutdown fits into the battery's 8s"],
  ])("and %s", (_, stops, battery, budget, words) => {
    const recommendation = suggest([postgres("pg-1")], reportsOf(...stops), battery);
    expect([recommendation.budgetMs, wordsOf(recommendation)]).toEqual([budget * 1000, expect.stringContaining(words)]);
  });
});

test("no budget is suggested for a pod that was killed after all its grace", () => {
  const recommendation = suggest([makePod("deaf", { graceMs: 30_000 })], reportsOf([stop("deaf", 30, true)]));
  expect([recommendation.settings, wordsOf(recommendation)]).toEqual([
    {},
    expect.stringContaining("A longer budget does not help"),
  ]);
});

test.each([
  ["web-6c9f7d5b8-x2k4p", "web-7db6d8ff4d-zq8bn", true, "measured"],
  ["shipper-9fjx6", "shipper-t4gs7", true, "measured"],
  ["db-0", "db-1", true, "measured"],
  ["backup-29384710-n5c2d", "backup-29384770-4mtw9", true, "measured"],
  ["web-6c9f7d5b8-x2k4p", "web-admin-6c9f7d5b8-x2k4p", true, "unmeasured"],
  ["redis-cache", "redis-store", true, "unmeasured"],
  ["job-1", "job-2", false, "unmeasured"],
])("after a stop of %s, %s (owned: %s) is %s", (before, name, isOwned, basis) => {
  const pod = makePod(name, { graceMs: 600_000, ...(isOwned && ownedBy("ReplicaSet")) });
  expect(suggest([pod], reportsOf([stop(before, 3)])).pods).toMatchObject([{ basis }]);
});

test.each([
  ["follows those that were released", "released", { tierGracePeriods: { volumes: "30s" } }],
  ["stays if one was kept", "kept", {}],
])("the period of the volumes %s", (_, result, settings) => {
  const volumes = [{ result, pods: ["default/db"], endMs: 22_000 }];
  const db = makePod("db", { graceMs: 60_000, priority: 2e9, externalStorage: true });
  expect(suggest([db], [reportOf({ pods: [stop("db", 1)], volumes })])).toMatchObject({
    isShortOfMeasured: result === "released",
    settings: expect.toSatisfy((keys) => JSON.stringify(keys) === JSON.stringify(settings)),
  });
});

test.each([
  ["twice what a log shipper wants", ["shipper"], { volumes: "60s" }],
  ["what the parts of a tier want together", ["gateway", "osd", "monitor"], { storage: "90s" }],
])("with nothing to inherit, the period is %s", (_, parts, tierGracePeriods) => {
  const busy = makePod("busy", { graceMs: 60_000, priority: 2e9, externalStorage: true });
  const pods = parts.map((part) => makePod(part, { ...OF_PARTS[part], graceMs: 30_000 }));
  expect(suggest([busy, ...pods]).settings).toEqual({ tierGracePeriods });
});

test("a storage pod's measured need is met by its own period, as a wait for peers can use up the rest", () => {
  const osd = makePod("osd", { ...OF_PARTS.osd, graceMs: 60_000 });
  expect([suggest([osd]).settings, suggest([osd], reportsOf([stop("osd", 20)]))]).toMatchObject([
    {},
    { settings: { tierGracePeriods: { storage: "30s" } }, isShortOfMeasured: true, coversMeasured: true },
  ]);
});

test("quick parts of a tier, and one that ignores SIGTERM, call for no change", () => {
  const pods = ["gateway", "osd", "monitor"].map((part) => makePod(part, { ...OF_PARTS[part], graceMs: 20_000 }));
  const reports = reportsOf([stop("gateway", 0.3), stop("osd", 1), stop("monitor", 20, true)]);
  expect(suggest(pods, reports)).toMatchObject({ budgetMs: 100_000, isShortOfMeasured: false });
});

test("to fit the battery, idle periods are shortened before a grace is cut", () => {
  const pods = [makePod("web", { graceMs: 30_000 })];
  const settings = applied({}, suggest(pods, [], 60));
  expect(certain(pods, settings)[0].graceMs).toBe(30_000);
  expect([budgetMs(settings) <= 60_000, settings.tierPeriodsMs.storage]).toEqual([true, 4000]);
});

test.each([
  [30_000, "no setting needs to change. Raise logind's limit (InhibitDelayMaxSec) to 100s"],
  [
    50_000,
    "every node:   shutdownGracePeriod: 70s   shutdownGracePeriodCriticalPods: 20s Raise logind's limit (InhibitDelayMaxSec) to 110s",
  ],
])("under a low limit, a pod that wants %i ms is advised %j", (graceMs, advice) => {
  const lines = renderRecommendation(suggest([makePod("a", { graceMs })]), 10_000, createStyle(false));
  expect(lines.join(" ")).toContain(advice);
});

const anyNode = fc
  .record({
    rows: fc.array(
      fc.record({
        grace: fc.oneof(fc.nat(40), fc.nat(200), fc.constantFrom(1800, 1e6, undefined)),
        priority: fc.constantFrom(0, 500, 2e9),
        place: fc.constantFrom({}, ...POD_TIERS.map((tier) => ({ tierAnnotation: tier })), ...Object.values(OF_PARTS)),
        externalStorage: fc.boolean(),
        took: fc.option(fc.nat(60), { nil: undefined, freq: 2 }),
        killed: fc.constantFrom(false, false, true),
      }),
      { maxLength: 8 },
    ),
    file: fc.constantFrom(
      {},
      { shutdownGracePeriod: "9s", shutdownGracePeriodCriticalPods: "0s", tierGracePeriods: { static: "1500ms" } },
      { tierGracePeriods: { volumes: "0s", storage: "0s", etcd: "1001ms" } },
      { shutdownGracePeriod: "10m" },
      { shutdownGracePeriodByPodPriority: [0, 100].map((priority) => ({ priority, shutdownGracePeriodSeconds: 7 })) },
    ),
    battery: fc.option(fc.integer({ min: 12, max: 900 }), { nil: undefined, freq: 2 }),
  })
  .map(({ rows, file, battery }) => ({
    file,
    battery,
    pods: rows.map(({ place, grace, priority, externalStorage }, at) =>
      makePod(`p${at}`, { ...place, priority, externalStorage, graceMs: grace && grace * 1000 }),
    ),
    stops: rows.flatMap(({ took, killed }, at) => (took === undefined ? [] : stop(`p${at}`, took, killed))),
  }));

test("the keys are a valid file within the battery's time, which covers what was measured or says that it cannot", () => {
  const holds = fc.property(anyNode, ({ pods, stops, file, battery }) => {
    const recommendation = suggest(pods, reportsOf(stops), battery, file);
    const settings = applied(file, recommendation);
    expect([budgetMs(settings), settingsOf(recommendation.config)]).toEqual([recommendation.budgetMs, settings]);
    expect(recommendation.budgetMs).toBeLessThanOrEqual((battery ?? Infinity) * 1000);
    const canUseMore = ({ pod }) => !stops.some((one) => one.name === pod.name && one.graceMs >= pod.graceMs);
    const short = certain(pods, settings)
      .filter(canUseMore)
      .filter(({ pod, graceMs }) =>
        stops.some((one) => one.name === pod.name && graceMs < Math.min(pod.graceMs ?? 1e9, (one.endMs - 1000) * 1.5)),
      );
    if (short.length > 0) expect(wordsOf(recommendation)).toContain("battery does not last");
    if (battery === undefined) expect(short).toEqual([]);
    expect(suggest(pods, reportsOf(stops), battery, recommendation.config).settings).toEqual({});
  });
  fc.assert(holds, { seed: 16, numRuns: 200 });
});

test("with nothing known, no grace stays cut below the ceiling, and no wish goes past it", () => {
  const holds = fc.property(anyNode, ({ pods, file }) => {
    fc.pre(file.shutdownGracePeriod !== "10m");
    const settings = applied(file, suggest(pods, [], undefined, file));
    const isCut = certain(pods, settings).some(({ pod, graceMs }) => graceMs < (pod.graceMs ?? 0));
    expect(budgetMs(settings)).toBeLessThanOrEqual(300_000);
    if (isCut) expect(budgetMs(settings)).toBeGreaterThan(285_000);
  });
  fc.assert(holds, { seed: 16, numRuns: 200 });
});

describe("plan, doctor and drill agree", () => {
  async function expectAgreement({ pods, stops, file, battery }) {
    const [settings, reports, batteryMs] = [settingsOf(file), reportsOf(stops), battery && battery * 1000];
    const { remedy } = previewNode({ pods, site: SITE, reports, batteryMs }, settings);
    const { suggestion } = judgeDrill(reports[0], orderOf(), { pods, settings, site: SITE, reports: [], batteryMs });
    const upsmon = `MONITOR u@h 1 a b secondary\nSHUTDOWNCMD "kubelet-shutdown-agent poweroff --within ${battery}s"`;
    const files = battery && { "/etc/nut/upsmon.conf": upsmon };
    const { fix } = await findingOf("grace", { pods, config: file, reports, files, limitMs: Infinity });
    if (remedy) expect(remedy).toEqual(suggestion);
    else expect([suggestion.settings, fix]).toEqual([{}, undefined]);
    // That a budget outlasts the battery is for doctor's checks of the UPS to say.
    if (fix === undefined) return expect(suggestion.budgetMs).toBeLessThanOrEqual(budgetMs(settings));
    expect(fix).toContain(explain(suggestion).join("\n"));
    expect(parse(/configuration \(.*\):\n([^]*)\nThen/.exec(fix)?.[1] ?? "{}")).toEqual(suggestion.settings);
    return suggestion.budgetMs;
  }

  test.each([
    [stop("pg-1", 3), undefined, 100_000],
    [stop("pg-1", 40, true), undefined, 300_000],
    [stop("pg-1", 40, true), 150, 150_000],
  ])("on a database that asks for 1800s: %#", async (last, battery, expectedMs) => {
    expect(await expectAgreement({ pods: [postgres("pg-1")], stops: [last], file: {}, battery })).toBe(expectedMs);
  });

  test("on any node", async () => {
    const measured = anyNode.filter(({ stops }) => stops.length > 0);
    const holds = fc.asyncProperty(measured, async (node) => void (await expectAgreement(node)));
    await fc.assert(holds, { seed: 16, numRuns: 100 });
  });
});
