/** The facts of each notice. An id depends only on what happened, so a repeat has the same. */
import { whyDegraded } from "../model/concerns.ts";
import type { ShutdownRecord } from "../model/formats.ts";
import { failedHooks } from "../model/hook-faults.ts";
import type { BackNotice, BegunNotice, EndedNotice, Notice, SomeNames } from "../model/notice.ts";
import type { Report } from "../model/report.ts";
import { countPods, reportId, wasKilled } from "../model/summary.ts";
import { podName } from "../plan/pod.ts";

const MOST_NAMES = 10;

function idOf(node: string, startedAt: string, event: Notice["event"]): string {
  return `${node}/${reportId({ startedAt })}/${event}`;
}

function some(names: readonly string[]): SomeNames {
  return { count: names.length, names: names.slice(0, MOST_NAMES) };
}

export function begunNotice(node: string, observeOnly: boolean, record: ShutdownRecord): BegunNotice {
  const { startedAt, startMs, deadlineMs, drill, declared } = record;
  return {
    event: "begun",
    id: idOf(node, startedAt, "begun"),
    time: startedAt,
    node,
    drill: drill !== undefined,
    observeOnly,
    shutdown: {
      id: reportId(record),
      startedAt,
      windowMs: deadlineMs - startMs,
      cluster: declared?.cluster ?? false,
      reason: (drill ?? declared)?.reason,
    },
  };
}

/** There is no report if the power went before its first draft. */
function resultOf(report: Report | undefined): EndedNotice["result"] {
  const { outcome = "interrupted", durationMs = 0, pods = [], volumes = [], hooks } = report ?? {};
  return {
    outcome,
    why: report && whyDegraded(report),
    durationMs,
    stoppedPods: report ? countPods(report).stopped : 0,
    killedPods: some(pods.filter(wasKilled).map(podName)),
    keptVolumes: some(volumes.filter(({ result }) => result === "kept").map(({ name }) => name)),
    failedHooks: some(failedHooks({ hooks }).map(({ name }) => name)),
  };
}

/** Without `now`, it ended where its report does. */
export function endedNotice(begun: BegunNotice, report: Report | undefined, now?: Date): EndedNotice {
  const { startedAt } = begun.shutdown;
  const result = resultOf(report);
  const time = (now ?? new Date(Date.parse(startedAt) + result.durationMs)).toISOString();
  return { ...begun, event: "ended", id: idOf(begun.node, startedAt, "ended"), time, result };
}

/** `report` is as it stands now, with the hooks of the return. */
export function backNotice(
  ended: EndedNotice,
  report: Report | undefined,
  now: Date,
  how: Pick<BackNotice, "rebooted" | "ready">,
): BackNotice {
  const id = idOf(ended.node, ended.shutdown.startedAt, "back");
  return {
    ...ended,
    event: "back",
    id,
    time: now.toISOString(),
    result: report ? resultOf(report) : ended.result,
    ...how,
  };
}

/** One that is about no shutdown. */
export function loneNotice(event: "unclean" | "test", node: string, observeOnly: boolean, time: string): Notice {
  return { event, id: idOf(node, time, event), time, node, drill: false, observeOnly };
}
