/** Whether the agent would still run its sequence in a shutdown that bypasses logind. */
import { BRAKE_DROP_IN, BRAKE_UNIT } from "../host/brake.ts";
import { AGENT_UNIT } from "../host/systemd.ts";
import { toPaste } from "./check.ts";
import { type Fallback, judgeContainerOrder } from "./container-order.ts";
import type { Evidence } from "./evidence.ts";
import { AGENT, showPodLog } from "./remedies.ts";

export async function judgeFallback(evidence: Evidence): Promise<Fallback> {
  const { systemd, pod } = evidence.probes;
  const isActive = async (unit: string): Promise<boolean> => (await systemd.property(unit, "ActiveState")) === "active";
  if (!pod && (await isActive(AGENT_UNIT)))
    return judgeContainerOrder(evidence, { unit: AGENT_UNIT, dropIn: `${AGENT}.conf` });
  if (await isActive(BRAKE_UNIT)) return judgeContainerOrder(evidence, { unit: BRAKE_UNIT, dropIn: BRAKE_DROP_IN });
  if (pod) {
    const fix = `An armed pod starts that unit within 15s. If it does not, its log says why:\n${showPodLog(pod)}`;
    return { covers: false, gap: `${BRAKE_UNIT}, which has systemd wait for the pod, does not run on the host`, fix };
  }
  const fix = `Start the agent:\n${toPaste(`systemctl enable --now ${AGENT}`)}`;
  return { covers: false, gap: `the agent does not run as ${AGENT_UNIT}`, fix };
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
