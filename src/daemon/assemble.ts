import { agentPodAmong } from "../agent/deputy-term.ts";
import { resultOfDisk, systemClock as clock } from "../base/clock.ts";
import { warnOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { DECLARATION_FILE, HOOKS_DIR, JOURNAL_FILE, RECOVERY_TIME_FILE, RUN_DIR, STATE_DIR } from "../base/paths.ts";
import { USER_AGENT, VERSION } from "../base/version.ts";
import type { Settings } from "../config/settings.ts";
import { accessHost } from "../host/access.ts";
import { keepAnchor, removeAnchor } from "../host/anchor.ts";
import type { SystemBus } from "../host/bus.ts";
import type { HostFacts } from "../host/detect.ts";
import { HostHooks } from "../host/host-hooks.ts";
import { HostKubelet } from "../host/host-kubelet.ts";
import { HostScripts } from "../host/host-scripts.ts";
import { HostLogind } from "../host/logind.ts";
import { RecoveryTimer } from "../host/recovery-timer.ts";
import { Systemd } from "../host/systemd.ts";
import { unmount } from "../host/unmount.ts";
import { recallServers } from "../kube/api-servers.ts";
import { type Api, ApiClient } from "../kube/client.ts";
import { KubeClusterApi } from "../kube/cluster-api.ts";
import { Failover } from "../kube/failover.ts";
import { KnownServers } from "../kube/known-servers.ts";
import { KubeLeases } from "../kube/leases.ts";
import { KubeNodeApi } from "../kube/node-api.ts";
import { KubePodApi } from "../kube/pod-api.ts";
import { KubePodWatch } from "../kube/pod-watch.ts";
import type { SavedServers } from "../model/formats.ts";
import type { Ports } from "../model/ports.ts";
import { CriRuntime } from "../runtime/runtime.ts";
import { FREE_SHIMS_SCRIPT, StuckShims } from "../runtime/stuck-shims.ts";
import { DeclarationFile } from "../state/declaration.ts";
import { FileJournal } from "../state/journal.ts";
import { PodCache } from "../state/pod-cache.ts";
import { FileStore } from "../state/store.ts";
import { WebhookCache } from "../state/webhook-cache.ts";
import { BlockDevices } from "../volumes/block-devices.ts";
import { CsiDrivers } from "../volumes/csi-drivers.ts";
import { HostVolumes } from "../volumes/host-volumes.ts";
import { partInDaemonSet } from "./footing.ts";
import type { Metrics } from "./metrics.ts";

const READ_CAP_MS = 2000;
const BOOT_ID_FILE = "/proc/sys/kernel/random/boot_id";

export interface HostPorts extends Ports {
  /** A reload replaces them, but never during a shutdown or a drill. */
  settings: Settings;
  readonly logind: HostLogind;
  readonly api: Api;
  readonly nodeApi: KubeNodeApi;
  readonly pods: PodCache;
  readonly store: FileStore;
  /** What the stop of a distribution's kubelet needs in place beforehand. */
  readonly preparation: { keep(stop: AbortSignal): Promise<unknown>; remove(): Promise<void> };
}

/** Connects the shutdown logic to the real host. */
export async function assemblePorts(
  settings: Settings,
  host: HostFacts,
  bus: SystemBus,
  log: Log,
  metrics: Metrics,
): Promise<HostPorts> {
  const { nodeName, kubeletRootDir, agentPodUid, installation } = host;
  const store = new FileStore(STATE_DIR);
  const systemd = new Systemd(bus);
  const access = accessHost(systemd, clock);
  const reading = store.readPods(nodeName).catch(warnOf(log, "The saved list of pods cannot be read"));
  const readingWebhooks = store.readWebhooks().catch(warnOf(log, "The saved webhooks cannot be read"));
  const [[saved, savedWebhooks] = [], { api, apiServers }] = await Promise.all([
    resultOfDisk(clock, READ_CAP_MS, Promise.all([reading, readingWebhooks])),
    reachApi(host, store, log),
  ]);
  const webhooks = new WebhookCache(savedWebhooks ?? [], (current) =>
    store.writeWebhooks(current).catch(warnOf(log, "The webhooks were not saved")),
  );
  const pods = new PodCache(saved ?? [], clock, (current) =>
    store.writePods(nodeName, current).catch(warnOf(log, "The list of pods was not saved")),
  );

  const scripts = new HostScripts(systemd, clock, RUN_DIR);
  const shims = new StuckShims(clock, () =>
    scripts
      .run("look for stuck shims", FREE_SHIMS_SCRIPT)
      .catch(warnOf(log, "A pod whose shim is stuck may stop late")),
  );
  const runtime = new CriRuntime(host.runtimeEndpoint, clock, shims);
  runtime
    .sandboxes()
    .catch(
      warnOf(log, `The runtime does not answer at ${host.runtimeEndpoint}; if that is wrong, set runtimeEndpoint`),
    );

  const bootId = (await access.files.read(BOOT_ID_FILE))?.trim();
  if (!bootId) throw new Error(`the host has no ${BOOT_ID_FILE}`);
  const bootedAtMs = await systemd.bootedAtMs().catch(warnOf(log, "A soft reboot cannot be told from a restart"));
  const daemonSet = partInDaemonSet(systemd);
  const program = daemonSet ? undefined : [process.execPath, ...process.argv.slice(1, 2)];
  const control = installation.control({ systemd, access, scripts, clock, runtimeEndpoint: host.runtimeEndpoint });
  return {
    settings,
    site: {
      nodeName,
      kubeletRootDir,
      bootId,
      bootedAtMs: bootedAtMs ?? 0,
      agentVersion: VERSION,
      kubeletStartsUnasked: !installation.awaitsAgent,
      get agentPodUid() {
        return daemonSet?.role === "deputy" ? agentPodAmong(pods.all())?.uid : agentPodUid;
      },
    },
    daemonSet,
    clock,
    log,
    logind: new HostLogind(bus, access, clock, log, (wrong) => metrics.signalIgnored(wrong)),
    kubelet: new HostKubelet(
      control,
      new RecoveryTimer(systemd, control.startCommand, clock, RECOVERY_TIME_FILE, program),
      () => apiServers?.tie() ?? installation.apiTie,
    ),
    preparation: {
      keep: (stop) => {
        apiServers?.keepFresh(stop);
        void api.preferUsualAddress();
        return Promise.all([keepAnchor(systemd, installation.outlasting), control.prepare?.()]);
      },
      remove: () => removeAnchor(systemd),
    },
    runtime,
    api,
    apiServers,
    pods,
    podWatch: new KubePodWatch({ api, nodeName, sink: pods, clock, log }),
    podApi: new KubePodApi(api, nodeName, clock),
    nodeApi: new KubeNodeApi(api, nodeName, clock),
    clusterApi: new KubeClusterApi(api, nodeName, clock),
    leases: new KubeLeases(api, nodeName, clock),
    declarations: new DeclarationFile(DECLARATION_FILE, clock),
    webhooks,
    volumes: new HostVolumes({
      kubeletRootDir,
      drivers: new CsiDrivers(kubeletRootDir),
      devices: new BlockDevices((purpose, script, signal) => scripts.run(purpose, script, signal)),
      mountTable: () => access.mountTable(kubeletRootDir),
      otherMountTables: () => access.otherMountTables(),
      unmount: (mount, signal) => unmount(systemd, clock, mount, signal),
      runOnHost: (purpose, script) => scripts.run(purpose, script),
    }),
    hooks: new HostHooks(systemd, clock, HOOKS_DIR),
    store,
    journal: new FileJournal(JOURNAL_FILE, log),
  };
}

/** With a distribution the kubeconfig names a local address, which may stop with the kubelet or with the pods. */
async function reachApi(
  host: HostFacts,
  store: FileStore,
  log: Log,
): Promise<{ api: ApiClient; apiServers?: KnownServers }> {
  if (host.installation.distribution === undefined) return { api: new ApiClient(host.kubeconfig, USER_AGENT, clock) };
  const recalled = await resultOfDisk(clock, READ_CAP_MS, recallServers(host, store));
  const api = new ApiClient(host.kubeconfig, USER_AGENT, clock, new Failover(() => apiServers.all(), clock, log));
  const save = (servers: SavedServers): Promise<void> =>
    store.writeServers(servers).catch(warnOf(log, "The API servers were not saved"));
  const apiServers: KnownServers = new KnownServers(
    { api, site: host, clock, log, save },
    recalled?.known ?? { servers: [] },
  );
  return { api, apiServers };
}
