/**
 * Whether a pod that nothing has placed looks like storage or network. It is a guess, so it never moves a pod: it only
 * makes a hint. A false one costs the operator's trust, so no weak sign counts alone.
 */
import { posix } from "node:path";
import { isOfDaemonSet, type Pod } from "./pod.ts";
import { NAMING_LABELS } from "./stable-labels.ts";

export interface Resemblance {
  readonly tier: "storage" | "network";
  /** Each completes a sentence that begins with the pod. */
  readonly signs: readonly string[];
}

const oneOf = (...patterns: string[]): RegExp => new RegExp(`^(${patterns.join("|")})$`);
const within = (...folders: string[]): RegExp => new RegExp(`^(${folders.join("|")})(/|$)`);

/** What watches, drives or uses disks and networks mounts much the same as what serves them. */
const BYSTANDER_WORD = oneOf(
  "\\w*exporter|monitor(ing)?|metrics|collector|detector|cadvisor|netdata|telegraf|datadog|falco|tetragon|sysdig",
  "smartctl|smartd|scrutiny|gpu|nvidia|ingress|operator|dashboard|ui|client|backup|debug(ger)?|install(er|ation)",
);
const DEVICE_PLUGIN_PATH = /\/device-plugins(\/|$)/;
const WATCHER_PATH = within("/proc", "/boot", "/usr/src", "/sys/kernel/(debug|tracing)", "/sys/fs/cgroup", "/var/log");

const STORAGE_PATH = within(
  "/etc/(iscsi|nvme|lvm|multipath(\\.conf)?|target|exports(\\.d)?|drbd\\.d|glusterfs)",
  "/var/lib/(iscsi|ceph|glusterd|drbd|nfs)",
  "/run/lvm",
  "/dev/(mapper|zfs)",
  "/sys/kernel/config",
);
/** NVMe over TCP, NBD and Gluster. The catalogue places NFS and iSCSI servers by their ports. */
const STORAGE_PORTS = [4420, 10809, 24007];
const STORAGE_WORD = oneOf(
  "csi|iscsid?|nvme(of)?|nfsd?|ceph|osd|gluster(fs|d)?|drbd|lvmd?|zfs|spdk|multipathd?|storage|disks?|volumes?",
  "(seaweed|moose|lizard|beeg|cube)fs|lustre|portworx|storageos|vitastor",
);
const DEVICE_PATH = /^\/dev(\/(disk|fuse|sd|vd|nvme|loop).*)?$/;
const KERNEL_PATH = within("/run/udev", "(/usr)?/lib/modules");
const SYS_PATH = /^\/sys(\/(block|class\/block).*)?$/;

const NETWORK_PATH = within(
  "/run/(xtables\\.lock|netns|flannel)",
  "/(etc|run)/(openvswitch|ovn|frr|wireguard)",
  ".*/cni",
);
const BPF_PATH = within("/sys/fs/bpf");
/** BGP, VXLAN, Geneve, Linux's own VXLAN port and WireGuard. */
const NETWORK_PORTS = [179, 4789, 6081, 8472, 51820];
const NETWORK_WORD = oneOf(
  "cni|sdn|ovs|ovn|vxlan|overlay|bgpd?|bird|frr|router|vip|vrrp|keepalived",
  "vpn|wireguard|tailscaled?|netbird|zerotier|tunnel",
);

type Sign = string | false | undefined;

export function resemblanceOf(pod: Pod): Resemblance | undefined {
  const runsToItsEnd = pod.containers.some(({ role, restartPolicy }) => role === "main" && restartPolicy !== "Always");
  if (runsToItsEnd || named(pod, BYSTANDER_WORD) || mounts(pod, DEVICE_PLUGIN_PATH)) return undefined;
  const network = networkSigns(pod);
  if (network) return { tier: "network", signs: network };
  const storage = storageSigns(pod);
  return storage && { tier: "storage", signs: storage };
}

function storageSigns(pod: Pod): string[] | undefined {
  const [name, device, kernel] = [named(pod, STORAGE_WORD), mounts(pod, DEVICE_PATH), mounts(pod, KERNEL_PATH)];
  return firstComplete([
    [mounts(pod, STORAGE_PATH)],
    [serves(pod, STORAGE_PORTS)],
    [name, device ?? kernel ?? mounts(pod, SYS_PATH) ?? mayUse(pod, "SYS_ADMIN")],
    [isNodeAgent(pod), device, kernel],
  ]);
}

function networkSigns(pod: Pod): string[] | undefined {
  const [name, power] = [named(pod, NETWORK_WORD), mayUse(pod, "NET_ADMIN")];
  const onHost = pod.hostNetwork && "is on the host network";
  return firstComplete([
    [onHost, mounts(pod, NETWORK_PATH)],
    [onHost, serves(pod, NETWORK_PORTS)],
    [onHost, name, power ?? isNodeAgent(pod)],
    [onHost, isNodeAgent(pod), mounts(pod, BPF_PATH) ?? adds(pod, "NET_ADMIN")],
  ]);
}

function firstComplete(cases: readonly Sign[][]): string[] | undefined {
  return cases.find((signs): signs is string[] => signs.every(Boolean));
}

function isNodeAgent(pod: Pod): Sign {
  return isOfDaemonSet(pod) && !mounts(pod, WATCHER_PATH) && "belongs to a DaemonSet";
}

function mounts({ hostPaths }: Pod, pattern: RegExp): string | undefined {
  const plain = (path: string): string => posix.normalize(path).replace(/^\/var(?=\/run\/)|(?<=.)\/$/g, "");
  const path = hostPaths.find((candidate) => pattern.test(plain(candidate)));
  return path && `mounts ${path}`;
}

function serves({ traits }: Pod, ports: readonly number[]): string | undefined {
  const port = ports.find((candidate) => traits?.ports.includes(candidate));
  return port === undefined ? undefined : `serves port ${port}`;
}

function adds({ traits }: Pod, capability: string): string | undefined {
  return traits?.capabilities.includes(capability) ? `has ${capability}` : undefined;
}

function mayUse(pod: Pod, capability: string): string | undefined {
  return pod.traits?.privileged ? "is privileged" : adds(pod, capability);
}

/** A later image is a sidecar's, which says little of the pod. */
function named({ name, labels, traits }: Pod, pattern: RegExp): string | undefined {
  const names = [name, ...NAMING_LABELS.flatMap((key) => labels[key] ?? []), traits?.images?.[0] ?? ""];
  const word = names.flatMap((text) => text.toLowerCase().split(/[-_.]/)).find((part) => pattern.test(part));
  return word && `has "${word}" in its name`;
}
