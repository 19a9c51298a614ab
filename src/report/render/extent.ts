/** How much of a shutdown its report has seen. */
import type { Report } from "../../model/report.ts";

/** False if the agent only learnt of it at the next boot, and so knows nothing of its times and pods. */
export function wasWitnessed({ outcome }: Report): boolean {
  return outcome !== "unclean";
}

/** Since the epoch. An interrupted report stops where it was last saved, which is no end. */
export function endTimeMs(report: Report): number | undefined {
  if (!wasWitnessed(report) || report.outcome === "interrupted") return undefined;
  return Date.parse(report.startedAt) + report.durationMs;
}
