/** What the timeline says of one power-off. Nothing here comes from the agent or the kubelet. */
import { conditionOf } from "../lab/timeline.ts";

export const isReady = ({ object }) => conditionOf(object, "Ready")?.status === "True";
const isFinal = ({ object }) => ["Succeeded", "Failed"].includes(object.status.phase);

const isWithdrawn = (entry) => Boolean(entry.object.metadata.deletionTimestamp) || !isReady(entry);

/** Times are in seconds from logind's signal, and undefined for what did not happen before the power-off. */
export function outcomeOf(timeline, nodeName, uids) {
  const host = (what, sinceMs = 0) => timeline.at({ kind: "host", node: nodeName, what, sinceMs });
  const signalMs = host("SHUTDOWN");
  const offMs = host("OFF", signalMs);
  /** UID → when it first had such an entry, earliest first. */
  const firstTimes = (pattern, ofUids = new Set(uids)) => {
    const times = new Map();
    for (const { uid, atMs } of timeline.all({ ...pattern, sinceMs: signalMs }))
      if (ofUids.has(uid) && atMs <= offMs && !times.has(uid)) times.set(uid, (atMs - signalMs) / 1000);
    return times;
  };
  const statuses = [...firstTimes({ kind: "pod", where: isFinal }).values()];
  const withdrawals = firstTimes({ kind: "pod", where: isWithdrawn });
  const sigterms = firstTimes({ kind: "container", what: "SIGTERM" });
  return {
    statuses: statuses.length,
    withdrawnFirst: [...sigterms].filter(([uid, seconds]) => withdrawals.get(uid) < seconds).length,
    firstWithdrawal: [...withdrawals.values()][0],
    firstSigterm: [...sigterms.values()][0],
    lastSigterm: [...sigterms.values()].at(-1),
    lastStatus: statuses.at(-1),
    off: (offMs - signalMs) / 1000,
  };
}
