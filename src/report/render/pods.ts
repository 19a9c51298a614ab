import { graceWasCut } from "../../model/concerns.ts";
import type { ApiResult, ContainerReport, PodReport, PodResult, Report, VolumeReport } from "../../model/report.ts";
import { wasKilled } from "../../model/summary.ts";
import { groupBy } from "../../plan/group.ts";
import { podName } from "../../plan/pod.ts";
import { seconds } from "../../text/words.ts";
import { foreign, NOTHING, type Phrase, type Row, type Table, type Verdict } from "./parts.ts";

const KILLED: Phrase = { text: "SIGKILL", tone: "bad" };
const SHOWN_REJECTIONS = 5;
const BLANK: Phrase = { text: "" };

const RESULTS: Readonly<Record<PodResult, Phrase>> = {
  terminated: { text: "stopped" },
  finished: { text: "finished" },
  rejected: { text: "rejected" },
  left: { text: "left" },
  stopping: { text: "stopping", tone: "bad" },
  waiting: { text: "waiting", tone: "warn" },
};

const ACKNOWLEDGEMENTS: Readonly<Record<ApiResult, Phrase>> = {
  acknowledged: { text: "yes" },
  gone: { text: "gone" },
  refused: { text: "refused", tone: "warn" },
  unconfirmed: { text: "no", tone: "warn" },
};

/** A pod, with what the rest of the report says of it. */
export interface JudgedPod {
  readonly pod: PodReport;
  readonly unmount: Phrase;
  /** Set if it deserves a look. */
  readonly concern: Verdict | undefined;
}

export function resultOf({ observeOnly }: Report, pod: PodReport): Phrase {
  if (observeOnly && pod.result === "waiting") return { text: "planned" };
  return wasKilled(pod) ? KILLED : RESULTS[pod.result];
}

export function acknowledgement({ drill, apiLoss }: Report, api: ApiResult | undefined): Phrase {
  if (api === undefined) return NOTHING;
  if (api === "unconfirmed" && apiLoss) return { text: "no API" };
  return api === "unconfirmed" && drill?.noApi ? { text: "not sent" } : ACKNOWLEDGEMENTS[api];
}

function usedMs({ startMs, endMs }: PodReport): number | undefined {
  return startMs === undefined || endMs === undefined ? undefined : endMs - startMs;
}

function judgePods(report: Report): JudgedPod[] {
  const { pods, problems, volumes = [] } = report;
  const troubled = new Set(problems.map(({ pod }) => pod));
  const uses = volumes.flatMap((volume) => [...new Set(volume.pods)].map((name) => ({ name, volume })));
  const usesByPod = groupBy(uses, ({ name }) => name);
  return pods.map((pod) => {
    const unmount = unmountOf(usesByPod.get(podName(pod))?.map(({ volume }) => volume) ?? []);
    const tones = [resultOf(report, pod), unmount, acknowledgement(report, pod.api)].map(({ tone }) => tone);
    if (tones.includes("bad")) return { pod, unmount, concern: "bad" };
    return { pod, unmount, concern: tones.includes("warn") || troubled.has(podName(pod)) ? "warn" : undefined };
  });
}

/**
 * `shown` begins with the pods that deserve a look or had their grace cut, and then the slowest. A controller can
 * have hundreds of pods rejected, all alike, so beyond a few of those the rest are `folded` into one line.
 */
export function arrangePods(report: Report): { shown: JudgedPod[]; folded: PodReport[] } {
  const ranks = { bad: 0, warn: 1, cut: 2, good: 3 };
  const rankOf = ({ pod, concern }: JudgedPod): number => ranks[concern ?? (graceWasCut(pod) ? "cut" : "good")];
  const judged = judgePods(report);
  const alike = judged.filter(({ pod, concern }) => pod.result === "rejected" && !concern).map(({ pod }) => pod);
  const folded = new Set(alike.length > 2 * SHOWN_REJECTIONS ? alike.slice(SHOWN_REJECTIONS) : []);
  const shown = judged
    .filter(({ pod }) => !folded.has(pod))
    .sort((a, b) => rankOf(a) - rankOf(b) || (usedMs(b.pod) ?? -1) - (usedMs(a.pod) ?? -1));
  return { shown, folded: [...folded] };
}

/** A row for each pod, and below a pod with several containers one for each of those. */
export function podTable(report: Report): Table {
  const showsWanted = report.pods.some(graceWasCut);
  const timeTitles = [...(showsWanted ? ["Wanted"] : []), "Grace", "Used"];
  const rowsOf = ({ pod, unmount, concern }: JudgedPod): Row[] => {
    const { containers = [] } = pod;
    const several = containers.length > 1;
    const cells = [
      foreign(podName(pod)),
      resultOf(report, pod),
      ...(showsWanted ? [duration(pod.wantedGraceMs)] : []),
      { ...duration(pod.graceMs), tone: graceWasCut(pod) ? ("warn" as const) : undefined },
      duration(usedMs(pod)),
      ...(several ? [BLANK, BLANK] : hookAndExit(containers[0])),
      unmount,
      acknowledgement(report, pod.api),
    ];
    const details = (several ? containers : []).map((container) => ({
      nested: true,
      cells: [
        foreign(container.name),
        container.killed ? KILLED : BLANK,
        ...timeTitles.map(() => BLANK),
        ...hookAndExit(container),
        BLANK,
        BLANK,
      ],
    }));
    return [{ cells, tone: concern, pod: podName(pod) }, ...details];
  };
  const columns = [
    { title: "Pod" },
    { title: "Result" },
    ...timeTitles.map((title) => ({ title, alignRight: true })),
    { title: "preStop" },
    { title: "Exit", alignRight: true },
    { title: "Unmount" },
    { title: "API ack" },
  ];
  const { shown, folded } = arrangePods(report);
  const rest = {
    cells: [{ text: `and ${folded.length} more` }, RESULTS.rejected, ...columns.slice(2).map(() => BLANK)],
  };
  return { columns, rows: [...shown.flatMap(rowsOf), ...(folded.length > 0 ? [rest] : [])] };
}

export function duration(ms: number | undefined): Phrase {
  return ms === undefined ? NOTHING : { text: seconds(ms) };
}

function hookAndExit(container: ContainerReport | undefined): Phrase[] {
  if (!container) return [NOTHING, NOTHING];
  const { hook, exitCode, killed } = container;
  return [
    hook ? { text: hook, tone: hook === "ok" ? undefined : "warn" } : NOTHING,
    { text: String(exitCode), tone: killed ? "bad" : undefined },
  ];
}

function unmountOf(own: readonly VolumeReport[]): Phrase {
  const released = own.filter(({ result }) => result === "released").length;
  if (own.length === 0) return NOTHING;
  if (released === own.length) return { text: "yes" };
  return { text: released === 0 ? "no" : `${released} of ${own.length}`, tone: "warn" };
}
