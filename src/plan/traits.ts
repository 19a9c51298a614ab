/** What a pod's spec shows of its job, whatever its labels say. It is written to disk, and holds no secret. */
export interface Traits {
  /** Those that its containers declare. */
  readonly ports: readonly number[];
  readonly privileged: boolean;
  /** Those that a container adds, without `CAP_`. */
  readonly capabilities: readonly string[];
}
