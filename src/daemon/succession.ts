/** How the DaemonSet's agents, in the pod and as the deputy, give the node up. */
import { existsSync } from "node:fs";
import { untilNoPodComes } from "../agent/deputy-term.ts";
import { childAbort } from "../base/abort.ts";
import { resultWithin } from "../base/clock.ts";
import type { HostFacts } from "../host/detect.ts";
import type { OwnPod } from "../host/own-pod.ts";
import { isDaemonSetGone } from "../kube/daemon-set.ts";
import type { HostPorts } from "./assemble.ts";

const API_PATIENCE_MS = 3000;
const LOOK_INTERVAL_MS = 30_000;

/** The kubelet stops a pod alike for an upgrade and for good. In doubt it is an upgrade: a deputy finds out later. */
export async function isUninstalled({ api, clock, pods }: HostPorts, { uid, namespace }: OwnPod): Promise<boolean> {
  const name = pods.get(uid)?.owner?.name;
  if (name === undefined) return false;
  const asking = isDaemonSetGone(api, { namespace, name }, childAbort().signal).catch(() => false);
  return (await resultWithin(clock, API_PATIENCE_MS, asking)) === true;
}

/** Resolves, with the reason, once a deputy should take all of the agent's off the node. */
export function untilAbandoned(ports: HostPorts, { kubeconfig }: HostFacts, isIdle: () => boolean): Promise<string> {
  const untilReset = async (): Promise<string> => {
    do await ports.clock.sleep(LOOK_INTERVAL_MS);
    while (existsSync(kubeconfig) || !isIdle());
    return `${kubeconfig} is gone, so the node has left its cluster`;
  };
  return Promise.race([untilNoPodComes(ports, isIdle), untilReset()]);
}
