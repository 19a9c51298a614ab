import type { PodRef } from "../plan/pod.ts";
import type { Tier } from "../plan/policy.ts";

export const TRIGGERS = ["logind", "already-preparing"] as const;
export type Trigger = (typeof TRIGGERS)[number];

export type Outcome = "clean" | "degraded" | "cancelled";
export type HookResult = "ok" | "failed" | "timeout";

export interface ContainerReport {
  readonly name: string;
  readonly exitCode: number;
  readonly killed: boolean;
  readonly hook?: HookResult | undefined;
}

/** "waiting" and "stopping" are where a pod stood when the shutdown ended without it. */
export type PodResult = "waiting" | "stopping" | "terminated" | "finished" | "rejected" | "left";

export interface PodReport extends PodRef {
  readonly result: PodResult;
  readonly tier?: Tier | undefined;
  readonly reason?: string | undefined;
  readonly wantedGraceMs?: number | undefined;
  readonly graceMs?: number | undefined;
  readonly startMs?: number | undefined;
  readonly endMs?: number | undefined;
  readonly containers?: readonly ContainerReport[] | undefined;
  /** What became of the final status. */
  readonly api?: "acknowledged" | "gone" | "refused" | "unconfirmed" | undefined;
  readonly sandboxStopped?: boolean | undefined;
}

export interface StageReport {
  readonly tier: Tier;
  readonly priority?: number | undefined;
  readonly periodMs: number;
  readonly pods: number;
  readonly startMs?: number | undefined;
  readonly endMs?: number | undefined;
}

export interface Problem {
  readonly step: string;
  readonly pod?: string | undefined;
  readonly message: string;
}

/** A stored format: later versions must open it whole. `startMs` and `endMs` count from `startedAt`. */
export interface Report {
  readonly agentVersion: string;
  readonly node: string;
  readonly bootId: string;
  readonly trigger: Trigger;
  readonly observeOnly: boolean;
  readonly outcome: Outcome;
  readonly startedAt: string;
  readonly durationMs: number;
  readonly budgetMs: number;
  readonly windowMs: number;
  readonly stages: readonly StageReport[];
  readonly pods: readonly PodReport[];
  readonly problems: readonly Problem[];
}
