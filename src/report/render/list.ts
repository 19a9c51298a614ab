import { whyDegraded } from "../../model/concerns.ts";
import type { Outcome, Report, Trigger } from "../../model/report.ts";
import { countPods, type PodCounts, reportId } from "../../model/summary.ts";
import { utcTime } from "../../text/words.ts";
import { endTimeMs, wasWitnessed } from "./extent.ts";
import { NOTHING, OUTCOME_TONES, type Table } from "./parts.ts";
import { duration } from "./pods.ts";

/** The shape of `report --list -o json`. What is not known is null. */
export interface ListEntry {
  readonly id: string;
  readonly trigger: Trigger;
  readonly startedAt: string;
  readonly underWay: boolean;
  readonly outcome: Outcome | null;
  readonly degradedBecause: string | null;
  readonly durationMs: number | null;
  readonly pods: PodCounts | null;
  readonly problems: number;
}

/** `underWaySince`: the start of the one whose report is not final yet. */
export function listEntries(reports: readonly Report[], underWaySince: string | undefined): ListEntry[] {
  return reports.map((report) => {
    const { trigger, startedAt, outcome, durationMs, problems } = report;
    const underWay = startedAt === underWaySince;
    return {
      id: reportId(report),
      trigger,
      startedAt,
      underWay,
      outcome: underWay ? null : outcome,
      degradedBecause: (underWay ? undefined : whyDegraded(report)) ?? null,
      durationMs: underWay || endTimeMs(report) === undefined ? null : durationMs,
      pods: wasWitnessed(report) ? countPods(report) : null,
      problems: problems.length,
    };
  });
}

export function listTable(entries: readonly ListEntry[]): Table {
  const explains = entries.some(({ degradedBecause }) => degradedBecause !== null);
  return {
    columns: [
      ...["ID", "Kind", "Started (UTC)", "Outcome"].map((title) => ({ title })),
      ...["Took", "Stopped"].map((title) => ({ title, alignRight: true })),
      ...(explains ? [{ title: "Why", isRemark: true }] : []),
    ],
    rows: entries.map(({ id, trigger, startedAt, outcome, degradedBecause, durationMs, pods }) => ({
      cells: [
        { text: id },
        { text: trigger === "drill" ? "drill" : "shutdown" },
        { text: utcTime(Date.parse(startedAt)).replace(/:\d\d UTC$/, "") },
        outcome ? { text: outcome, tone: OUTCOME_TONES[outcome] } : { text: "under way" },
        duration(durationMs ?? undefined),
        pods ? { text: String(pods.stopped) } : NOTHING,
        ...(explains ? [{ text: degradedBecause ?? "" }] : []),
      ],
    })),
  };
}
