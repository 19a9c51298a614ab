import { CSI, VOLUME_SERVERS } from "./any-storage.ts";
import type { AddOn } from "./entry.ts";
import { NETWORKS } from "./network.ts";
import { KUBEVIRT, LOGS, VELERO } from "./others.ts";
import { STORAGE_SYSTEMS } from "./storage.ts";

/**
 * The first role that matches counts. Stopping too late is the harmless mistake, so the network comes before storage,
 * and a driver before an NFS server or a log shipper that it may have built in. Whatever mounts the kubelet's folders
 * without being a driver must come before `CSI`.
 */
export const CATALOGUE: readonly AddOn[] = [
  ...NETWORKS,
  ...STORAGE_SYSTEMS,
  KUBEVIRT,
  VELERO,
  CSI,
  VOLUME_SERVERS,
  LOGS,
];

/** Whether a pod with a volume of this CSI driver has to end for good, even in a cluster shutdown. */
export function needsDetach(driver: string): boolean {
  return CATALOGUE.some(({ detachingDriver }) => detachingDriver === driver);
}
