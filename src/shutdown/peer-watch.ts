import { endsBy } from "../base/clock.ts";
import type { StepFilter } from "../model/leases.ts";
import { isBefore, isStanding, NODE_STEPS, type NodeStep, type StoppingStep } from "../plan/node-steps.ts";
import { joinMs } from "../plan/whole-cluster.ts";
import type { ShutdownBasis } from "./context.ts";
import { findPeers, type Sighting } from "./sightings.ts";

const PAUSE_MS = 400;
/** With more than a page of peers behind, the end is not near and every node asks. */
const CROWDED_PAUSE_MS = 800;
const IDLE_PAUSE_MS = 1000;
const CROWDED_IDLE_PAUSE_MS = 10_000;
/** A slow API is asked less often: for this share of the time at most. */
const BUSY_SHARE = 1 / 3;
const LONGEST_PAUSE_MS = 5000;
/** A single look that fails is no outage. */
const OUTAGE_MS = 3000;
/** After an outage, a peer's hanging write has to time out before its next one gets through. */
const RECOVERY_MS = 7000;

/**
 * What this node knows of the others that go down with it. It polls: a watch would send every node each of the others'
 * heartbeats. Where the peers fill more than a page, it asks only for those that it would wait for, until it finds one.
 */
export class PeerWatch {
  readonly #basis: ShutdownBasis;
  readonly #isCluster: boolean;
  #sightings = new Map<string, Sighting>();
  /** The step that this node waits to begin, or did last. */
  #interest: StoppingStep = "static";
  #look: { readonly startMs: number; readonly over: Promise<void> } | undefined;
  #last = { endMs: -Infinity, tookMs: 0, hasMore: false };
  #failingSinceMs: number | undefined;
  #isOverdue = false;
  #isForbidden = false;
  #recoveredAtMs = -Infinity;
  #isCrowded = false;
  #isJoining: boolean;
  #isClosed = false;
  #lagMs: number | undefined;
  #slowest: NodeStep | undefined;
  #hasSeenCompany = false;

  constructor(basis: ShutdownBasis) {
    this.#basis = basis;
    this.#isCluster = basis.record.declared?.cluster === true;
    this.#isJoining = this.#isCluster;
  }

  /** Whether a peer has been seen stopping. */
  get hasSeenCompany(): boolean {
    return this.#hasSeenCompany;
  }

  /** No peer that counted was before this step at the last look that worked. Undefined if none has. */
  get slowest(): NodeStep | undefined {
    return this.#slowest;
  }

  /** How long after the first of its peers this node began, within the join. Undefined if no look has worked. */
  get lagMs(): number | undefined {
    return this.#lagMs;
  }

  /** Until then, a cluster shutdown also waits for the peers in service. */
  get joinEndMs(): number {
    const { startMs, deadlineMs } = this.#basis.record;
    return startMs + joinMs(deadlineMs - startMs) - (this.#lagMs ?? 0);
  }

  /** The last look failed, the present one has been given up on, or the peers may not have been heard since an outage. */
  get isInDoubt(): boolean {
    return this.#failingSinceMs !== undefined || this.#isOverdue || this.#isRecovering;
  }

  get #isRecovering(): boolean {
    return this.#basis.ports.clock.nowMs() < this.#recoveredAtMs;
  }

  get isBlind(): boolean {
    const sinceMs = this.#failingSinceMs ?? this.#look?.startMs ?? Infinity;
    return this.#slowest === undefined || this.#basis.ports.clock.nowMs() - sinceMs >= OUTAGE_MS;
  }

  get pauseMs(): number {
    const { hasMore, tookMs } = this.#last;
    if (this.#failingSinceMs !== undefined) return this.#isForbidden ? LONGEST_PAUSE_MS : IDLE_PAUSE_MS;
    return Math.max(hasMore ? CROWDED_PAUSE_MS : PAUSE_MS, Math.min(LONGEST_PAUSE_MS, tookMs / BUSY_SHARE - tookMs));
  }

  /** The time in which every waiting peer has a look, if the API is as quick for them. */
  get roundMs(): number {
    return Math.max(CROWDED_PAUSE_MS, this.pauseMs) + Math.max(this.#last.tookMs, PAUSE_MS / 2);
  }

  /** Those that live and have yet to reach `step`. */
  behind(step: StoppingStep): Sighting[] {
    const nowMs = this.#basis.ports.clock.nowMs();
    return [...this.#sightings.values()].filter((peer) => nowMs < peer.liveUntilMs && isBefore(peer.step, step));
  }

  /** Whether that peer was still behind when it fell silent. */
  hasFallenSilent(node: string, step: StoppingStep): boolean {
    const peer = this.#sightings.get(node);
    return peer !== undefined && isBefore(peer.step, step) && this.#basis.ports.clock.nowMs() >= peer.liveUntilMs;
  }

  /** From now on the peers in service do not count. Returns those that did. */
  endJoin(): Sighting[] {
    const staying = this.behind("closing");
    this.#isJoining = false;
    for (const { node, step } of this.#sightings.values()) if (isStanding(step)) this.#sightings.delete(node);
    return staying;
  }

  /** Resolves when the look that is under way, if any, is over. */
  get presentLook(): Promise<void> {
    return this.#look?.over ?? Promise.resolve();
  }

  /**
   * Keeps the peers known, so that a node which is alone need not wait for a slow API to tell it so. After a failure it
   * pauses for 2 s and no longer, whatever Retry-After says: a node that is blind holds its pods up.
   */
  async keepLooking(): Promise<void> {
    const { ports, ended } = this.#basis;
    while (!ended.aborted && !this.#isClosed) {
      const pauseMs = Math.max(2 * this.pauseMs, this.#isCrowded ? CROWDED_IDLE_PAUSE_MS : IDLE_PAUSE_MS);
      const dueInMs = this.#last.endMs + pauseMs - ports.clock.nowMs();
      await (dueInMs > 0 ? ports.clock.sleep(dueInMs, ended) : this.#beginLook().over);
    }
  }

  close(): void {
    this.#isClosed = true;
  }

  /** Looks for the peers behind `step`, and gives the API until `capMs` after the request. One that has missed that gets no time. */
  async look(step: StoppingStep, capMs: number, untilMs: number): Promise<void> {
    const { ports, cancelled } = this.#basis;
    // In a crowd, a look that is under way may be for another step.
    const rounds = this.#look && this.#isCrowded && step !== this.#interest ? 2 : 1;
    this.#interest = step;
    for (let round = 0; round < rounds; round++) {
      const { startMs, over } = this.#beginLook();
      if (this.#last.tookMs >= capMs) return;
      const isOver = await endsBy(ports.clock, Math.min(untilMs, startMs + capMs), over, cancelled);
      if (!isOver && ports.clock.nowMs() >= startMs + capMs) this.#isOverdue = true;
    }
  }

  #beginLook(): { readonly startMs: number; readonly over: Promise<void> } {
    const { clock } = this.#basis.ports;
    const startMs = clock.nowMs();
    const conclude = (hasMore: boolean | undefined): void => {
      this.#look = undefined;
      this.#isOverdue = false;
      this.#last = { endMs: clock.nowMs(), tookMs: clock.nowMs() - startMs, hasMore: hasMore === true };
      this.#failingSinceMs = hasMore === undefined ? (this.#failingSinceMs ?? startMs) : undefined;
    };
    return (this.#look ??= { startMs, over: this.#read().then(conclude, () => conclude(undefined)) });
  }

  /** Says whether it left pages unread. Undefined without the reader role. */
  async #read(): Promise<boolean | undefined> {
    const { ports, ended } = this.#basis;
    const query = { leases: ports.leases, clock: ports.clock, earlier: this.#sightings, signal: ended };
    const interest = this.#interest;
    const found: Sighting[] = [];
    let [reach, unseen]: [StoppingStep, NodeStep] = ["static", this.#slowest ?? NODE_STEPS[0]];
    let hasMore = false;
    for (reach of this.#reachesFor(interest)) {
      const read = await findPeers(query, this.#filterUpTo(reach), interest);
      this.#isForbidden = !read;
      if (!read) return undefined;
      found.push(...read.found);
      hasMore = read.hasMore;
      this.#isCrowded ||= hasMore;
      if (!hasMore) unseen = reach;
      if (read.hasAwaited) break;
    }
    // The peers that began first are past the join's step, and tell how late this node is.
    if (this.#isCrowded && interest === "workloads")
      found.push(...((await findPeers(query, ["workloads"], "done"))?.found ?? []));

    const outOfReach = [...this.#sightings.values()].filter(({ step }) => !isBefore(step, reach));
    const counted = [...outOfReach, ...found].filter(({ step }) => this.#isJoining || !isStanding(step));
    this.#sightings = new Map(counted.map((peer) => [peer.node, peer]));
    this.#allowForOutage();
    this.#takeStock(this.#isRecovering ? (this.#slowest ?? NODE_STEPS[0]) : unseen);
    return hasMore;
  }

  /** The steps before which to look, in turn. That no peer is before the network must be known when the API goes. */
  #reachesFor(interest: StoppingStep): StoppingStep[] {
    if (!this.#isCrowded) return ["static"];
    const isEarly = isBefore(this.#slowest ?? NODE_STEPS[0], "network");
    return isEarly && isBefore("network", interest) ? ["network", interest] : [interest];
  }

  /** A silence that nobody could have broken does not count. */
  #allowForOutage(): void {
    const [sinceMs, nowMs] = [this.#failingSinceMs ?? Infinity, this.#basis.ports.clock.nowMs()];
    if (nowMs - sinceMs < OUTAGE_MS) return;
    this.#recoveredAtMs = nowMs + RECOVERY_MS;
    for (const peer of this.#sightings.values()) {
      if (peer.liveUntilMs > sinceMs)
        this.#sightings.set(peer.node, { ...peer, liveUntilMs: Math.max(peer.liveUntilMs, this.#recoveredAtMs) });
    }
  }

  #filterUpTo(reach: StoppingStep): StepFilter {
    const steps = NODE_STEPS.filter((step) => isBefore(step, reach) && (this.#isJoining || !isStanding(step)));
    return this.#isCluster && isBefore("workloads", reach) ? [...steps, "none"] : steps;
  }

  /** `unseen`: the earliest step at which a peer may be that the look has not shown. */
  #takeStock(unseen: NodeStep): void {
    const { startMs, deadlineMs } = this.#basis.record;
    const live = this.behind("done");
    this.#slowest = live.reduce((slowest, { step }) => (isBefore(step, slowest) ? step : slowest), unseen);
    this.#hasSeenCompany ||= live.some(({ step }) => !isStanding(step));
    const lagsMs = live.map(({ beganAtMs = startMs }) => startMs - beganAtMs);
    this.#lagMs = Math.floor(Math.min(joinMs(deadlineMs - startMs), Math.max(this.#lagMs ?? 0, ...lagsMs)));
  }
}
