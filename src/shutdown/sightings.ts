import type { Clock } from "../base/clock.ts";
import type { Leases, PeerLease, StepFilter } from "../model/leases.ts";
import { isBefore, isStanding, type NodeStep } from "../plan/node-steps.ts";

/** A peer that gives no sign for this long is dead or hangs, and nobody waits for it. */
export const SILENCE_MS = 15_000;
/** A kubelet renews four times in its Lease's duration. */
const KUBELETS_SILENCE = 1.5 / 4;

export interface Sighting {
  readonly node: string;
  readonly step: NodeStep;
  /** When its shutdown began, on this node's clock, if that is the whole cluster's. */
  readonly beganAtMs: number | undefined;
  /** Until when it counts without another sign. */
  readonly liveUntilMs: number;
  readonly stamp: string;
  readonly seenAtMs: number;
}

/** Only the kubelet's renewals vouch for a node in service, and only the agent's own writes for a step of a shutdown. */
export function sight(lease: PeerLease, earlier: Sighting | undefined, nowMs: number): Sighting | undefined {
  // An agent that knows no steps still renews the Lease while it stops its pods.
  const step = lease.step ?? (lease.isRenewedByAgent ? "workloads" : undefined);
  if (step === undefined) return undefined;
  const isOwnWord = lease.step !== undefined && !isStanding(step);
  const { stamp, agoMs } = isOwnWord ? lease.said : lease.renewed;
  if (stamp === earlier?.stamp) return { ...earlier, step, seenAtMs: nowMs };

  // A change since the last look outranks the stamp's age: two API servers' clocks may differ.
  const writtenAtMs = Math.max(nowMs - agoMs, earlier?.seenAtMs ?? -Infinity);
  const silenceMs = isStanding(step) ? Math.max(SILENCE_MS, lease.durationMs * KUBELETS_SILENCE) : SILENCE_MS;
  const { cluster, elapsedMs } = lease.note;
  const beganAtMs = isOwnWord && cluster && elapsedMs !== undefined ? writtenAtMs - elapsedMs : undefined;
  return { node: lease.node, step, beganAtMs, liveUntilMs: writtenAtMs + silenceMs, stamp, seenAtMs: nowMs };
}

export interface PeerQuery {
  readonly leases: Leases;
  readonly clock: Clock;
  /** By node. */
  readonly earlier: ReadonlyMap<string, Sighting>;
  readonly signal: AbortSignal;
}

export interface FoundPeers {
  readonly found: readonly Sighting[];
  readonly hasAwaited: boolean;
  readonly hasMore: boolean;
}

/** Reads the peers at `steps`, up to the first page with a live one before `goal`. Undefined without the reader role. */
export async function findPeers(
  { leases, clock, earlier, signal }: PeerQuery,
  steps: StepFilter,
  goal: NodeStep,
): Promise<FoundPeers | undefined> {
  const found: Sighting[] = [];
  for (let next: string | undefined; ;) {
    const page = await leases.list(steps, next, signal);
    if (!page) return undefined;
    const nowMs = clock.nowMs();
    found.push(...page.leases.flatMap((lease) => sight(lease, earlier.get(lease.node), nowMs) ?? []));
    const hasAwaited = found.some((peer) => nowMs < peer.liveUntilMs && isBefore(peer.step, goal));
    next = page.next;
    if (hasAwaited || next === undefined) return { found, hasAwaited, hasMore: next !== undefined };
  }
}
