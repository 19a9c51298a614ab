export const TIER_ANNOTATION = "kubelet-shutdown-agent/tier";
export const KEEP_ANNOTATION = "kubelet-shutdown-agent/keep";

export type RestartPolicy = "Always" | "OnFailure" | "Never";

export interface ContainerSpec {
  readonly name: string;
  readonly role: "init" | "sidecar" | "main";
  readonly restartPolicy: RestartPolicy;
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
  readonly owner?: { readonly kind: string; readonly uid: string } | undefined;
  readonly priority: number;
  readonly graceMs?: number | undefined;
  readonly hostNetwork: boolean;
  readonly hostPaths: readonly string[];
  /** Has a claim, or a volume that lives beyond this node. */
  readonly externalStorage: boolean;
  /** In the order declared, init containers first. Empty if only the runtime knows the pod. */
  readonly containers: readonly ContainerSpec[];
  readonly tierAnnotation?: string | undefined;
  readonly keep: boolean;
  /** How long the cluster leaves it on a node that is not Ready. Undefined if for ever, or unknown. */
  readonly notReadyToleranceMs?: number | undefined;
  readonly ip?: string | undefined;
  readonly started: boolean;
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
