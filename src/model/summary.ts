import type { PodReport, Report } from "./report.ts";

/** What the metrics and the node's annotation tell of the past. */
export interface History {
  /** An unclean end of a boot counts as one. */
  readonly lastShutdown: Report | undefined;
  readonly lastDrill: Report | undefined;
  readonly lastGoodDrill: Report | undefined;
}

export interface PodCounts {
  /** Ended by the agent, the killed ones included. */
  readonly stopped: number;
  readonly killed: number;
  readonly rejected: number;
}

/** Its start in UTC, as 20260102T030405678Z. */
export function reportId({ startedAt }: Pick<Report, "startedAt">): string {
  return startedAt.replace(/[-:.]/g, "");
}

export function wasKilled({ containers = [] }: PodReport): boolean {
  return containers.some(({ killed }) => killed);
}

export function countPods({ pods }: Report): PodCounts {
  return {
    stopped: pods.filter(({ result }) => result === "terminated").length,
    killed: pods.filter(wasKilled).length,
    rejected: pods.filter(({ result }) => result === "rejected").length,
  };
}

/** `reports` are newest first. */
export function historyOf(reports: readonly Report[]): History {
  const drills = reports.filter(({ trigger }) => trigger === "drill");
  return {
    lastShutdown: reports.find(({ trigger }) => trigger !== "drill"),
    lastDrill: drills[0],
    lastGoodDrill: drills.find(({ outcome }) => outcome === "clean"),
  };
}
