/** "skip": the check does not apply here, or what it needs is missing and another check says so. */
export const RESULTS = ["pass", "warn", "fail", "skip"] as const;
export type Result = (typeof RESULTS)[number];

export interface Finding {
  /** Stable: scripts and alerts name it. */
  readonly id: string;
  readonly result: Result;
  readonly message: string;
  /** What to do, for a warning or a failure. */
  readonly fix?: string | undefined;
}
