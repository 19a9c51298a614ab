/** What the timeline says of one power-off. Nothing here comes from the agent or the kubelet. */
import { conditionOf } from "../lab/timeline.ts";
import { median } from "./figures.ts";

export const isReady = ({ object }) => conditionOf(object, "Ready")?.status === "True";
const isFinal = ({ object }) => ["Succeeded", "Failed"].includes(object.status.phase);

const isWithdrawn = (entry) => Boolean(entry.object.metadata.deletionTimestamp) || !isReady(entry);

/** `firstOf(entries)` maps each of `uids` to its first entry in the shutdown, earliest first. */
function shutdownOf(timeline, nodeName, uids) {
  const host = (what, sinceMs = 0) => ({ kind: "host", node: nodeName, what, sinceMs });
  const signalMs = timeline.at(host("SHUTDOWN"));
  const offMs = timeline.at(host("OFF", signalMs));
  const seconds = (atMs) => (atMs - signalMs) / 1000;
  const ofUids = new Set(uids);
  const firstOf = (entries) => {
    const times = new Map();
    for (const { uid, atMs } of entries)
      if (ofUids.has(uid) && atMs >= signalMs && atMs <= offMs && !times.has(uid)) times.set(uid, seconds(atMs));
    return times;
  };
  const [unlocked] = timeline.all(host("UNLOCKED", signalMs));
  return {
    firstOf,
    withdrawals: firstOf(timeline.all({ kind: "pod", where: isWithdrawn })),
    sigterms: firstOf(timeline.all({ kind: "container", what: "SIGTERM" })),
    unlocked: unlocked && seconds(unlocked.atMs),
    off: seconds(offMs),
  };
}

/** Times are in seconds from logind's signal, and undefined for what did not happen before the power-off. */
export function outcomeOf(timeline, nodeName, uids) {
  const { firstOf, withdrawals, sigterms, unlocked, off } = shutdownOf(timeline, nodeName, uids);
  const statuses = [...firstOf(timeline.all({ kind: "pod", where: isFinal })).values()];
  return {
    statuses: statuses.length,
    withdrawnFirst: [...sigterms].filter(([uid, seconds]) => withdrawals.get(uid) < seconds).length,
    firstWithdrawal: [...withdrawals.values()][0],
    firstSigterm: [...sigterms.values()][0],
    lastSigterm: [...sigterms.values()].at(-1),
    lastStatus: statuses.at(-1),
    unlocked,
    off,
  };
}

/** Each time that a pod ceased to be a ready endpoint of a slice. */
function* departures(timeline) {
  const readyIn = new Map();
  for (const { uid: slice, atMs, change, object } of timeline.all({ kind: "endpoints" })) {
    const endpoints = change === "DELETED" ? [] : (object.endpoints ?? []);
    const ready = endpoints.filter(({ conditions }) => conditions.ready).map(({ targetRef }) => targetRef?.uid);
    for (const uid of readyIn.get(slice) ?? []) if (!ready.includes(uid)) yield { uid, atMs };
    readyIn.set(slice, ready);
  }
}

/**
 * In seconds, of the pods that left their EndpointSlice before the power-off: the lag from a pod's withdrawal until
 * then, and the lead from then until its SIGTERM, which is negative if that came first.
 */
export function endpointTimesOf(timeline, nodeName, uids) {
  const { firstOf, withdrawals, sigterms } = shutdownOf(timeline, nodeName, uids);
  const left = [...firstOf(departures(timeline))];
  const lags = left.map(([uid, seconds]) => seconds - withdrawals.get(uid)).filter(Number.isFinite);
  const leads = left.map(([uid, seconds]) => sigterms.get(uid) - seconds).filter(Number.isFinite);
  return { medianLag: median(lags), longestLag: Math.max(...lags), leastLead: Math.min(...leads) };
}
