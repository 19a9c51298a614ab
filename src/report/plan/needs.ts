/** What the kept reports tell of the time that a node's pods and volumes need. */
import type { PodReport, Report } from "../../model/report.ts";
import { wasKilled } from "../../model/summary.ts";
import { groupBy } from "../../plan/group.ts";
import { type Pod, podName } from "../../plan/pod.ts";

/** Another day, under another load, it takes longer. */
const MARGIN = 1.5;
const SHORTEST_NEED_MS = 5000;
/** Few, so that a pod that has been made quicker is soon taken for that. */
const COUNTED_STOPS = 3;
/** What controllers append: an ordinal, or five random letters after a template's hash or a CronJob's time. */
const GENERATED_END = /-\d+$|(-[b-df-hj-np-tv-xz24-9]{6,10}|-\d{8,})?-[b-df-hj-np-tv-xz24-9]{5}$/;

export interface Need {
  readonly pod: Pod;
  /** "killed": all that is known is that it needs more than `seenMs`. */
  readonly basis: "measured" | "killed" | "unmeasured";
  /** The longest that it took, or the grace after which it was killed. */
  readonly seenMs: number;
  /** What the reports show a need for. */
  readonly provenMs: number;
  /** That, but a few seconds at least if they show any. */
  readonly leastMs: number;
  /** What it could use, for all that is known. None of the three is more than it asks for. */
  readonly mostMs: number;
}

/** What one report shows of a pod, or of it and its replicas. */
interface Sighting {
  readonly tookMs: number | undefined;
  readonly killedAfterMs: number | undefined;
}

/** `reports` may come in any order. */
export function needsOf(pods: readonly Pod[], reports: readonly Report[]): Need[] {
  const stops = newestFirst(reports).map((report) => report.pods.filter(wasTimed));
  const byStem = stops.map((some) => sightingsBy(stemOf, some));
  const byName = stops.map((some) => sightingsBy(podName, some));
  return pods.map((pod) => {
    const [sightings, key] = pod.owner === undefined ? [byName, podName(pod)] : [byStem, stemOf(pod)];
    return needOf(pod, sightings.flatMap((ofReport) => ofReport.get(key) ?? []).slice(0, COUNTED_STOPS));
  });
}

function sightingsBy(keyOf: (stop: PodReport) => string, stops: readonly PodReport[]): Map<string, Sighting> {
  const sightingOf = (alike: readonly PodReport[]): Sighting => ({
    tookMs: longest(alike.filter((stop) => !wasKilled(stop)).map(usedMs)),
    killedAfterMs: longest(alike.filter(wasKilled).map((stop) => stop.graceMs ?? usedMs(stop))),
  });
  return new Map([...groupBy(stops, keyOf)].map(([key, alike]) => [key, sightingOf(alike)]));
}

/** `seen` is newest first. Only the latest report's kills count. */
function needOf(pod: Pod, seen: readonly Sighting[]): Need {
  const tookMs = longest(seen.flatMap((sighting) => sighting.tookMs ?? []));
  const killedAfterMs = seen[0]?.killedAfterMs;
  const need = (basis: Need["basis"], seenMs: number, isProof: boolean): Need => {
    const provenMs = isProof ? Math.min(pod.graceMs ?? Infinity, withMargin(seenMs)) : 0;
    const leastMs = isProof ? Math.max(provenMs, Math.min(pod.graceMs ?? 0, SHORTEST_NEED_MS)) : 0;
    return { pod, basis, seenMs, provenMs, leastMs, mostMs: basis === "measured" ? leastMs : (pod.graceMs ?? leastMs) };
  };
  // A kill after less than the pod is known to take tells nothing new, and no period prevents one after all its grace.
  if (killedAfterMs !== undefined && killedAfterMs >= (tookMs ?? 0))
    return need("killed", killedAfterMs, killedAfterMs < (pod.graceMs ?? Infinity));
  return tookMs === undefined ? need("unmeasured", 0, false) : need("measured", tookMs, true);
}

/** The longest that the volumes took lately. Time spent on one that could not be released says nothing of that. */
export function volumesTookMs(reports: readonly Report[]): number | undefined {
  const telling = newestFirst(reports).filter(
    ({ volumes = [] }) => volumes.length > 0 && volumes.every(({ result }) => result === "released"),
  );
  return longest(telling.slice(0, COUNTED_STOPS).flatMap(releasesMs));
}

/** Each counts from its last pod's end, since another time that pod may be the last to stop. */
function releasesMs({ volumes = [], pods, stages }: Report): number[] {
  const endsMs = new Map(pods.map((pod) => [podName(pod), pod.endMs]));
  return [
    ...stages.filter((stage) => stage.tier === "volumes" && stage.endMs !== undefined).map(usedMs),
    ...volumes.flatMap(({ endMs, pods: users }) => {
      const freeMs = longest(users.flatMap((name) => endsMs.get(name) ?? []));
      return endMs === undefined || freeMs === undefined ? [] : Math.max(0, endMs - freeMs);
    }),
  ];
}

/** In whole seconds. */
export function withMargin(ms: number): number {
  return Math.ceil((ms * MARGIN) / 1000) * 1000;
}

function newestFirst(reports: readonly Report[]): Report[] {
  return reports.toSorted((a, b) => Date.parse(b.startedAt) - Date.parse(a.startedAt));
}

function wasTimed({ result, startMs, endMs }: PodReport): boolean {
  return result === "terminated" && startMs !== undefined && endMs !== undefined;
}

function usedMs({ startMs = 0, endMs = 0 }: Pick<PodReport, "startMs" | "endMs">): number {
  return Math.max(0, endMs - startMs);
}

/** A report names no owner, and a drill or shutdown replaces most pods, so replicas are told by their names. */
function stemOf(pod: Pick<Pod, "namespace" | "name">): string {
  return podName(pod).replace(GENERATED_END, "");
}

function longest(times: readonly number[]): number | undefined {
  return times.length > 0 ? times.reduce((most, ms) => Math.max(most, ms)) : undefined;
}
