/** What no agent can do without. Only a window that is shorter than this excuses a pod's lost turn. */
import { KILL_MS } from "./kubelet.ts";

/** Looking at the pod, looking again, the stop, the kill, and reading the exit. */
const RUNTIME_CALLS_A_TURN = 5;
/** Asking for the limit and the kubelet's state, the recovery timer, and the release. */
const BUS_CALLS = 4;
/** The checks before the last status, and that status. */
const LAST_STATUS_CALLS = 2;
/** Kept for the report and the release, which a slow disk may take. A short window keeps an eighth. */
const RELEASE_MS = 300;
/** The pause before a second try has to fit into the quarter of the time that the listing gets. */
const SECOND_LISTING_MS = 4 * 100;
/** The agent cannot know beforehand which of the node's pods will need the time, and shares it out. */
const MARGIN = 2;

export function leastTimeMs({ scenario, pods }) {
  const { kubeletFault, kubeletStopMs, runtimeLatencyMs, busLatencyMs, apiLatencyMs } = scenario;
  const kubeletMs = kubeletFault === "outlastsSigkill" ? kubeletStopMs : KILL_MS;
  const stages = new Set(pods.map(({ tierIndex, groupIndex }) => (tierIndex === 0 ? -1 - groupIndex : tierIndex))).size;
  const turnsMs = stages * (RUNTIME_CALLS_A_TURN * runtimeLatencyMs + busLatencyMs);
  const callsMs = turnsMs + BUS_CALLS * busLatencyMs + LAST_STATUS_CALLS * (runtimeLatencyMs + apiLatencyMs);
  return kubeletMs + (scenario.listingFault === "failsOnce" ? SECOND_LISTING_MS : 0) + MARGIN * callsMs;
}

/** Whether that much was left to the process that has the shutdown now, which may have followed a crash. */
export function hadTime(node, { heardAtMs, windowMs, earliestDeadlineMs, crashedAtMs }) {
  const fromMs = crashedAtMs.length > 0 ? (node.process.toldAtMs ?? Infinity) : heardAtMs;
  return earliestDeadlineMs - fromMs >= leastTimeMs(node) + Math.min(RELEASE_MS, windowMs / 8);
}

/** Its last container exited so shortly before the report that the runtime could not yet have confirmed it. */
export function exitedTooLate({ scenario, reportedAtMs }, { stoppedAtMs }) {
  return stoppedAtMs + LAST_STATUS_CALLS * scenario.runtimeLatencyMs >= reportedAtMs;
}
