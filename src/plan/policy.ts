import type { Hook } from "./hooks.ts";
import type { Selector } from "./selector.ts";

export const TIERS = ["workloads", "volumes", "storage", "network", "static", "etcd"] as const;
export const POD_TIERS = ["workloads", "storage", "network", "static", "etcd"] as const;
export const LATER_TIERS = ["volumes", "storage", "network", "static", "etcd"] as const;

export type Tier = (typeof TIERS)[number];
export type PodTier = (typeof POD_TIERS)[number];
export type LaterTier = (typeof LATER_TIERS)[number];

/** The priority of system-cluster-critical, from which the kubelet counts a pod as critical. */
export const CRITICAL_PRIORITY = 2_000_000_000;

export interface PriorityGroup {
  readonly priority: number;
  readonly periodMs: number;
}

/** It says at least one of `tier` and `restartInPlace`. For each, the first matching rule that says it counts. */
export interface Rule {
  readonly namespace?: string | undefined;
  readonly selector: Selector;
  readonly tier?: PodTier | undefined;
  readonly restartInPlace?: boolean | undefined;
}

/** The settings that decide order and time. */
export interface Policy {
  /** Ascending, and never empty. */
  readonly priorityGroups: readonly PriorityGroup[];
  readonly tierPeriodsMs: Readonly<Record<LaterTier, number>>;
  readonly rules: readonly Rule[];
  readonly keepTerminatedPods: boolean;
  readonly hooks: readonly Hook[];
}

/** What placement needs to know of the node. */
export interface Site {
  readonly kubeletRootDir: string;
  readonly agentPodUid?: string | undefined;
}
