import type { Pod } from "./pod.ts";

/** The exit codes of a container that SIGKILL or SIGTERM has ended. */
const SIGNAL_EXIT_CODES = [137, 143];

export interface FailureRule {
  readonly action: string;
  /** Whether it matches every pod that a shutdown ends. */
  readonly onDisruption: boolean;
  readonly onExitCodes?: { readonly operator: string; readonly values: readonly number[] } | undefined;
}

/** How a Job takes the failure of its pods. */
export interface JobTerms {
  readonly backoffLimit: number;
  readonly backoffLimitPerIndex?: number | undefined;
  readonly failed: number;
  readonly rules: readonly FailureRule[];
}

/** Whether the Job can fail for good if a shutdown ends `pods`, which are its own. The first rule that matches counts. */
export function mayFailForGood(job: JobTerms, pods: readonly Pod[]): boolean {
  let mayBeCounted = false;
  for (const { action, onDisruption, onExitCodes } of job.rules) {
    const onSignal = SIGNAL_EXIT_CODES.some(
      (code) => onExitCodes && onExitCodes.values.includes(code) === (onExitCodes.operator === "In"),
    );
    if (!onDisruption && !onSignal) continue;
    if (action === "FailJob" || action === "FailIndex") return true;
    mayBeCounted ||= action !== "Ignore";
    // A rule on exit codes lets a pod that exits 0 go on to the later rules.
    if (onDisruption) return mayBeCounted && exceedsLimit(job, pods);
  }
  return exceedsLimit(job, pods);
}

function exceedsLimit(
  { backoffLimit, backoffLimitPerIndex = Infinity, failed }: JobTerms,
  pods: readonly Pod[],
): boolean {
  return (
    failed + pods.length > backoffLimit ||
    pods.some(({ jobIndexFailures = 0 }) => jobIndexFailures >= backoffLimitPerIndex)
  );
}
