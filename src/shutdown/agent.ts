import { once } from "node:events";
import { formatDuration } from "../config/duration.ts";
import { budgetMs } from "../plan/budget.ts";
import type { Report, Trigger } from "../report/report.ts";
import { Arming, checkTaintPermission } from "./arming.ts";
import { retryUntil } from "./clock.ts";
import { describeError, warnOf } from "./errors.ts";
import type { World } from "./ports.ts";
import { inheritedRecord, newRecord } from "./present-record.ts";
import { RecordKeeper } from "./record-keeper.ts";
import { awaitReturn, refuseIfStopping, type Restored } from "./restore.ts";
import { beginReturn, completeReturn } from "./return.ts";
import { scopeOf } from "./scope.ts";
import { runShutdown } from "./sequence.ts";
import type { AgentStatus } from "./status.ts";

const CHECK_INTERVAL_MS = 15_000;
/** A logind that restarts forgets its shutdown and tells nobody, so in mid-shutdown it is asked often. */
const SHUTDOWN_CHECK_INTERVAL_MS = 2000;
const RETRY_INTERVAL_MS = 1000;
const RELEASE_RETRY_MS = 250;
/** systemd can be slow to answer while it stops everything else. */
const SYSTEMD_PATIENCE_MS = 10_000;

/** The agent's life: in service until the host shuts down, then the sequence, then back if the host stays up. */
export class Agent {
  readonly #world: World;
  readonly #onStatus: (status: AgentStatus) => void;
  readonly #arming: Arming;
  readonly #keeper: RecordKeeper;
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
  /** Callers of `restore`, each waiting to be handed the next return. */
  readonly #restorers: ((next: { returned: Promise<boolean> }) => void)[] = [];

  /** The first call of `onStatus` also means that the kubelet may start. */
  constructor(world: World, onStatus: (status: AgentStatus) => void) {
    this.#world = world;
    this.#onStatus = onStatus;
    this.#arming = new Arming(world);
    this.#keeper = new RecordKeeper(world);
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
      // logind also takes a shutdown back when another, which bypassed it, has got there first.
      systemStops = wasPreparing === true && !this.#preparing && (await this.#isSystemStopping());
    }

    if (!this.#done && (systemStops || (await this.#isSystemStopping()))) return this.#shutDownUnannounced();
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
      this.#fireChange();
    });
    await awaitReturn(this.#world, returned);
    return { shutdownPending: this.#announced === true };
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
    if (!this.#joinedLate) this.#noteAnnouncement(announced ? this.#announcedAtMs : undefined);
    this.#joinedLate &&= announced;
    if (announced !== wasPreparing) this.#fireChange();
  }

  /** A shutdown announced while a cancelled one winds down has no record yet, but logind's timer is running. */
  #noteAnnouncement(announcedAgainMs: number | undefined): void {
    const record = this.#keeper.ofThisBoot;
    if (!record?.over || record.announcedAgainMs === announcedAgainMs) return;
    this.#keeper.update({ announcedAgainMs }).catch(this.#warn("The record of the last shutdown was not updated"));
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
    const restorers = this.#restorers.splice(0);
    await beginReturn(this.#world, this.#keeper, until);
    const returned = completeReturn(this.#world, this.#keeper, restorers.length > 0, until);
    for (const handOver of restorers) handOver({ returned });
    while (!until.aborted) {
      const armed = await this.#arm(until);
      await this.#world.clock.sleep(armed ? CHECK_INTERVAL_MS : RETRY_INTERVAL_MS, until);
    }
    await returned;
  }

  async #arm(until: AbortSignal): Promise<boolean> {
    const { logind, settings } = this.#world;
    try {
      await logind.refresh();
      if (until.aborted) return false;
      this.#limitMs = await this.#arming.arm();
      this.#onStatus({
        kind: "armed",
        budgetMs: budgetMs(settings),
        limitMs: this.#limitMs,
        observeOnly: settings.observeOnly,
      });
      return true;
    } catch (error) {
      if (!until.aborted) this.#onStatus({ kind: "unarmed", problem: describeError(error) });
      return false;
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
    const report = await runShutdown(this.#world, this.#keeper, record, cancelled);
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
