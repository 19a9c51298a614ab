import { readFileSync } from "node:fs";
import { beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { Metrics } from "../../src/daemon/metrics.ts";
import { missingPromtool, promtool } from "../lab/promtool.ts";
import { attempt } from "../lab/shell.ts";
import { fullMetrics } from "../unit/report/samples.ts";

const RULES = "packaging/alerts/kubelet-shutdown-agent.rules.yaml";
const RULE_TESTS = "packaging/alerts/rules.test.yaml";
const rules = parse(readFileSync(RULES, "utf8")).groups.flatMap(({ rules }) => rules);
const missing = ["", "0", "false"].includes(process.env.CI ?? "") && missingPromtool();
if (missing) console.warn(`THE ALERT RULES WERE NOT CHECKED. That needs ${missing}.`);

describe.skipIf(missing)("promtool", () => {
  let program;
  beforeAll(async () => void (program = await promtool()));

  test.each([
    ["check", RULES],
    ["test", RULE_TESTS],
  ])("%s rules passes", async (verb, file) => {
    const { status, stdout, stderr } = await attempt(program, [verb, "rules", file]);
    expect(status, stdout + stderr).toBe(0);
  });

  test.each([
    ["at the start", new Metrics()],
    ["with every series", fullMetrics()],
  ])("finds no fault with the metrics %s", async (_, { registry }) => {
    const input = await registry.metrics();
    expect(await attempt(program, ["check", "metrics"], { input })).toEqual({ status: 0, stdout: "", stderr: "" });
  });
});

test.each(rules)("$alert names only series that the agent exports", async ({ expr }) => {
  const series = (await fullMetrics().registry.metrics()).split("\n");
  for (const [, name, label, values] of expr.matchAll(/(kubelet_\w+)(?:\{(\w+)=~?"(.*?)"\})?/g)) {
    const own = series.filter((line) => line.split(/[{ ]/)[0] === name);
    expect(own, name).not.toEqual([]);
    for (const value of values?.split("|") ?? []) expect(own.join()).toContain(`${label}="${value}"`);
  }
});

test.each(rules)("$alert is tested both firing and quiet, and with a node that is shutting down", ({ alert }) => {
  const { alert_rule_test: checks, input_series: inputs } = parse(readFileSync(RULE_TESTS, "utf8")).tests.find(
    ({ alert_rule_test: [first] }) => first.alertname === alert,
  );
  expect(checks.map(({ exp_alerts: alerts }) => alerts.length > 0)).toEqual([false, true]);
  expect(inputs.map(({ series }) => series)).toContain(
    'kubelet_shutdown_agent_shutting_down{instance="shutting-down"}',
  );
});
