import { posix } from "node:path";
import { type Pod, TIER_ANNOTATION } from "./pod.ts";
import { POD_TIERS, type PodTier, type Rule, type Site } from "./policy.ts";
import { matches, parseSelector } from "./selector.ts";

/** Some of a tier's pods, which stop before the rest of it if `order` is negative, and else after. */
export interface Part {
  readonly name: string;
  readonly order: number;
}

export interface Placement {
  readonly tier: PodTier;
  readonly part?: Part | undefined;
  /** Other pods' volumes depend on it, whatever its tier. */
  readonly servesDisks?: boolean | undefined;
  /** False if nothing but its priority has placed it. */
  readonly isKnown?: boolean | undefined;
  readonly reason: string;
}

function defaultRule(tier: PodTier, what: string, selector: string, namespace?: string): Rule & Placement {
  return { tier, reason: `is ${what}`, selector: parseSelector(selector), namespace };
}

const DEFAULT_RULES = [
  defaultRule("network", "cluster DNS", "k8s-app in (kube-dns,coredns,node-local-dns,nodelocaldns)", "kube-system"),
  defaultRule("network", "kube-proxy", "k8s-app=kube-proxy", "kube-system"),
  defaultRule(
    "storage",
    "a Rook daemon",
    "app in (rook-ceph-mon,rook-ceph-osd,rook-ceph-mgr,rook-ceph-mds,rook-ceph-rgw,rook-ceph-nfs)",
  ),
  defaultRule("storage", "a Longhorn daemon", "longhorn.io/component in (instance-manager,share-manager)"),
  defaultRule("storage", "a Longhorn daemon", "app in (longhorn-manager,longhorn-csi-plugin)"),
];

const CNI_FOLDERS = ["/etc/cni", "/opt/cni", "/usr/lib/cni", "/usr/libexec/cni"];

/** The first that applies: the pod's annotation, the configured rules in order, then what the pod is and mounts. */
export function place(pod: Pod, rules: readonly Rule[], site: Site, _neighbours: readonly Pod[] = []): Placement {
  const annotated = POD_TIERS.find((tier) => tier === pod.tierAnnotation?.trim());
  if (annotated) return { tier: annotated, reason: `is annotated ${TIER_ANNOTATION}` };

  const rule = rules.find((candidate) => candidate.tier && applies(candidate, pod));
  const placement = rule?.tier
    ? { tier: rule.tier, reason: `matches rules[${rules.indexOf(rule)}]` }
    : byNature(pod, site);
  if (pod.tierAnnotation === undefined) return placement;
  return { ...placement, reason: `${placement.reason}; its ${TIER_ANNOTATION} is none of ${POD_TIERS.join(", ")}` };
}

export function applies(rule: Rule, pod: Pod): boolean {
  return (rule.namespace === undefined || rule.namespace === pod.namespace) && matches(rule.selector, pod.labels);
}

function byNature(pod: Pod, site: Site): Placement {
  if (pod.source !== "api" && pod.hostNetwork) {
    const component = pod.labels["component"];
    return (component === undefined ? pod.name.startsWith("etcd-") : component === "etcd")
      ? { tier: "etcd", reason: "is the static etcd pod" }
      : { tier: "static", reason: "is a static pod on the host network" };
  }
  // A pod that serves both is placed with the network: stopping too late is the harmless mistake.
  const cniPath = pathWithin(pod, CNI_FOLDERS);
  if (cniPath) return { tier: "network", reason: `mounts ${cniPath}` };

  const rule = DEFAULT_RULES.find((candidate) => applies(candidate, pod));
  if (rule) return { tier: rule.tier, reason: rule.reason };

  const pluginFolders = ["plugins", "plugins_registry"].map((name) => posix.join(site.kubeletRootDir, name));
  const pluginPath = pathWithin(pod, pluginFolders);
  if (pluginPath) return { tier: "storage", reason: `mounts ${pluginPath}` };

  return { tier: "workloads", reason: `is a workload at priority ${pod.priority}` };
}

function pathWithin(pod: Pod, folders: readonly string[]): string | undefined {
  return pod.hostPaths.find((path) => folders.some((folder) => `${posix.normalize(path)}/`.startsWith(`${folder}/`)));
}
