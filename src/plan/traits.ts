/**
 * How a pod mounts a host path, from the least to the most that it can do there. With "follows" it sees the host's
 * later mounts (`HostToContainer`), and with "shares" the host also sees its own (`Bidirectional`).
 */
export const MOUNT_MODES = ["reads", "follows", "writes", "shares"] as const;

export type MountMode = (typeof MOUNT_MODES)[number];

/** What a pod's spec shows of its job, whatever its labels say. It is written to disk, and holds no secret. */
export interface Traits {
  /** Those that its containers declare. */
  readonly ports: readonly number[];
  readonly privileged: boolean;
  /** Those that a container adds, without `CAP_`. */
  readonly capabilities: readonly string[];
  /** Of the main containers and then the sidecars: the last part of each repository's name, without a tag. */
  readonly images?: readonly string[] | undefined;
  /** A host path that is not listed counts as "writes". */
  readonly mounts?: readonly { readonly path: string; readonly mode: MountMode }[] | undefined;
  /** The hosts that its inline NFS and iSCSI volumes name, without a port. */
  readonly volumeServers?: readonly string[] | undefined;
}
