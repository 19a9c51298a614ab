/** A deputy serves until the pod takes the node over. This decides when it has waited in vain. */
import { childAbort } from "../base/abort.ts";
import type { Ports } from "../model/ports.ts";
import { isAgentPod, type Pod } from "../plan/pod.ts";

const LOOK_INTERVAL_MS = 2000;

const ENDS = {
  /** In an upgrade, the DaemonSet's controller makes the next pod within seconds. */
  none: { patienceMs: 30_000, reason: "the node has no pod of the DaemonSet any more" },
  /** Version 0.2.0 knows of no deputy, and waits for the node to be free. */
  running: { patienceMs: 60_000, reason: "the DaemonSet's pod runs, and has not taken the node over" },
};

type Outlook = keyof typeof ENDS | "coming";

/** The pod that is to have the node. */
export function agentPodAmong(pods: readonly Pod[]): Pod | undefined {
  return pods.find((pod) => isAgentPod(pod) && !pod.deleting && !pod.terminal);
}

/**
 * Resolves, with the reason, once no pod is to be expected, and never while the deputy is at work. Only the API's
 * word counts: while it is away no pod can start, and the node needs the deputy most.
 */
export async function untilNoPodComes(ports: Ports, isIdle: () => boolean): Promise<string> {
  const { clock, pods, podApi, runtime } = ports;
  const judge = async (all: readonly Pod[]): Promise<Outlook> => {
    const pod = agentPodAmong(all);
    if (!pod) return "none";
    const containers = await runtime.containers(pod.runtimeUid).catch(() => []);
    return containers.some(({ state }) => state === "running") ? "running" : "coming";
  };
  let seen: Outlook = "coming";
  let sinceMs = clock.nowMs();
  for (;;) {
    await clock.sleep(LOOK_INTERVAL_MS);
    const outlook = isIdle() ? await judge(pods.all()) : "coming";
    if (outlook !== seen) [seen, sinceMs] = [outlook, clock.nowMs()];
    if (outlook === "coming" || clock.nowMs() - sinceMs < ENDS[outlook].patienceMs) continue;
    const confirmed = await podApi.list(childAbort().signal).then(judge, () => undefined);
    if (confirmed === outlook && isIdle()) return ENDS[outlook].reason;
    sinceMs = clock.nowMs();
  }
}
