import { split } from "shlex";
import { expect, test } from "vitest";
import { planShutdown } from "../../../src/plan/plan.ts";
import { renderPlan } from "../../../src/report/plan/render.ts";
import { viewOfPlan } from "../../../src/report/plan/view.ts";
import { createStyle } from "../../../src/text/style.ts";
import { postgres, settingsOf, SITE } from "../support/pods.ts";

function viewOf(pods, periodSeconds = 40) {
  const settings = settingsOf({ shutdownGracePeriod: `${periodSeconds}s`, shutdownGracePeriodCriticalPods: "0s" });
  return viewOfPlan(planShutdown(pods, settings, SITE, Infinity), undefined);
}
const linesOf = (view) => renderPlan(view, createStyle(false, 80));

test("the plan ends with the setting, its value and the command", () => {
  expect(
    linesOf(viewOf([postgres("pg-1")]))
      .join("\n")
      .split("\n\n")
      .at(-1),
  ).toBe(
    `default/pg-1 may be killed after 40s: CloudNativePG waits up to
smartShutdownTimeout (180s by default) for clients to leave before its fast
shutdown. Set smartShutdownTimeout to 20 with the command below, unless yours is
lower. The agent cannot see that setting, so this advice stays until the
Cluster's stopDelay fits too.
  kubectl --namespace=default patch clusters.postgresql.cnpg.io/pg \\
    --type=merge --patch='{"spec":{"smartShutdownTimeout":20}}'`,
  );
});

test.each([
  [10, 1, true],
  [20, 5, false],
  [194, 97, false],
])("a grace of %is is advised %i, and more time: %s", (graceSeconds, value, needsTime) => {
  const [advice] = viewOf([postgres("pg-1")], graceSeconds).advice;
  expect([advice.value, advice.message.includes("give the pod more time")]).toEqual([value, needsTime]);
});

test.each([
  ["an instance whose grace covers both shutdowns", {}, 195],
  ["an instance whose stopDelay fits", { graceMs: 40_000 }, 40],
  ["a pooler", { labels: { "cnpg.io/cluster": "pg", "cnpg.io/podRole": "pooler" } }, 40],
  [
    "a Job's pod",
    { labels: { "cnpg.io/cluster": "pg", "cnpg.io/instanceName": "pg-1", "cnpg.io/jobRole": "join" } },
    40,
  ],
])("%s gets no advice", (_, fields, graceSeconds) => {
  expect(viewOf([postgres("pg-1", fields)], graceSeconds).advice).toEqual([]);
});

test("each Cluster is advised once, for the instance with the least grace", () => {
  const pods = [postgres("pg-2", { tierAnnotation: "storage" }), postgres("pg-1"), postgres("auth-1", {}, "auth")];
  expect(viewOf(pods).advice.map(({ pods, value }) => [pods, value])).toEqual([
    [["default/auth-1"], 20],
    [["default/pg-1", "default/pg-2"], 5],
  ]);
});

test("a Cluster's name stays one word of the command, and off the terminal's controls", () => {
  const view = viewOf([postgres("pg\x1b[2J", {}, "a'; b\n$(c)")]);
  expect(split(view.advice[0].command)[3]).toBe("clusters.postgresql.cnpg.io/a'; b $(c)");
  expect(linesOf(view).filter((line) => /\p{Cc}/u.test(line))).toEqual([]);
});
