/**
 * On SIGTERM, CloudNativePG waits `smartShutdownTimeout` for clients to leave, and only then shuts PostgreSQL down fast.
 * The pod shows the Cluster's `stopDelay` as its grace, but not that setting.
 * Source: docs/src/instance_manager.md and pkg/management/postgres/instance.go in cloudnative-pg/cloudnative-pg.
 */
import { groupBy } from "./group.ts";
import type { Plan, PlannedPod } from "./plan.ts";
import { podName } from "./pod.ts";

export const DEFAULT_SMART_SECONDS = 180;
/** The least that its manual wants left for the fast shutdown. */
export const FAST_SECONDS = 15;

/** A Cluster that may be killed while it still waits for its clients. */
export interface SlowDatabase {
  readonly namespace: string;
  /** Undefined if its pods do not tell. */
  readonly cluster: string | undefined;
  /** As namespace/name. */
  readonly pods: readonly string[];
  /** The least that is certain for one of them. */
  readonly graceMs: number;
  /** A `smartShutdownTimeout` that fits it. */
  readonly smartSeconds: number;
}

export function slowDatabases({ stages }: Plan): SlowDatabase[] {
  const instances = stages.flatMap(({ pods }) => pods).filter(mayBeKilledWaiting);
  const clusterOf = ({ pod }: PlannedPod): string | undefined => pod.labels["cnpg.io/cluster"] ?? pod.owner?.name;
  const keyOf = (entry: PlannedPod): string => `${entry.pod.namespace}/${clusterOf(entry) ?? entry.pod.name}`;
  const clusters = [...groupBy(instances, keyOf)].sort(([a], [b]) => (a < b ? -1 : 1));
  return clusters.map(([, own]) => {
    const last = own.at(-1) ?? own[0];
    const graceMs = Math.min(...own.map((entry) => entry.graceMs));
    const graceSeconds = graceMs / 1000;
    return {
      namespace: last.pod.namespace,
      cluster: clusterOf(last),
      pods: own.map(({ pod }) => podName(pod)).sort(),
      graceMs,
      // Before 1.23.4, 0 stands for the default.
      smartSeconds: Math.max(1, Math.floor(Math.min(graceSeconds / 2, graceSeconds - FAST_SECONDS))),
    };
  });
}

/** Every version that has the setting gives its instances this label. Poolers have another value, and Jobs none. */
function mayBeKilledWaiting({ pod, graceMs }: PlannedPod): boolean {
  const coveredFromMs = Math.min(pod.graceMs ?? 0, (DEFAULT_SMART_SECONDS + FAST_SECONDS) * 1000);
  return pod.labels["cnpg.io/podRole"] === "instance" && graceMs < coveredFromMs;
}
