import { begunNotice, endedNotice } from "../../../src/notify/compose.ts";
import { shutdownReport } from "../report/samples.ts";

export const recordOf = (changes = {}) => ({
  bootId: "boot-1",
  trigger: "logind",
  startedAt: "2026-01-02T03:04:05.500Z",
  startMs: 1000,
  deadlineMs: 101_000,
  ...changes,
});

export const begunOf = (record = {}, observeOnly = false) => begunNotice("node-1", observeOnly, recordOf(record));
export const endedOf = (report = {}, record = {}) => endedNotice(begunOf(record), shutdownReport(report));
