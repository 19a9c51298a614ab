import { readFile } from "node:fs/promises";
import type { Settings } from "../config/settings.ts";
import type { SystemBus } from "../host/bus.ts";
import type { HostFacts } from "../host/detect.ts";
import { KubeletUnit } from "../host/kubelet-unit.ts";
import { HostLogind } from "../host/logind.ts";
import { Systemd } from "../host/systemd.ts";
import { ApiClient } from "../kube/client.ts";
import { KubeNodeApi } from "../kube/node-api.ts";
import { KubePodApi } from "../kube/pod-api.ts";
import { watchPods } from "../kube/pod-watch.ts";
import { CriRuntime } from "../runtime/runtime.ts";
import { systemClock as clock } from "../shutdown/clock.ts";
import { warnOf } from "../shutdown/errors.ts";
import type { Log, World } from "../shutdown/ports.ts";
import { scopeOf } from "../shutdown/scope.ts";
import { PodCache } from "../state/pod-cache.ts";
import { FileStore, STATE_DIR } from "../state/store.ts";
import { hostVolumes } from "../volumes/mounts.ts";
import { VERSION } from "./version.ts";

/** Connects the shutdown logic to the real host, and starts the pod watch, which lasts as long as the process. */
export async function assembleWorld(settings: Settings, host: HostFacts, bus: SystemBus, log: Log): Promise<World> {
  const { nodeName, kubeletRootDir } = host;
  const store = new FileStore(STATE_DIR);
  const api = new ApiClient(host.kubeconfig, `kubelet-shutdown-agent/${VERSION}`, clock);
  const saved = await store.readPods(nodeName).catch(warnOf(log, "The saved list of pods cannot be read"));
  const pods = new PodCache(saved ?? [], clock, (current) => {
    store.writePods(nodeName, current).catch(warnOf(log, "The list of pods was not saved"));
  });
  void watchPods({ api, nodeName, sink: pods, clock, log }, scopeOf().signal);

  const runtime = new CriRuntime(host.runtimeEndpoint, clock);
  runtime
    .sandboxes()
    .catch(
      warnOf(log, `The runtime does not answer at ${host.runtimeEndpoint}; if that is wrong, set runtimeEndpoint`),
    );

  const bootId = (await readFile("/proc/sys/kernel/random/boot_id", "utf8")).trim();
  return {
    settings,
    site: { nodeName, kubeletRootDir, bootId, agentVersion: VERSION },
    clock,
    log,
    logind: new HostLogind(bus, clock, log),
    kubelet: new KubeletUnit(new Systemd(bus), host.kubeletUnit, clock),
    runtime,
    pods,
    podApi: new KubePodApi(api, nodeName, clock),
    nodeApi: new KubeNodeApi(api, nodeName, clock),
    volumes: hostVolumes(kubeletRootDir),
    store,
  };
}
