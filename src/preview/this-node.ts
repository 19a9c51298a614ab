import { childAbort } from "../base/abort.ts";
import { type Clock, resultWithin } from "../base/clock.ts";
import { describeError } from "../base/errors.ts";
import { STATE_DIR } from "../base/paths.ts";
import type { Settings } from "../config/settings.ts";
import { SystemBus } from "../host/bus.ts";
import { detectHost } from "../host/detect.ts";
import { LogindView } from "../host/logind.ts";
import { Systemd } from "../host/systemd.ts";
import { ApiClient } from "../kube/client.ts";
import { KubePodApi } from "../kube/pod-api.ts";
import type { Pod } from "../plan/pod.ts";
import type { Site } from "../plan/policy.ts";
import { CriRuntime } from "../runtime/runtime.ts";
import { inventoryFromApi, takeInventory } from "../shutdown/inventory.ts";
import { FileStore } from "../state/store.ts";
import type { PodList } from "./pod-list.ts";

const PATIENCE_MS = 5000;

export interface ThisNode extends PodList {
  readonly site: Site;
  /** logind's, as it stands now. */
  readonly limitMs: number;
}

/** What a shutdown that began now would plan for, with the same fallbacks. It only reads. */
export async function readThisNode(settings: Settings, userAgent: string, clock: Clock): Promise<ThisNode> {
  const bus = new SystemBus(clock);
  const host = await detectHost(new Systemd(bus), settings, clock);
  const limitMs = await new LogindView(bus).limitMs();
  const notes: string[] = [];
  const orElse = async (work: Promise<Pod[]>, note: string, fallback: () => Promise<Pod[]> | Pod[]): Promise<Pod[]> => {
    try {
      return (await resultWithin(clock, PATIENCE_MS, work)) ?? (await Promise.reject(new Error("no answer in time")));
    } catch (error) {
      notes.push(`${note} (${describeError(error)}).`);
      return fallback();
    }
  };

  const podApi = new KubePodApi(new ApiClient(host.kubeconfig, userAgent, clock), host.nodeName, clock);
  const known = await orElse(
    podApi.list(childAbort().signal),
    "The API did not list the pods, so the plan rests on those that the agent last saved and on the runtime",
    () => orElse(new FileStore(STATE_DIR).readPods(host.nodeName), "The saved pods cannot be read", () => []),
  );
  const sources = { pods: { all: () => known }, runtime: new CriRuntime(host.runtimeEndpoint, clock) };
  const pods = await orElse(
    takeInventory(sources),
    "The runtime did not list its pods, so every pod that has not finished is planned as running",
    () => inventoryFromApi(sources),
  );
  return { node: host.nodeName, pods, notes, site: host, limitMs };
}
