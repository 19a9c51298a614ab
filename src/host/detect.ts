import { existsSync, realpathSync } from "node:fs";
import { hostname } from "node:os";
import { dirname, join } from "node:path";
import { stringify } from "yaml";
import type { Clock } from "../base/clock.ts";
import { ConfigError } from "../config/errors.ts";
import type { Settings } from "../config/settings.ts";
import { toKubeletForm } from "../config/show.ts";
import { nodeNameInCertificate } from "../kube/credentials.ts";
import { accessHost } from "./access.ts";
import { readKubeletSetup } from "./kubelet-setup.ts";
import { writePodKubeconfig } from "./pod-kubeconfig.ts";
import type { Systemd } from "./systemd.ts";

const KUBELET_UNITS = ["kubelet.service", "snap.kubelet.daemon.service"];

/** Units in which the kubelet shares a process, or a fate, with the runtime or the control plane. */
const EMBEDDING_UNITS = [
  ...["k3s", "k3s-agent", "rke2-server", "rke2-agent", "k0sworker", "k0scontroller"],
  ...["snap.microk8s.daemon-kubelite"],
].map((name) => `${name}.service`);

export interface HostFacts {
  readonly nodeName: string;
  readonly kubeconfig: string;
  readonly kubeletUnit: string;
  readonly kubeletRootDir: string;
  readonly runtimeEndpoint: string;
  /** The kubelet's own graceful shutdown is configured too. */
  readonly builtInShutdown: boolean;
  readonly agentPodUid?: string;
}

type Units = Pick<Systemd, "property" | "exists" | "isDown">;

/**
 * Fills in what the settings leave open from the kubelet's own set-up. Throws a ConfigError if the agent must not
 * run here, and another error if it may be able to later, as on a node that has not joined yet.
 */
export async function detectHost(systemd: Systemd, settings: Settings, clock: Clock): Promise<HostFacts> {
  const { files, pod } = accessHost(systemd, clock);
  const { host } = settings;
  const kubeletUnit = await findKubeletUnit(systemd, settings);
  const setup = await readKubeletSetup(systemd, kubeletUnit, files);
  const kubeletKubeconfig = setup.kubeconfig ?? "/etc/kubernetes/kubelet.conf";
  const kubelet = {
    kubeletUnit,
    kubeletRootDir: host.kubeletRootDir ?? setup.rootDir ?? "/var/lib/kubelet",
    runtimeEndpoint: host.runtimeEndpoint ?? setup.runtimeEndpoint ?? "unix:///run/containerd/containerd.sock",
    builtInShutdown: setup.builtIn.kind === "on",
  };
  if (pod) {
    if (host.nodeName === undefined) throw new ConfigError("a pod needs KSA_NODE_NAME; set it from spec.nodeName");
    requireMounts(kubelet);
    const kubeconfig = host.kubeconfig ?? (await writePodKubeconfig(pod, files, kubeletKubeconfig));
    return { nodeName: host.nodeName, kubeconfig, ...kubelet, agentPodUid: pod.uid };
  }

  const kubeconfig = host.kubeconfig ?? kubeletKubeconfig;
  if (!existsSync(kubeconfig)) {
    if (kubeconfig !== kubeletKubeconfig)
      throw new ConfigError(`kubeconfig: there is no ${kubeconfig}; correct the path`);
    throw new Error(`waiting for the node to join a cluster: there is no ${kubeconfig} yet`);
  }

  // With wider credentials, a wrong name would cordon another node and reject its pods.
  const certifiedName = await nodeNameInCertificate(kubeletKubeconfig);
  if (host.nodeName !== undefined && certifiedName !== undefined && host.nodeName !== certifiedName) {
    throw new ConfigError(
      `nodeName is ${host.nodeName}, but this host's kubelet is ${certifiedName}; remove the setting`,
    );
  }
  return {
    nodeName: host.nodeName ?? certifiedName ?? (setup.hostnameOverride ?? hostname()).trim().toLowerCase(),
    kubeconfig,
    ...kubelet,
  };
}

/** The chart mounts the usual places, unless it is told of others. The socket itself is gone while the runtime restarts. */
function requireMounts(facts: Pick<HostFacts, "kubeletRootDir" | "runtimeEndpoint">): void {
  const socket = facts.runtimeEndpoint.replace(/^unix:\/\//, "");
  const proofs = { kubeletRootDir: join(facts.kubeletRootDir, "pods"), runtimeEndpoint: dirname(socket) };
  for (const key of ["kubeletRootDir", "runtimeEndpoint"] as const) {
    // The image has a /run of its own.
    if (existsSync(proofs[key]) && !["/", "/run"].includes(realpathSync(proofs[key]))) continue;
    throw new Error(
      `the pod does not see the host's ${proofs[key]}; set the chart's value config.${key} to what the kubelet uses`,
    );
  }
}

export async function findKubeletUnit(systemd: Units, settings: Settings): Promise<string> {
  const configured = settings.host.kubeletUnit;
  const present = await those(configured === undefined ? KUBELET_UNITS : [configured], (name) => systemd.exists(name));

  // A unit that is merely left over would be "confirmed stopped" while the real kubelet runs elsewhere.
  const inUse = async (name: string): Promise<boolean> =>
    !(await systemd.isDown(name)) || (await systemd.property(name, "UnitFileState")) === "enabled";
  const used = await those(present, inUse);
  if (used.length > 1)
    throw new ConfigError(`${used.join(" and ")} are both in use; name the kubelet's in kubeletUnit`);
  const unit = used[0] ?? present[0];
  const [embedding] = await those(
    EMBEDDING_UNITS,
    async (name) => name === configured || (unit === undefined ? systemd.exists(name) : inUse(name)),
  );
  if (embedding !== undefined) {
    throw new ConfigError(
      `the kubelet runs inside ${embedding} and cannot be stopped alone, so the agent will not arm. ` +
        `Use the kubelet's built-in graceful shutdown, with this in its KubeletConfiguration:\n` +
        stringify(toKubeletForm(settings)).trimEnd(),
    );
  }
  if (unit !== undefined) return unit;
  if (configured !== undefined) throw new ConfigError(`kubeletUnit: systemd has no ${configured}; correct the name`);
  throw new Error(
    "waiting for kubelet.service to be installed; if the kubelet's unit has another name, set kubeletUnit",
  );
}

async function those(names: readonly string[], holds: (name: string) => Promise<boolean>): Promise<string[]> {
  const results = await Promise.all(names.map(holds));
  return names.filter((_, index) => results[index]);
}
