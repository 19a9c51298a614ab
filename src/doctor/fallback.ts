/** Whether the agent would still run its sequence in a shutdown that bypasses logind. */
import { AGENT_UNIT } from "../host/systemd.ts";
import { toPaste } from "./check.ts";
import { type Fallback, judgeContainerOrder } from "./container-order.ts";
import type { Evidence } from "./evidence.ts";
import { AGENT } from "./remedies.ts";

export async function judgeFallback(evidence: Evidence): Promise<Fallback> {
  const { systemd, pod } = evidence.probes;
  if (pod) {
    const fix = `Install the Debian package instead of the DaemonSet, or shut down only with:\n${toPaste("systemctl poweroff")}`;
    return { covers: false, gap: "the agent runs in a pod, which systemd stops with all the others", fix };
  }
  if ((await systemd.property(AGENT_UNIT, "ActiveState")) !== "active") {
    const fix = `Start the agent:\n${toPaste(`systemctl enable --now ${AGENT}`)}`;
    return { covers: false, gap: `the agent does not run as ${AGENT_UNIT}`, fix };
  }
  return judgeContainerOrder(evidence, { unit: AGENT_UNIT, dropIn: `${AGENT}.conf` });
}

/** For a check that has found such a shutdown: a sentence on what becomes of the pods. Never rejects. */
export async function judgeBypass(evidence: Evidence): Promise<{ covers: boolean; outcome: string }> {
  const fallback = await judgeFallback(evidence).catch(() => undefined);
  if (!fallback) return { covers: false, outcome: "doctor cannot tell whether the agent would still stop the pods." };
  const outcome = fallback.covers
    ? "The agent still stops the pods in order, but host services that they need may stop before them."
    : `The pods would not stop in order, because ${fallback.gap}.`;
  return { covers: fallback.covers, outcome };
}
