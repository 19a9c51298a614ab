import type { Pod } from "../plan/pod.ts";

/** What the pods of one tier share. */
export interface Turn {
  readonly stageEndMs: number;
  readonly lastKillMs: number;
  /** Not even the short cap on the API, or the lead for the endpoints, holds a pod's signal back past this. */
  readonly lastWithdrawalMs: number;
  readonly mayCarryApi: boolean;
  /** After it, a turn that has not got under way is no longer tried. */
  readonly calledOff: AbortSignal;
}

/**
 * The API may go down with such a pod, and the returning kubelet rewrites a mirror's status anyway. So its writes
 * get one try, and are neither waited for, missed nor reported as problems.
 */
export function takesApiAlong(pod: Pod, turn: Turn): boolean {
  return pod.source === "mirror" && turn.mayCarryApi;
}
