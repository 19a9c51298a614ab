import { readFileSync } from "node:fs";
import { Metrics } from "../../../src/daemon/metrics.ts";
import { historyOf } from "../../../src/model/summary.ts";

export const FIXTURES = "test/unit/fixtures/format-1";
export const WITHOUT_VOLUMES = `${FIXTURES}/reports/20261225T113928457Z.json`;
export const WITH_VOLUMES = `${FIXTURES}/reports/20261225T154208303Z.json`;

export function fixture(file) {
  const report = JSON.parse(readFileSync(file, "utf8"));
  delete report.formatVersion;
  return report;
}

export function podReport(name, changes = {}) {
  return {
    namespace: "shop",
    name,
    uid: `uid-${name}`,
    result: "terminated",
    tier: "workloads",
    wantedGraceMs: 30_000,
    graceMs: 30_000,
    startMs: 1000,
    endMs: 3000,
    containers: [{ name: "main", exitCode: 0, killed: false }],
    api: "acknowledged",
    ...changes,
  };
}

export const killedPod = (name, changes = {}) =>
  podReport(name, { containers: [{ name: "main", exitCode: 137, killed: true }], ...changes });

export const rejectedPod = (name, changes = {}) => ({
  namespace: "shop",
  name,
  uid: `uid-${name}`,
  result: "rejected",
  endMs: 500,
  api: "acknowledged",
  ...changes,
});

export function shutdownReport(changes = {}) {
  return {
    agentVersion: "1.2.3",
    node: "node-1",
    bootId: "boot-1",
    trigger: "logind",
    observeOnly: false,
    outcome: "clean",
    startedAt: "2026-01-02T03:04:05.500Z",
    durationMs: 10_000,
    budgetMs: 100_000,
    windowMs: 100_000,
    stages: [{ tier: "workloads", priority: 0, periodMs: 40_000, pods: 1, startMs: 1000, endMs: 9000 }],
    pods: [podReport("web")],
    volumes: [],
    problems: [],
    ...changes,
  };
}

export const drillReport = (changes = {}, order = {}) =>
  shutdownReport({
    trigger: "drill",
    drill: { through: "volumes", noApi: false, holdMs: 0, ignoredGuards: [], returnMs: 4000, ...order },
    ...changes,
  });

export const uncleanReport = () =>
  shutdownReport({
    trigger: "none",
    outcome: "unclean",
    durationMs: 0,
    stages: [],
    pods: [],
    problems: [{ step: "boot", message: "no shutdown was seen" }],
  });

/** With a series for every metric. */
export function fullMetrics() {
  const metrics = new Metrics();
  metrics.statusChanged({ kind: "armed", budgetMs: 100_000, limitMs: 30_000, observeOnly: false });
  metrics.findingsChanged([{ id: "runtime", result: "pass", message: "" }], new Date());
  metrics.historyChanged(historyOf([shutdownReport(), drillReport()]));
  return metrics;
}
