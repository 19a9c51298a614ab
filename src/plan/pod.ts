import type { Selector } from "./selector.ts";
import type { Toleration } from "./taints.ts";
import type { Traits } from "./traits.ts";

export const TIER_ANNOTATION = "kubelet-shutdown-agent/tier";
export const KEEP_ANNOTATION = "kubelet-shutdown-agent/keep";
export const IN_PLACE_ANNOTATION = "kubelet-shutdown-agent/restart-in-place";

export type RestartPolicy = "Always" | "OnFailure" | "Never";

/** Matches an exit code. Its action is to start the container again, or with `restartsAll` every one of the pod. */
export interface RestartRule {
  readonly operator: "In" | "NotIn";
  readonly exitCodes: readonly number[];
  readonly restartsAll: boolean;
}

export interface ContainerSpec {
  readonly name: string;
  readonly role: "init" | "sidecar" | "main";
  readonly restartPolicy: RestartPolicy;
  /** The first that matches an exit outranks the policy. */
  readonly restartRules?: readonly RestartRule[] | undefined;
}

/** The kubelet's own volume plugins that hold a disk. They have no driver that the agent could ask to let go. */
export const IN_TREE_DISKS = ["iscsi", "fc", "rbd"] as const;

/** Something of a pod that only the kubelet can give back. */
export interface KubeletHeld {
  readonly kind: (typeof IN_TREE_DISKS)[number] | "resourceClaim";
  readonly name: string;
}

/** Names one pod object. The UID matters: a StatefulSet gives the replacement the same name. */
export interface PodRef {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
}

/** What the agent did to a pod, as noted on the pod itself. */
export type PodMark = "stopped" | "deleted" | "rejected";

/**
 * What planning and stopping need to know of a pod. It is written to disk, so nothing that can hold a secret belongs
 * here: no environment, commands or hooks.
 */
export interface Pod extends PodRef {
  /** The UID that the runtime knows. A static pod's differs from its mirror's. */
  readonly runtimeUid: string;
  /** "unmirrored": a static pod for which no API object is known. */
  readonly source: "api" | "mirror" | "unmirrored";
  readonly labels: Readonly<Record<string, string>>;
  readonly owner?: { readonly kind: string; readonly uid: string; readonly name?: string | undefined } | undefined;
  readonly priority: number;
  readonly graceMs?: number | undefined;
  /** It may not exit by itself, but its work is done by then: `graceMs` is the time for that, and SIGKILL after it is no harm. */
  readonly idlesAfterGrace?: boolean | undefined;
  readonly hostNetwork: boolean;
  readonly hostPaths: readonly string[];
  /** Has a claim, or a volume that lives beyond this node. */
  readonly externalStorage: boolean;
  /** What its spec shows of that. A claim does not show what kind of volume is behind it. */
  readonly kubeletHeld?: readonly KubeletHeld[] | undefined;
  /** Undefined if only the runtime knows the pod, or an older version saved it. */
  readonly traits?: Traits | undefined;
  /** In the order declared, init containers first. Empty if only the runtime knows the pod. */
  readonly containers: readonly ContainerSpec[];
  readonly tierAnnotation?: string | undefined;
  readonly keep: boolean;
  /** What its annotation asks for, if it has one. */
  readonly restartInPlace?: boolean | undefined;
  /** The names of its emptyDir volumes. */
  readonly emptyDirs?: readonly string[] | undefined;
  /** How often its index of an indexed Job has failed before. */
  readonly jobIndexFailures?: number | undefined;
  /** A node must match one of these for a replacement to go there. Undefined if any node will do. */
  readonly nodeTerms?: readonly Selector[] | undefined;
  readonly tolerations?: readonly Toleration[] | undefined;
  /** How long the cluster leaves it on a node that is not Ready. Undefined if for ever, or unknown. */
  readonly notReadyToleranceMs?: number | undefined;
  readonly ip?: string | undefined;
  /** Set if it can be reached at the node's address. On the host network it need not declare its ports. */
  readonly onHost?: { readonly ip: string; readonly ports: readonly number[] } | undefined;
  readonly started: boolean;
  /** It has started, but its status shows no container that runs, and none of a runtime other than CRI-O. */
  readonly mayBeForgotten?: true | undefined;
  readonly ready: boolean;
  readonly terminal: boolean;
  readonly deleting: boolean;
  readonly mark?: PodMark | undefined;
}

export function podName(pod: Pick<PodRef, "namespace" | "name">): string {
  return `${pod.namespace}/${pod.name}`;
}

export function podRef({ namespace, name, uid }: PodRef): PodRef {
  return { namespace, name, uid };
}

/** A delete that the agent did not begin, and that no kubelet is there to finish. */
export function isDeletedByOthers(pod: Pod): boolean {
  return pod.deleting && pod.mark !== "deleted" && pod.source === "api";
}

/** Its delete may be finished only by one who knows that its volumes are unmounted. */
export function awaitsUnmount(pod: Pod): boolean {
  return isDeletedByOthers(pod) && pod.externalStorage;
}

/** The runtime knows no owners, but only a DaemonSet gives its pods this label. */
export function isOfDaemonSet({ owner, containers, labels }: Pod): boolean {
  return containers.length === 0 && !owner ? "pod-template-generation" in labels : owner?.kind === "DaemonSet";
}

export function isAgentPod(pod: Pod): boolean {
  return isOfDaemonSet(pod) && pod.labels["app.kubernetes.io/name"] === "kubelet-shutdown-agent";
}
