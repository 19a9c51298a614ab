import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { version } from "../../../package.json";
import { Metrics } from "../../../src/daemon/metrics.ts";
import { historyOf } from "../../../src/model/summary.ts";
import {
  drillReport,
  fullMetrics,
  killedPod,
  podReport,
  rejectedPod,
  shutdownReport,
  uncleanReport,
} from "../report/samples.ts";

const PREFIX = "kubelet_shutdown_agent_";
const START = Date.UTC(2026, 0, 2, 3, 4, 5, 500) / 1000;

/** Series without the prefix → value, for those that begin with `start`. */
async function scrape({ registry }, start = "") {
  const lines = (await registry.metrics()).split("\n").filter((line) => line.startsWith(PREFIX + start));
  return Object.fromEntries(
    lines.map((line) => line.slice(PREFIX.length).split(" ")).map(([name, value]) => [name, Number(value)]),
  );
}

function after(...reports) {
  const metrics = fullMetrics();
  metrics.historyChanged(historyOf(reports));
  return metrics;
}

const raised = (series) => Object.keys(series).filter((name) => series[name] === 1);

test("what is not known yet has no series", async () => {
  expect(await scrape(new Metrics())).toEqual({
    [`build_info{version="${version}"}`]: 1,
    armed: 0,
    shutting_down: 0,
    config_wrong: 0,
    return_stuck: 0,
    'ignored_signals_total{reason="sender"}': 0,
    'ignored_signals_total{reason="body"}': 0,
  });
  expect(await scrape(after(), "last_")).toEqual({});
});

test("the status shows as armed, shutting down, and the limit against the budget", async () => {
  const metrics = fullMetrics();
  const times = { logind_limit_seconds: 30, budget_seconds: 100 };
  expect(await scrape(metrics)).toMatchObject({ armed: 1, shutting_down: 0, observe_only: 0, ...times });
  metrics.statusChanged({ kind: "stopping", windowMs: 30_000 });
  expect(await scrape(metrics)).toMatchObject({ armed: 1, shutting_down: 1, ...times });
  metrics.statusChanged({ kind: "released", outcome: "clean" });
  expect(await scrape(metrics)).toMatchObject({ armed: 0, shutting_down: 1 });
  metrics.statusChanged({ kind: "unarmed", problem: "logind is gone" });
  expect(await scrape(metrics)).toMatchObject({ armed: 0, shutting_down: 0 });
  expect(await scrape(metrics, "logind_limit")).toEqual({});
  metrics.statusChanged({ kind: "armed", budgetMs: 1500, limitMs: 5000, observeOnly: true });
  expect(await scrape(metrics)).toMatchObject({ observe_only: 1, logind_limit_seconds: 5, budget_seconds: 1.5 });
});

test("new findings replace the old ones", async () => {
  const metrics = fullMetrics();
  metrics.findingsChanged([{ id: "lock", result: "fail", message: "" }], new Date(7000));
  expect(await scrape(metrics, "doctor")).toEqual({
    'doctor_check{check="lock",result="pass"}': 0,
    'doctor_check{check="lock",result="warn"}': 0,
    'doctor_check{check="lock",result="fail"}': 1,
    'doctor_check{check="lock",result="skip"}': 0,
    doctor_timestamp_seconds: 7,
  });
});

test("the last shutdown shows with its times, outcome and pods", async () => {
  const pods = [podReport("a"), podReport("b"), killedPod("c"), rejectedPod("d"), rejectedPod("e")];
  const metrics = after(shutdownReport({ outcome: "degraded", pods }));
  expect(await scrape(metrics)).toMatchObject({
    last_shutdown_start_timestamp_seconds: START,
    last_shutdown_end_timestamp_seconds: START + 10,
    last_shutdown_stopped_pods: 3,
    last_shutdown_killed_pods: 1,
    last_shutdown_rejected_pods: 2,
  });
  expect(raised(await scrape(metrics, "last_shutdown_outcome"))).toEqual(['last_shutdown_outcome{outcome="degraded"}']);
});

test("an interrupted shutdown has no end, and an unclean one no pods either", async () => {
  const interrupted = await scrape(after(shutdownReport({ outcome: "interrupted" })));
  expect(interrupted).toMatchObject({ last_shutdown_stopped_pods: 1 });
  expect(interrupted).not.toHaveProperty("last_shutdown_end_timestamp_seconds");
  const unclean = Object.keys(await scrape(after(uncleanReport()), "last_"));
  expect(unclean.filter((name) => !name.includes("outcome"))).toEqual(["last_shutdown_start_timestamp_seconds"]);
});

test("a failed drill leaves the last good one standing, and is no shutdown", async () => {
  const metrics = after(drillReport({ outcome: "degraded", startedAt: "2026-01-02T03:05:05.500Z" }), drillReport());
  expect(await scrape(metrics)).toMatchObject({
    last_drill_timestamp_seconds: START + 60,
    last_good_drill_timestamp_seconds: START,
  });
  expect(raised(await scrape(metrics, "last_drill_outcome"))).toEqual(['last_drill_outcome{outcome="degraded"}']);
  expect(await scrape(metrics, "last_shutdown")).toEqual({});
});

/** The first `count` cells of each row of the page's section. */
function documented(heading, count) {
  const section = readFileSync("docs/metrics.md", "utf8").split(`\n## ${heading}\n`)[1].split("\n## ")[0];
  const rows = section.split("\n").filter((line) => line.startsWith("| `"));
  return rows.map((row) =>
    row
      .split("|")
      .slice(1, count + 1)
      .map((cell) => cell.replaceAll("`", "").trim()),
  );
}

test("the page lists every metric with its labels", () => {
  const exported = new Metrics().registry.getMetricsAsArray();
  expect(documented("Metrics", 2)).toEqual(
    exported.map(({ name, labelNames }) => [name.replace(PREFIX, ""), labelNames.join(", ")]),
  );
});

test("the page lists every alert with its severity and delay", () => {
  const [{ rules }] = parse(readFileSync("packaging/alerts/kubelet-shutdown-agent.rules.yaml", "utf8")).groups;
  expect(documented("Alerts", 3)).toEqual(
    rules.map((rule) => [rule.alert.replace("KubeletShutdownAgent", ""), rule.labels.severity, rule.for]),
  );
});
