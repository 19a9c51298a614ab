import type { Pod } from "../plan/pod.ts";
import { FLOORS_MS } from "./bounds.ts";
import { CONTROLLER_LAG_MS, type Traffic } from "./traffic.ts";

/** What the pods of one tier share. */
export interface Turn {
  readonly stageEndMs: number;
  readonly lastKillMs: number;
  /** Not even the short cap on the API, or the lead for the endpoints, holds a pod's signal back past this. */
  readonly lastWithdrawalMs: number;
  /** Until then the runtime is asked about a container that it still lists as running. */
  readonly lastAskMs: number;
  readonly mayCarryApi: boolean;
  /** Absent if the whole cluster goes down, and where the API has stopped or may stop with the pods. */
  readonly traffic: Traffic | undefined;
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

/** Until then a pod can be kept waiting, and still have its whole grace within the tier. */
export function latestBeginMs({ graceMs = Infinity }: Pod, { stageEndMs }: Turn): number {
  return stageEndMs - Math.max(graceMs, FLOORS_MS) - CONTROLLER_LAG_MS;
}
