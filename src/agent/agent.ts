import { once } from "node:events";
import { childAbort } from "../base/abort.ts";
import { endsWithin } from "../base/clock.ts";
import { formatDuration } from "../base/duration.ts";
import { describeError, warnOf } from "../base/errors.ts";
import type { Ports } from "../model/ports.ts";
import type { Report, Trigger } from "../model/report.ts";
import type { AgentStatus } from "../model/status.ts";
import { budgetMs } from "../plan/budget.ts";
import { inheritedRecord, newRecord } from "../shutdown/present-record.ts";
import { RecordKeeper } from "../shutdown/record.ts";
import { runShutdown, type CarryOver } from "../shutdown/sequence.ts";
import { Arming, checkTaintPermission } from "./arming.ts";
import type { Drill } from "./drill.ts";
import { DrillSlot, type Rehearsed } from "./drill-slot.ts";
import { awaitReturn, refuseIfStopping, type Restored } from "./restore.ts";
import { Returns } from "./returns.ts";
import { ShutdownSignal } from "./shutdown-signal.ts";

const CHECK_INTERVAL_MS = 15_000;
const RETRY_INTERVAL_MS = 1000;
const RELEASE_RETRY_MS = 250;
const LAST_RETURN_CAP_MS = 10_000;

/** The agent's life: in service until the host shuts down, then the sequence, then back if the host stays up. */
export class Agent {
  readonly #ports: Ports;
  readonly #onStatus: (status: AgentStatus) => void;
  readonly #arming: Arming;
  readonly #keeper: RecordKeeper;
  readonly #carryOver: CarryOver;
  readonly #host: ShutdownSignal;
  readonly #returns: Returns;
  readonly #slot: DrillSlot;
  /** This process has seen no time without a shutdown, so the record that it found may be that of the present one. */
  #joinedLate = true;
  /** The present shutdown has had its sequence. */
  #done = false;
  #limitMs: number | undefined;
  #armed = false;
  #underWay: string | undefined;

  /** The first call of `onStatus` also means that the kubelet may start. */
  constructor(ports: Ports, onStatus: (status: AgentStatus) => void) {
    this.#ports = ports;
    this.#onStatus = onStatus;
    this.#arming = new Arming(ports);
    this.#keeper = new RecordKeeper(ports);
    this.#carryOver = { keeper: this.#keeper, preStops: new Map() };
    this.#host = new ShutdownSignal(ports);
    this.#returns = new Returns(ports, this.#carryOver);
    this.#slot = new DrillSlot(ports, this.#carryOver, this.#host, this.#returns);
  }

  /** The lock is held, and neither a shutdown nor a drill has the node. */
  get isArmed(): boolean {
    return this.#armed && this.#host.preparing === false;
  }

  /** Nothing is left to undo of the last shutdown or drill. */
  get isReturned(): boolean {
    return this.#keeper.current === undefined;
  }

  /** The start of the real shutdown whose sequence is running. */
  get underWay(): string | undefined {
    return this.#underWay;
  }

  /** Returns after `stop`. That cuts no shutdown short, and begins one only if the system is stopping, or in a drill's place. */
  async run(stop: AbortSignal): Promise<void> {
    const { logind, podWatch } = this.#ports;
    void podWatch.restart();
    await this.#keeper.load();
    this.#host.listen((announced) => this.#hear(announced));
    void checkTaintPermission(this.#ports, stop);

    let systemStops = false;
    while (!stop.aborted && !systemStops) {
      const phase = childAbort(stop, this.#host.change);
      const wasPreparing = this.#host.preparing;
      if (wasPreparing === undefined) await this.#reachLogind(phase.signal);
      else if (wasPreparing) await this.#shutDown(phase.signal);
      else await this.#serve(phase.signal);
      phase.abort();
      if (this.#slot.drill) {
        this.#onStatus({ kind: "drilling" });
        await this.#slot.execute(stop, this.#limitMs);
      }
      // logind also takes a shutdown back when another, which bypassed it, has got there first.
      systemStops = wasPreparing === true && !this.#host.preparing && (await this.#host.isSystemStopping());
    }

    if (systemStops ? this.#coversBypass : await this.#isBypassed()) return this.#shutDownUnannounced();
    if (this.#host.announced !== undefined && this.#keeper.ofThisBoot?.drill) {
      await this.#settleBeforeExit(stop);
      if (await this.#isBypassed()) return this.#shutDownUnannounced();
    }
    // In mid-shutdown the lock is the sequence's to release: it cannot be taken again, and a successor may need it.
    if (this.#host.announced === false) await logind.unlock().catch(this.#warn("The lock was not released"));
  }

  /** Acts as on a cancel, whatever logind says, and starts the kubelet whoever stopped it. */
  async restore(): Promise<Restored> {
    const announcedBefore = this.#host.announced;
    await refuseIfStopping(this.#ports);
    if (announcedBefore === false && this.#host.announced)
      throw new Error("a shutdown has just begun; run restore again if the host is to stay up");
    this.#ports.log.info({}, "Asked to return the node to service");
    const next = this.#returns.askForNext();
    this.#slot.drill?.cancel();
    this.#host.overrule();
    const { returned } = await next;
    await awaitReturn(this.#ports, returned);
    return { shutdownPending: this.#host.announced === true };
  }

  /** Neither a shutdown nor a drill has the node, or is still letting go of it. */
  get isIdle(): boolean {
    return !this.#host.announced && !this.#slot.drill && this.#underWay === undefined;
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
      throw new Error("the agent only observes, and a drill stops pods; remove observeOnly, and restart the agent");
    if (this.#host.announced) throw new Error("the host is shutting down");
    if (this.#slot.drill) throw new Error("a drill is under way; wait for it, or end it with the restore command");
    if (!this.isArmed) throw new Error("the agent is not armed; the doctor command says why");
    if (!this.isReturned)
      throw new Error("the node has not returned from the last shutdown or drill; the restore command says why");
  }

  /** Resolves when the drill has let go of the node. Throws only as `refuseDrill`. */
  async drill(drill: Drill): Promise<Rehearsed> {
    this.refuseDrill();
    const rehearsed = this.#slot.accept(drill);
    this.#host.interrupt();
    return rehearsed;
  }

  /** systemd stops a pod together with the other pods and the runtime. A sequence there would only hold the host up. */
  get #coversBypass(): boolean {
    return !this.#done && this.#ports.site.agentPodUid === undefined;
  }

  async #isBypassed(): Promise<boolean> {
    return this.#coversBypass && this.#host.isSystemStopping();
  }

  #hear(announced: boolean): void {
    if (announced) this.#slot.drill?.displace();
    if (!this.#joinedLate) this.#noteAnnouncement(announced ? this.#host.announcedAtMs : undefined);
    this.#joinedLate &&= announced;
  }

  /** A shutdown announced while a cancelled one winds down has no record yet, but logind's timer is running. */
  #noteAnnouncement(announcedAgainMs: number | undefined): void {
    const record = this.#keeper.ofThisBoot;
    if (!record?.over || record.announcedAgainMs === announcedAgainMs) return;
    this.#keeper.amend({ announcedAgainMs });
  }

  async #reachLogind(until: AbortSignal): Promise<void> {
    await this.#ports.logind
      .refresh()
      .catch((error: unknown) => this.#onStatus({ kind: "unarmed", problem: describeError(error) }));
    await this.#ports.clock.sleep(RETRY_INTERVAL_MS, until);
  }

  /** Returns the node to service, and keeps it armed. */
  async #serve(until: AbortSignal): Promise<void> {
    this.#done = this.#joinedLate = false;
    this.#noteAnnouncement(undefined);
    const { returned } = await this.#returns.begin(until);
    while (!until.aborted) {
      await this.#arm(until);
      await this.#ports.clock.sleep(this.#armed ? CHECK_INTERVAL_MS : RETRY_INTERVAL_MS, until);
    }
    this.#armed = false;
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
    this.#done = false;
    const patience = childAbort(until);
    const returning = this.#returns.begin(patience.signal).then(({ returned }) => returned);
    await endsWithin(this.#ports.clock, LAST_RETURN_CAP_MS, returning);
    patience.abort();
  }

  async #arm(until: AbortSignal): Promise<void> {
    const { logind, settings } = this.#ports;
    try {
      await logind.refresh();
      if (until.aborted) return;
      this.#limitMs = await this.#arming.arm();
      this.#armed = true;
      this.#onStatus({
        kind: "armed",
        budgetMs: budgetMs(settings),
        limitMs: this.#limitMs,
        observeOnly: settings.observeOnly,
      });
    } catch (error) {
      this.#armed = false;
      if (!until.aborted) this.#onStatus({ kind: "unarmed", problem: describeError(error) });
    }
  }

  /** Runs the sequence, then waits for the host to go down or for a cancel. */
  async #shutDown(until: AbortSignal): Promise<void> {
    const cancelled = this.#host.change;
    await this.#host.followDuring(async () => {
      const trigger = this.#joinedLate ? "already-preparing" : "logind";
      const report = await this.#runSequence(trigger, this.#host.announcedAtMs, cancelled);
      // After a cancel the lock is kept: the next shutdown may have been announced already, and it gets no new one.
      if (cancelled.aborted) return;
      // The unit is ready only at its first status, and the release may take many tries.
      if (!report) this.#onStatus({ kind: "released", outcome: undefined });
      await this.#release(until);
      if (report) this.#onStatus({ kind: "released", outcome: report.outcome });
      if (!until.aborted) await once(until, "abort");
    });
    if (cancelled.aborted) void this.#ports.podWatch.restart();
  }

  /** systemd stops neither the containers nor what the agent needs until the agent has exited. No lock is involved. */
  async #shutDownUnannounced(): Promise<void> {
    await this.#runSequence("bypassed-logind", Math.floor(this.#ports.clock.nowMs()), childAbort().signal);
  }

  /** Returns no report if an earlier process has done it all. */
  async #runSequence(trigger: Trigger, startMs: number, cancelled: AbortSignal): Promise<Report | undefined> {
    const { log, settings } = this.#ports;
    const inherited = this.#joinedLate ? await inheritedRecord(this.#ports, this.#keeper.ofThisBoot) : undefined;
    this.#joinedLate = false;
    this.#done = inherited?.released === true;
    if (this.#done) return undefined;

    const record = inherited ?? (await newRecord(this.#ports, trigger, startMs, this.#limitMs));
    const windowMs = record.deadlineMs - record.startMs;
    log.info({ trigger: record.trigger, window: formatDuration(windowMs) }, "The host is shutting down");
    if (!settings.observeOnly) this.#onStatus({ kind: "stopping", windowMs });
    this.#underWay = record.startedAt;
    const report = await runShutdown(this.#ports, this.#carryOver, record, cancelled);
    this.#underWay = undefined;
    this.#done = !cancelled.aborted;
    const fields = {
      outcome: report.outcome,
      took: formatDuration(report.durationMs),
      problems: report.problems.length,
    };
    if (this.#done) log.info(fields, "Done; releasing the lock");
    return report;
  }

  async #release(until: AbortSignal): Promise<void> {
    const { clock, logind } = this.#ports;
    while (!(await logind.unlock().then(() => true, this.#warn("The lock was not released")))) {
      await clock.sleep(RELEASE_RETRY_MS, until);
      if (until.aborted) return;
    }
  }

  #warn(message: string): (error: unknown) => undefined {
    return warnOf(this.#ports.log, message);
  }
}
