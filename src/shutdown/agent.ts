import { once } from "node:events";
import { formatDuration } from "../config/duration.ts";
import { budgetMs } from "../plan/budget.ts";
import type { Report, Trigger } from "../report/report.ts";
import { Arming, checkTaintPermission } from "./arming.ts";
import { endsWithin, retryUntil } from "./clock.ts";
import type { Drill } from "./drill.ts";
import { describeError, warnOf } from "./errors.ts";
import type { World } from "./ports.ts";
import { inheritedRecord, newRecord } from "./present-record.ts";
import { RecordKeeper } from "./record-keeper.ts";
import { awaitReturn, refuseIfStopping, type Restored } from "./restore.ts";
import { beginReturn, completeReturn } from "./return.ts";
import { scopeOf } from "./scope.ts";
import { runShutdown, type Succession } from "./sequence.ts";
import type { AgentStatus } from "./status.ts";

const CHECK_INTERVAL_MS = 15_000;
/** A logind that restarts forgets its shutdown and tells nobody, so in mid-shutdown it is asked often. */
const SHUTDOWN_CHECK_INTERVAL_MS = 2000;
const RETRY_INTERVAL_MS = 1000;
const RELEASE_RETRY_MS = 250;
/** systemd can be slow to answer while it stops everything else. */
const SYSTEMD_PATIENCE_MS = 10_000;
const LAST_RETURN_CAP_MS = 10_000;

export interface Rehearsed {
  readonly report: Report;
  /** Settles when the return that follows has got through or been cut short. It may never. */
  readonly returned: Promise<unknown>;
}

/** The agent's life: in service until the host shuts down, then the sequence, then back if the host stays up. */
export class Agent {
  readonly #world: World;
  readonly #onStatus: (status: AgentStatus) => void;
  readonly #arming: Arming;
  readonly #keeper: RecordKeeper;
  readonly #succession: Succession;
  /** Whether logind has a shutdown under way. Undefined until it has answered. */
  #announced: boolean | undefined;
  #announcedAtMs = 0;
  /** `restore` has set logind's last word aside. */
  #overruled = false;
  /** Fires, and is replaced, whenever `#preparing` may have changed. */
  #change = scopeOf();
  /** This process has seen no time without a shutdown, so the record that it found may be that of the present one. */
  #joinedLate = true;
  /** The present shutdown has had its sequence. */
  #done = false;
  #limitMs: number | undefined;
  #armed = false;
  #underWay: string | undefined;
  /** From its acceptance until its return begins. */
  #drill: { readonly drill: Drill; readonly resolve: (rehearsed: Rehearsed) => void } | undefined;
  /** Callers of `restore` and `drill`, each waiting to be handed the next return. */
  readonly #restorers: ((next: { returned: Promise<boolean> }) => void)[] = [];

  /** The first call of `onStatus` also means that the kubelet may start. */
  constructor(world: World, onStatus: (status: AgentStatus) => void) {
    this.#world = world;
    this.#onStatus = onStatus;
    this.#arming = new Arming(world);
    this.#keeper = new RecordKeeper(world);
    this.#succession = { keeper: this.#keeper, hooks: new Map() };
  }

  /** The lock is held, and neither a shutdown nor a drill has the node. */
  get isArmed(): boolean {
    return this.#armed && this.#preparing === false;
  }

  /** Nothing is left to undo of the last shutdown or drill. */
  get isReturned(): boolean {
    return this.#keeper.current === undefined;
  }

  /** The start of the real shutdown whose sequence is running. */
  get underWay(): string | undefined {
    return this.#underWay;
  }

  /** Returns after `stop`. That cuts no shutdown short, and begins one only if the whole system is stopping. */
  async run(stop: AbortSignal): Promise<void> {
    const { logind, podWatch } = this.#world;
    void podWatch.restart();
    await this.#keeper.load();
    logind.onPreparing((preparing) => this.#hear(preparing));
    void checkTaintPermission(this.#world, stop);

    let systemStops = false;
    while (!stop.aborted && !systemStops) {
      const phase = scopeOf(stop, this.#change.signal);
      const wasPreparing = this.#preparing;
      if (wasPreparing === undefined) await this.#reachLogind(phase.signal);
      else if (wasPreparing) await this.#shutDown(phase.signal);
      else await this.#serve(phase.signal);
      phase.abort();
      await this.#rehearseIfDue(stop);
      // logind also takes a shutdown back when another, which bypassed it, has got there first.
      systemStops = wasPreparing === true && !this.#preparing && (await this.#isSystemStopping());
    }

    if (!this.#done && (systemStops || (await this.#isSystemStopping()))) return this.#shutDownUnannounced();
    if (this.#announced === false && this.#keeper.ofThisBoot?.drill) await this.#returnBeforeExit();
    // In mid-shutdown the lock is the sequence's to release: it cannot be taken again, and a successor may need it.
    if (this.#announced === false) await logind.unlock().catch(this.#warn("The lock was not released"));
  }

  /** Acts as on a cancel, whatever logind says, and starts the kubelet whoever stopped it. */
  async restore(): Promise<Restored> {
    await refuseIfStopping(this.#world);
    this.#world.log.info({}, "Asked to return the node to service");
    const { returned } = await new Promise<{ returned: Promise<boolean> }>((resolve) => {
      this.#restorers.push(resolve);
      this.#overruled = true;
      this.#drill?.drill.cancel();
      this.#fireChange();
    });
    await awaitReturn(this.#world, returned);
    return { shutdownPending: this.#announced === true };
  }

  /** Throws, with the cause, unless a drill may begin now. */
  refuseDrill(): void {
    if (this.#world.settings.observeOnly)
      throw new Error("the agent only observes, and a drill stops pods; remove observeOnly, and restart the agent");
    if (this.#announced) throw new Error("the host is shutting down");
    if (this.#drill) throw new Error("a drill is under way");
    if (!this.isArmed) throw new Error("the agent is not armed; the doctor command says why");
    if (!this.isReturned)
      throw new Error("the node has not returned from the last shutdown or drill; the restore command says why");
  }

  /** Resolves when the drill has let go of the node. Throws only as `refuseDrill`. */
  drill(drill: Drill): Promise<Rehearsed> {
    return new Promise((resolve) => {
      this.refuseDrill();
      this.#drill = { drill, resolve };
      this.#fireChange();
    });
  }

  get #preparing(): boolean | undefined {
    return this.#overruled ? false : this.#announced;
  }

  #hear(announced: boolean): void {
    if (announced === this.#announced) return;
    if (this.#announced) this.#world.log.info({}, "The shutdown was cancelled");
    const wasPreparing = this.#preparing;
    this.#announced = announced;
    this.#announcedAtMs = Math.floor(this.#world.clock.nowMs());
    this.#overruled = false;
    if (announced) this.#drill?.drill.displace();
    if (!this.#joinedLate) this.#noteAnnouncement(announced ? this.#announcedAtMs : undefined);
    this.#joinedLate &&= announced;
    if (announced !== wasPreparing) this.#fireChange();
  }

  /** A shutdown announced while a cancelled one winds down has no record yet, but logind's timer is running. */
  #noteAnnouncement(announcedAgainMs: number | undefined): void {
    const record = this.#keeper.ofThisBoot;
    if (!record?.over || record.announcedAgainMs === announcedAgainMs) return;
    this.#keeper.amend({ announcedAgainMs });
  }

  #fireChange(): void {
    const fired = this.#change;
    this.#change = scopeOf();
    fired.abort();
  }

  /** In doubt it is not: a mere restart of the agent must stop no pod. */
  async #isSystemStopping(): Promise<boolean> {
    const { clock, logind } = this.#world;
    const asked = retryUntil(clock, clock.nowMs() + SYSTEMD_PATIENCE_MS, scopeOf().signal, () =>
      logind.isSystemStopping(),
    );
    return (await asked.catch(this.#warn("systemd does not say whether the system is stopping"))) === true;
  }

  async #reachLogind(until: AbortSignal): Promise<void> {
    await this.#world.logind
      .refresh()
      .catch((error: unknown) => this.#onStatus({ kind: "unarmed", problem: describeError(error) }));
    await this.#world.clock.sleep(RETRY_INTERVAL_MS, until);
  }

  /** Returns the node to service, and keeps it armed. */
  async #serve(until: AbortSignal): Promise<void> {
    this.#done = this.#joinedLate = false;
    this.#noteAnnouncement(undefined);
    const { returned } = await this.#beginReturn(until);
    while (!until.aborted) {
      await this.#arm(until);
      await this.#world.clock.sleep(this.#armed ? CHECK_INTERVAL_MS : RETRY_INTERVAL_MS, until);
    }
    this.#armed = false;
    await returned;
  }

  /** Resolves once the kubelet may start. */
  async #beginReturn(until: AbortSignal): Promise<{ returned: Promise<boolean> }> {
    const restorers = this.#restorers.splice(0);
    await beginReturn(this.#world, this.#keeper, until);
    const returned = completeReturn(this.#world, this.#keeper, restorers.length > 0, until);
    for (const handOver of restorers) handOver({ returned });
    void returned.then((complete) => complete && this.#succession.hooks.clear());
    return { returned };
  }

  /** An agent that is stopped in mid-drill may have no successor. */
  async #returnBeforeExit(): Promise<void> {
    const patience = scopeOf(this.#change.signal);
    const returning = this.#beginReturn(patience.signal).then(({ returned }) => returned);
    await endsWithin(this.#world.clock, LAST_RETURN_CAP_MS, returning);
    patience.abort();
  }

  async #rehearseIfDue(stop: AbortSignal): Promise<void> {
    if (!this.#drill) return;
    const { drill, resolve } = this.#drill;
    const endEarly = (): void =>
      void this.#isSystemStopping().then((stopping) => (stopping ? drill.displace() : drill.cancel()));
    if (stop.aborted) drill.cancel();
    stop.addEventListener("abort", endEarly);
    const following = scopeOf();
    void this.#followLogind(following.signal);
    this.#onStatus({ kind: "drilling" });
    const report = await drill.execute(this.#world, this.#succession, this.#limitMs);
    following.abort();
    stop.removeEventListener("abort", endEarly);
    this.#drill = undefined;

    if (drill.wasDisplaced) return resolve({ report, returned: Promise.resolve() });
    void this.#world.podWatch.restart();
    resolve({ report, returned: new Promise((settle) => this.#restorers.push(({ returned }) => settle(returned))) });
  }

  async #arm(until: AbortSignal): Promise<void> {
    const { logind, settings } = this.#world;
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
    const cancelled = this.#change.signal;
    // Not tied to `until`: the sequence outlasts a stop and a cancel, and the lock must be renewed all the while.
    const following = scopeOf();
    void this.#followLogind(following.signal);
    const trigger = this.#joinedLate ? "already-preparing" : "logind";
    const report = await this.#runSequence(trigger, this.#announcedAtMs, cancelled);
    // After a cancel the lock is kept: the next shutdown may have been announced already, and it gets no new one.
    if (!cancelled.aborted) {
      if (!report)
        this.#onStatus({ kind: "unarmed", problem: "the pods are stopped, and the host is still shutting down" });
      await this.#release(until);
      if (report) this.#onStatus({ kind: "released", outcome: report.outcome });
      if (!until.aborted) await once(until, "abort");
    }
    following.abort();
    if (cancelled.aborted) void this.#world.podWatch.restart();
  }

  async #followLogind(until: AbortSignal): Promise<void> {
    const { clock, logind } = this.#world;
    for (;;) {
      await clock.sleep(SHUTDOWN_CHECK_INTERVAL_MS, until);
      if (until.aborted) return;
      await logind.refresh().catch(this.#warn("logind does not answer"));
    }
  }

  /** systemd stops neither the containers nor what the agent needs until the agent has exited. No lock is involved. */
  async #shutDownUnannounced(): Promise<void> {
    await this.#runSequence("bypassed-logind", Math.floor(this.#world.clock.nowMs()), scopeOf().signal);
  }

  /** Returns no report if an earlier process has done it all. */
  async #runSequence(trigger: Trigger, startMs: number, cancelled: AbortSignal): Promise<Report | undefined> {
    const { log, settings } = this.#world;
    const inherited = this.#joinedLate ? await inheritedRecord(this.#world, this.#keeper.ofThisBoot) : undefined;
    this.#joinedLate = false;
    this.#done = inherited?.released === true;
    if (this.#done) return undefined;

    const record = inherited ?? (await newRecord(this.#world, trigger, startMs, this.#limitMs));
    const windowMs = record.deadlineMs - record.startMs;
    log.info({ trigger: record.trigger, window: formatDuration(windowMs) }, "The host is shutting down");
    if (!settings.observeOnly) this.#onStatus({ kind: "stopping", windowMs });
    this.#underWay = record.startedAt;
    const report = await runShutdown(this.#world, this.#succession, record, cancelled);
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
    const { clock, logind } = this.#world;
    while (!(await logind.unlock().then(() => true, this.#warn("The lock was not released")))) {
      await clock.sleep(RELEASE_RETRY_MS, until);
      if (until.aborted) return;
    }
  }

  #warn(message: string): (error: unknown) => undefined {
    return warnOf(this.#world.log, message);
  }
}
