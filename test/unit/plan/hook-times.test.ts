import fc from "fast-check";
import { expect, test } from "vitest";
import { budgetMs } from "../../../src/plan/budget.ts";
import { narrowPlan } from "../../../src/plan/drill.ts";
import { HOOK_MOMENTS } from "../../../src/plan/hooks.ts";
import { planShutdown } from "../../../src/plan/plan.ts";
import { ALL_AT_ONCE } from "../../../src/plan/whole-cluster.ts";
import { hookThat } from "../support/fake-hooks.ts";
import { makePod, settingsOf, SITE } from "../support/pods.ts";

const ALL = HOOK_MOMENTS.map((when) => hookThat(when, when));
const planOf = (pods, hooks, limitMs = Infinity, whole?) =>
  planShutdown(pods, settingsOf({ hooks }), SITE, limitMs, { webhooks: [], whole });
const podIn = (tier, fields = {}) => makePod(tier, { tierAnnotation: tier, ...fields });

test("the budget grows by the time-outs of the way down", () => {
  expect(budgetMs(settingsOf({ hooks: ALL }))).toBe(100_000 + 4 * 10_000);
});

test.each([
  ["keeps its time in a cluster shutdown", "60s", Infinity, ALL_AT_ONCE, 60_000],
  ["keeps a quarter of a short window", "10s", 30_000, undefined, (30_000 - 3500) / 4],
  ["keeps what the periods leave, if that is more", "1h", 200_000, undefined, 100_000],
  ["may be most of the budget", "1h", Infinity, undefined, 3_600_000],
])("a hook %s", (_, timeout, limitMs, whole, allowedMs) => {
  expect(planOf([], [hookThat("one", "before-storage", { timeout })], limitMs, whole).hooks).toMatchObject([
    { allowedMs },
  ]);
});

test("hooks and stages never overlap, fit the window, and the hooks' times depend on no pod", () => {
  const hooks = fc.array(fc.tuple(fc.constantFrom(...HOOK_MOMENTS), fc.integer({ min: 1, max: 200 })), {
    maxLength: 6,
  });
  const pods = fc.subarray(["workloads", "storage", "network"].map((tier) => podIn(tier, { graceMs: 30_000 })));
  const whole = fc.constantFrom(undefined, ALL_AT_ONCE, { ...ALL_AT_ONCE, lagMs: undefined });
  const holds = fc.property(hooks, pods, fc.integer({ min: 0, max: 400_000 }), whole, (drawn, pods, limitMs, whole) => {
    const hooks = drawn.map(([when, seconds], at) => hookThat(`hook-${at}`, when, { timeout: `${seconds}s` }));
    const plan = planOf(pods, hooks, limitMs, whole);
    const at = (when) =>
      plan.hooks.filter((hook) => hook.when === when).map((hook) => [hook.allowedMs, hook.latestEndMs]);
    const of = (...tiers) =>
      plan.stages.filter(({ tier }) => tiers.includes(tier)).map((stage) => [stage.periodMs, stage.latestEndMs]);
    const inOrder = [at("before-workloads"), of("workloads", "volumes"), at("before-storage"), of("storage")]
      .concat([at("before-network"), of("network", "static", "etcd"), at("after-pods")])
      .flat();
    const marks = [0, ...inOrder.flatMap(([ownMs, endMs]) => [endMs - ownMs, endMs]), plan.windowMs - plan.reserveMs];
    expect(marks).toEqual(marks.toSorted((a, b) => a - b));
    expect(plan.hooks.length + plan.returnHooks.length).toBe(hooks.length);
    const allowed = ({ hooks }) => hooks.map(({ allowedMs }) => allowedMs);
    expect(allowed(plan)).toEqual(allowed(planOf([], hooks, limitMs, whole)));
    expect(plan.hooks.filter(({ allowedMs, timeoutMs }) => allowedMs > timeoutMs)).toEqual([]);
  });
  fc.assert(holds, { seed: 17, numRuns: 300 });
});

test.each([
  ["volumes", ["workloads", "network"], ["before-workloads"]],
  ["storage", ["workloads", "network"], ["before-workloads", "before-storage"]],
  ["network", ["workloads", "network"], ["before-workloads", "before-storage", "before-network", "after-pods"]],
  ["volumes", ["workloads"], ["before-workloads", "after-pods"]],
])("a drill through %s on a node with %s runs %s", (through, tiers, names) => {
  const plan = planOf(
    tiers.map((tier) => podIn(tier)),
    ALL,
  );
  expect(narrowPlan(plan, through, () => true).hooks.map(({ name }) => name)).toEqual(names);
});

test("a drill runs no tier's hooks under an earlier pod that it spares", () => {
  const plan = planOf([podIn("workloads"), podIn("storage"), podIn("network")], ALL);
  const sparing = (name) => narrowPlan(plan, "etcd", (pod) => pod.name !== name).hooks.map(({ when }) => when);
  expect(sparing("workloads")).toEqual(["before-workloads"]);
  expect(sparing("storage")).toEqual(["before-workloads", "before-storage"]);
});
