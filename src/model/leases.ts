/** What the agents tell each other, each on its own node's Lease. */
import type { NodeStep } from "../plan/node-steps.ts";

export interface StepNote {
  readonly budgetMs: number;
  /** Its shutdown was declared to be the whole cluster's. */
  readonly cluster?: boolean | undefined;
  /** Since its shutdown began, or at least since that of the first peer that it knows of. */
  readonly elapsedMs?: number | undefined;
  /** Of a node in service: since its boot. */
  readonly upMs?: number | undefined;
}

/** The last write of one kind to a Lease. */
export interface LastWrite {
  /** Differs after each. */
  readonly stamp: string;
  /** By the API server's clock, to the second, so the nodes' clocks do not matter. */
  readonly agoMs: number;
}

export interface PeerLease {
  readonly node: string;
  /** Undefined if no agent has said one that this version knows. */
  readonly step: NodeStep | undefined;
  readonly note: Partial<StepNote>;
  /** Of the step. A kubelet's renewal keeps the step, and does not count here. */
  readonly said: LastWrite;
  readonly renewed: LastWrite;
  /** And not by the kubelet, so that is stopped. */
  readonly isRenewedByAgent: boolean;
  readonly durationMs: number;
}

/** "none" stands for the Leases that have no step. */
export type StepFilter = readonly (NodeStep | "none")[];

/** Small, as in a large cluster every node asks at once, and one peer to wait for is enough. */
export const LEASE_PAGE_SIZE = 16;

export interface LeasePage {
  readonly leases: readonly PeerLease[];
  /** Set if there may be more. */
  readonly next?: string | undefined;
  /** The wall clock of the API server, if it told. */
  readonly serverTimeMs?: number | undefined;
}

/** One attempt each. They throw a Refusal, or anything else for a fault that may pass. */
export interface Leases {
  /** A step of a shutdown also renews the Lease, as the kubelet no longer does. */
  say(step: NodeStep, note: StepNote, signal: AbortSignal): Promise<void>;
  withdraw(signal: AbortSignal): Promise<void>;
  /** A page of the other nodes' Leases that are at one of `steps`. Undefined without the reader role. */
  list(steps: StepFilter, page: string | undefined, signal: AbortSignal): Promise<LeasePage | undefined>;
}
