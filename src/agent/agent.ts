import { once } from "node:events";
import { childAbort } from "../base/abort.ts";
import { endsBy, endsWithin } from "../base/clock.ts";
import { formatDuration } from "../base/duration.ts";
import { describeError, warnOf } from "../base/errors.ts";
import { keepTrying } from "../base/retry.ts";
import { whyDegraded } from "../model/concerns.ts";
import type { Ports } from "../model/ports.ts";
import type { Report, Trigger } from "../model/report.ts";
import type { AgentStatus } from "../model/status.ts";
import type { Watcher } from "../model/watcher.ts";
import { RELEASE_MS } from "../shutdown/bounds.ts";
import { modeOf } from "../shutdown/mode.ts";
import { inheritedRecord, newRecord } from "../shutdown/present-record.ts";
import { RecordKeeper } from "../shutdown/record.ts";
import { type CarryOver, runShutdown } from "../shutdown/run-shutdown.ts";
import { Arming, checkTaintPermission } from "./arming.ts";
import type { Drill, Rehearsed } from "./drill.ts";
import { keepWebhooksRead } from "./keep-webhooks.ts";
import { awaitReturn, refuseIfStopping, type Restored } from "./restore.ts";
import { Returns } from "./returns.ts";
import { ShutdownSignal } from "./shutdown-signal.ts";
import { type AgentState, statusOf } from "./state.ts";

const CHECK_INTERVAL_MS = 15_000;
const RETRY_INTERVAL_MS = 1000;
const RELEASE_RETRY_MS = 250;
const LAST_RETURN_CAP_MS = 10_000;
/** The longest that the notice of a shutdown's end holds the host up. */
const END_NOTICE_CAP_MS = 2000;

/** The agent's life: in service until the host shuts down, then the sequence, then back if the host stays up. */
export class Agent {
  readonly #ports: Ports;
  readonly #onStatus: (status: AgentStatus) => void;
  readonly #watcher: Watcher | undefined;
  readonly #arming: Arming;
  readonly #keeper: RecordKeeper;
  readonly #carryOver: CarryOver;
  readonly #host: ShutdownSignal;
  readonly #returns: Returns;
  #state: AgentState = { kind: "starting" };
  #toldInMidReturn = false;

  /** The first call of `onStatus` also means that the kubelet may start. */
  constructor(ports: Ports, onStatus: (status: AgentStatus) => void, watcher?: Watcher) {
    this.#ports = ports;
    this.#onStatus = onStatus;
    this.#watcher = watcher;
    this.#arming = new Arming(ports);
    this.#keeper = new RecordKeeper(ports);
    this.#carryOver = { keeper: this.#keeper, preStops: new Map() };
    this.#host = new ShutdownSignal(ports);
    this.#returns = new Returns(ports, this.#carryOver);
  }

  /** The lock is held, and neither a shutdown nor a drill has the node. */
  get isArmed(): boolean {
    return this.#state.kind === "armed" && this.#host.preparing === false;
  }

  /** Nothing is left to undo of the last shutdown or drill. */
  get isReturned(): boolean {
    return this.#keeper.current === undefined;
  }

  /** The start of the real shutdown whose sequence is running. */
  get underWay(): string | undefined {
    return this.#state.kind === "stopping" ? this.#state.record.startedAt : undefined;
  }

  /** Returns after `stop`. That cuts no shutdown short, and begins one only if the system is stopping, or in a drill's place. */
  async run(stop: AbortSignal): Promise<void> {
    const { daemonSet, logind, podWatch } = this.#ports;
    void podWatch.restart();
    await this.#keeper.load();
    this.#host.listen((announced) => this.#hear(announced));
    // With its lesser rights a deputy would warn of what the pod may do, and forget the webhooks that the pod has read.
    if (daemonSet?.role !== "deputy") {
      void checkTaintPermission(this.#ports, stop);
      void keepWebhooksRead(this.#ports, stop);
    }

    let systemStops = false;
    while (!stop.aborted && !systemStops) {
      const phase = childAbort(stop, this.#host.change);
      const wasPreparing = this.#host.preparing;
      if (wasPreparing === undefined) await this.#reachLogind(phase.signal);
      else if (wasPreparing) await this.#shutDown(phase.signal);
      else await this.#serve(phase.signal);
      phase.abort();
      if (this.#state.kind === "drilling") await this.#rehearse(this.#state, stop);
      // logind also takes a shutdown back when another, which bypassed it, has got there first.
      systemStops = wasPreparing === true && !this.#host.preparing && (await this.#host.isSystemStopping());
    }

    if (await (systemStops ? this.#coversBypass() : this.#isBypassed())) return this.#shutDownUnannounced();
    if (this.#host.announced !== undefined && this.#keeper.ofThisBoot?.drill) {
      await this.#settleBeforeExit(stop);
      if (await this.#isBypassed()) return this.#shutDownUnannounced();
    }
    // In mid-shutdown the lock is the sequence's to release: it cannot be taken again, and a successor may need it.
    if (this.#host.announced !== false) return;
    // The DaemonSet's agents pass the lock on to each other. Only the last one's cleanup releases it.
    const unlocked = daemonSet ? undefined : logind.unlock().catch(this.#warnOfLock);
    await Promise.all([unlocked, this.#returns.membership.withdraw()]);
  }

  /** Acts as on a cancel, whatever logind says, and starts the kubelet whoever stopped it. */
  async restore(): Promise<Restored> {
    const announcedBefore = this.#host.announced;
    await refuseIfStopping(this.#ports);
    if (announcedBefore === false && this.#host.announced)
      throw new Error("a shutdown has just begun; run restore again if the host is to stay up");
    this.#ports.log.info({}, "Asked to return the node to service");
    const next = this.#returns.askForNext();
    if (this.#state.kind === "drilling") this.#state.drill.cancel();
    this.#host.overrule();
    const { returned } = await next;
    await awaitReturn(this.#ports, returned);
    return { shutdownPending: this.#host.announced === true };
  }

  /** Neither a shutdown nor a drill has the node, or is still letting go of it. */
  get isIdle(): boolean {
    return !this.#host.announced && this.#state.kind !== "drilling" && this.#state.kind !== "stopping";
  }

  /** Call after the settings have changed, which they may only while `isIdle`. A new status follows. */
  rearm(until: AbortSignal): void {
    this.#arming.forgetLimit();
    void checkTaintPermission(this.#ports, until);
    this.#host.interrupt();
  }

  /** Throws, with the cause, unless a drill may begin now. */
  refuseDrill(): void {
    if (this.#ports.settings.observeOnly)
      throw new Error("the agent only observes, and a drill stops pods; remove observeOnly, and reload the agent");
    if (this.#host.announced) throw new Error("the host is shutting down");
    if (this.#state.kind === "drilling")
      throw new Error("a drill is under way; wait for it, or end it with the restore command");
    if (!this.isArmed) throw new Error("the agent is not armed; the doctor command says why");
    if (!this.isReturned)
      throw new Error("the node is not back in service after the last shutdown or drill; the restore command says why");
  }

  /** Resolves when the drill has let go of the node. Throws only as `refuseDrill`. */
  async drill(drill: Drill): Promise<Rehearsed> {
    this.refuseDrill();
    return new Promise((onEnd) => {
      this.#state = { kind: "drilling", drill, onEnd };
      this.#host.interrupt();
    });
  }

  /** Without the brake, a pod stops together with the other pods and the runtime. A sequence would only hold the host up. */
  async #coversBypass(): Promise<boolean> {
    return this.#state.kind !== "done" && (await this.#ports.daemonSet?.isHeldBack()) !== false;
  }

  async #isBypassed(): Promise<boolean> {
    return (await this.#coversBypass()) && this.#host.isSystemStopping();
  }

  #hear(announced: boolean): void {
    if (announced && this.#state.kind === "drilling") this.#state.drill.displace();
    if (announced && this.#state.kind === "stopping") this.#state.displace();
    if (this.#state.kind !== "starting") this.#noteAnnouncement(announced ? this.#host.announcedAtMs : undefined);
    else if (!announced) this.#state = { kind: "between" };
  }

  /** A shutdown announced while a cancelled one winds down has no record yet, but logind's timer is running. */
  #noteAnnouncement(announcedAgainMs: number | undefined): void {
    const record = this.#keeper.ofThisBoot;
    if (!record?.over || record.announcedAgainMs === announcedAgainMs) return;
    this.#keeper.amend({ announcedAgainMs });
  }

  async #reachLogind(until: AbortSignal): Promise<void> {
    await this.#ports.logind.refresh().catch((error: unknown) => {
      if (this.#state.kind !== "starting") return;
      this.#state = { kind: "starting", problem: describeError(error) };
      this.#tellStatus();
    });
    await this.#ports.clock.sleep(RETRY_INTERVAL_MS, until);
  }

  /** Returns the node to service, and keeps it armed. */
  async #serve(until: AbortSignal): Promise<void> {
    this.#state = { kind: "between" };
    this.#noteAnnouncement(undefined);
    const { returned } = await this.#returns.begin(until);
    void returned.then((complete) => complete && this.#watcher?.returned());
    void returned.then((complete) => complete && this.#toldInMidReturn && this.#tellStatus());
    while (!until.aborted) {
      await this.#arm(until);
      await this.#ports.clock.sleep(this.isArmed ? CHECK_INTERVAL_MS : RETRY_INTERVAL_MS, until);
    }
    this.#enterUnlessDrilling({ kind: "between" });
    await returned;
  }

  /** An agent that is stopped in mid-drill may have no successor: it returns the node, or shuts it down if that is due. */
  async #settleBeforeExit(stop: AbortSignal): Promise<void> {
    let change: AbortSignal;
    do {
      change = this.#host.change;
      await (this.#host.preparing ? this.#shutDown(stop) : this.#returnBriefly(change));
    } while (change.aborted);
  }

  async #returnBriefly(until: AbortSignal): Promise<void> {
    this.#state = { kind: "between" };
    const patience = childAbort(until);
    const returning = this.#returns.begin(patience.signal, true).then(({ returned }) => returned);
    await endsWithin(this.#ports.clock, LAST_RETURN_CAP_MS, returning);
    patience.abort();
  }

  async #arm(until: AbortSignal): Promise<void> {
    try {
      await this.#ports.logind.refresh();
      if (until.aborted) return;
      if (this.#enterUnlessDrilling({ kind: "armed", limitMs: await this.#arming.arm() })) this.#tellStatus();
    } catch (error) {
      this.#enterUnlessDrilling({ kind: "unarmed", problem: describeError(error) });
      if (!until.aborted) this.#tellStatus();
    }
  }

  /** `stop` cancels the drill, or displaces it if the whole system is stopping. */
  async #rehearse({ drill, onEnd }: AgentState & { kind: "drilling" }, stop: AbortSignal): Promise<void> {
    this.#tellStatus();
    const endEarly = (): void =>
      void this.#host.isSystemStopping().then((stopping) => (stopping ? drill.displace() : drill.cancel()));
    if (stop.aborted) drill.cancel();
    stop.addEventListener("abort", endEarly);
    const report = await this.#host.followDuring(() =>
      drill.execute(this.#ports, this.#carryOver, this.#arming.lastLimitMs),
    );
    stop.removeEventListener("abort", endEarly);
    this.#state = { kind: "between" };

    // Also after a displacement: that shutdown may have been called off before its sequence could begin.
    void this.#ports.podWatch.restart();
    const returned = drill.wasDisplaced ? Promise.resolve() : this.#returns.askForNext().then((next) => next.returned);
    onEnd({ report, returned });
  }

  /** Takes the shutdown's steps, then waits for the host to go down or for a cancel. */
  async #shutDown(until: AbortSignal): Promise<void> {
    const { clock, logind, podWatch } = this.#ports;
    const cancelled = this.#host.change;
    await this.#host.followDuring(async () => {
      const trigger = this.#state.kind === "starting" ? "already-preparing" : "logind";
      const report = await this.#stopNode(trigger, this.#host.announcedAtMs, cancelled);
      // After a cancel the lock is kept: the next shutdown may have been announced already, and it gets no new one.
      if (cancelled.aborted) return;
      // The unit is ready only at its first status, and the release may take many tries.
      if (!report) this.#tellStatus();
      await keepTrying(clock, RELEASE_RETRY_MS, until, () => logind.unlock(), this.#warnOfLock);
      if (report) this.#tellStatus();
      if (!until.aborted) await once(until, "abort");
    });
    if (cancelled.aborted) void podWatch.restart();
  }

  /** systemd stops neither the containers nor what the agent needs until the agent has exited. No lock is involved. */
  async #shutDownUnannounced(): Promise<void> {
    await this.#stopNode("bypassed-logind", Math.floor(this.#ports.clock.nowMs()), childAbort().signal);
  }

  /** Returns no report if an earlier process has done it all. */
  async #stopNode(trigger: Trigger, startMs: number, cancelled: AbortSignal): Promise<Report | undefined> {
    const { clock, log, settings } = this.#ports;
    const inherited =
      this.#state.kind === "starting" ? await inheritedRecord(this.#ports, this.#keeper.ofThisBoot) : undefined;
    this.#state = inherited?.released ? { kind: "done", report: undefined } : { kind: "between" };
    if (inherited?.released) return undefined;

    const record = inherited ?? (await newRecord(this.#ports, trigger, startMs, this.#arming.lastLimitMs));
    const mode = modeOf(record, settings);
    const window = formatDuration(record.deadlineMs - record.startMs);
    log.info({ trigger: record.trigger, window }, "The host is shutting down");
    const displaced = childAbort();
    this.#state = { kind: "stopping", record, mode, displace: () => void (cancelled.aborted && displaced.abort()) };
    this.#tellStatus();
    this.#watcher?.begun(record);
    const report = await runShutdown(this.#ports, this.#carryOver, {
      record,
      mode,
      cancelled,
      displaced: displaced.signal,
    });
    const toldByMs = Math.min(clock.nowMs() + END_NOTICE_CAP_MS, record.deadlineMs - RELEASE_MS);
    if (this.#watcher) await endsBy(clock, toldByMs, this.#watcher.ended(report), cancelled);
    this.#state = cancelled.aborted ? { kind: "between" } : { kind: "done", report };
    const { outcome, durationMs, problems } = report;
    const fields = { outcome, why: whyDegraded(report), took: formatDuration(durationMs), problems: problems.length };
    if (!cancelled.aborted) log.info(fields, "Done; releasing the lock");
    return report;
  }

  /** A drill may be accepted while the lock is being checked. Says whether the state was entered. */
  #enterUnlessDrilling(state: AgentState): boolean {
    if (this.#state.kind !== "drilling") this.#state = state;
    return this.#state === state;
  }

  #tellStatus(): void {
    const status = statusOf(this.#state, this.#ports.settings, this.#returns.stuck);
    if (!status) return;
    this.#toldInMidReturn = "stuckReturn" in status || !this.isReturned;
    this.#onStatus(status);
  }

  readonly #warnOfLock = (error: unknown): void => warnOf(this.#ports.log, "The lock was not released")(error);
}
