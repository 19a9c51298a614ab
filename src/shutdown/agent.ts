import { formatDuration } from "../config/duration.ts";
import { budgetMs } from "../plan/budget.ts";
import type { ShutdownRecord } from "../state/formats.ts";
import { Arming, checkTaintPermission } from "./arming.ts";
import { endsWithin } from "./clock.ts";
import { describeError, warnOf } from "./errors.ts";
import type { World } from "./ports.ts";
import { deliverMissedStatuses, removeMarks, restoreKubelet } from "./return.ts";
import { scopeOf } from "./scope.ts";
import { newRecord, runShutdown } from "./sequence.ts";
import type { AgentStatus } from "./status.ts";

const CHECK_INTERVAL_MS = 15_000;
const RETRY_INTERVAL_MS = 1000;
const RELEASE_RETRY_MS = 250;
const LIMIT_READ_CAP_MS = 200;

/** The agent's life: in service until logind announces a shutdown, then the sequence, then back if the host stays up. */
export class Agent {
  readonly #world: World;
  readonly #onStatus: (status: AgentStatus) => void;
  readonly #arming: Arming;
  /** Undefined until logind has answered. */
  #preparing: boolean | undefined;
  /** Fires, and is replaced, whenever `#preparing` changes. */
  #change = scopeOf();
  /** The shutdown under way began before this process did, so the record on disk may be its own. */
  #joinedLate = false;
  #changedAtMs = 0;
  #limitMs: number | undefined;
  /** The last shutdown, until the return from it is complete. */
  #record: ShutdownRecord | undefined;

  /** The first call of `onStatus` also means that the kubelet may start. */
  constructor(world: World, onStatus: (status: AgentStatus) => void) {
    this.#world = world;
    this.#onStatus = onStatus;
    this.#arming = new Arming(world);
  }

  /** Returns after `stop`, which stops no pod, and does not cut a shutdown short. */
  async run(stop: AbortSignal): Promise<void> {
    const { logind, store } = this.#world;
    this.#record = await store.readShutdown().catch(this.#warn("The record of the last shutdown cannot be read"));
    logind.onPreparing((preparing) => this.#setPreparing(preparing));
    void checkTaintPermission(this.#world, stop);

    while (!stop.aborted) {
      const phase = scopeOf(stop, this.#change.signal);
      if (this.#preparing === undefined) await this.#reachLogind(phase.signal);
      else if (this.#preparing) await this.#shutDown(phase.signal);
      else await this.#serve(phase.signal);
      phase.abort();
    }
    // In mid-shutdown the lock is the sequence's to release: it cannot be taken again, and a successor may need it.
    if (!this.#preparing) await logind.unlock().catch(this.#warn("The lock was not released"));
  }

  #setPreparing(preparing: boolean): void {
    if (preparing === this.#preparing) return;
    if (this.#preparing) this.#world.log.info({}, "The shutdown was cancelled");
    this.#joinedLate = preparing && this.#preparing === undefined;
    this.#preparing = preparing;
    this.#changedAtMs = Math.floor(this.#world.clock.nowMs());
    const fired = this.#change;
    this.#change = scopeOf();
    fired.abort();
  }

  async #reachLogind(until: AbortSignal): Promise<void> {
    await this.#world.logind
      .refresh()
      .catch((error: unknown) => this.#onStatus({ kind: "unarmed", problem: describeError(error) }));
    await this.#world.clock.sleep(RETRY_INTERVAL_MS, until);
  }

  /** Returns the node to service, and keeps it armed. */
  async #serve(until: AbortSignal): Promise<void> {
    if (this.#record) this.#record = await deliverMissedStatuses(this.#world, this.#record);
    const returning = this.#returnToService(until);
    while (!until.aborted) {
      const armed = await this.#arm(until);
      await this.#world.clock.sleep(armed ? CHECK_INTERVAL_MS : RETRY_INTERVAL_MS, until);
    }
    await returning;
  }

  async #returnToService(until: AbortSignal): Promise<void> {
    const { clock, settings, site, store, log } = this.#world;
    const restore = (): Promise<boolean | undefined> =>
      restoreKubelet(this.#world, this.#record).then(() => true, this.#warn("The kubelet was not started again"));
    while (!until.aborted && !(await restore())) await clock.sleep(RETRY_INTERVAL_MS, until);
    if (until.aborted || (settings.observeOnly && !this.#record)) return;
    if (this.#record?.stoppedKubelet) {
      this.#record = { ...this.#record, stoppedKubelet: false };
      void store.writeShutdown(this.#record).catch(this.#warn("The record of the last shutdown was not updated"));
    }

    const afterBoot = this.#record !== undefined && this.#record.bootId !== site.bootId;
    if (!(await removeMarks(this.#world, afterBoot, until)) || !this.#record) return;
    this.#record = undefined;
    void store.clearShutdown().catch(this.#warn("The record of the last shutdown was not removed"));
    log.info({}, "The node is back in service");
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
    const { clock, logind, log, settings } = this.#world;
    const cancelled = this.#change.signal;
    const record = await this.#recordForShutdown();
    if (record.released) {
      this.#onStatus({ kind: "unarmed", problem: "the pods are stopped, and the host is still shutting down" });
      await this.#release(until);
    } else {
      const windowMs = record.deadlineMs - record.startMs;
      log.info({ trigger: record.trigger, window: formatDuration(windowMs) }, "The host is shutting down");
      if (!settings.observeOnly) this.#onStatus({ kind: "stopping", windowMs });
      const { record: finished, report } = await runShutdown(this.#world, record, cancelled);
      if (!settings.observeOnly) this.#record = finished;
      // After a cancel the lock is kept: the next shutdown may have been announced already, and it gets no new one.
      if (cancelled.aborted) return;
      const fields = {
        outcome: report.outcome,
        took: formatDuration(report.durationMs),
        problems: report.problems.length,
      };
      log.info(fields, "Done; releasing the lock");
      await this.#release(until);
      this.#onStatus({ kind: "released", outcome: report.outcome });
    }
    while (!until.aborted) {
      await clock.sleep(CHECK_INTERVAL_MS, until);
      if (!until.aborted) await logind.refresh().catch(this.#warn("logind does not answer"));
    }
  }

  async #release(until: AbortSignal): Promise<void> {
    const { clock, logind } = this.#world;
    while (!(await logind.unlock().then(() => true, this.#warn("The lock was not released")))) {
      await clock.sleep(RELEASE_RETRY_MS, until);
      if (until.aborted) return;
    }
  }

  /** A shutdown that an earlier process began keeps its deadline. */
  async #recordForShutdown(): Promise<ShutdownRecord> {
    const { clock, logind, settings, site } = this.#world;
    const earlier = this.#record?.bootId === site.bootId ? this.#record : undefined;
    if (earlier && this.#joinedLate) return earlier;

    // logind's timer runs on the limit of this very moment, which need not be the one last seen.
    const reading = logind
      .limitMs()
      .then((limitMs) => void (this.#limitMs = limitMs), this.#warn("logind's limit cannot be read"));
    await endsWithin(clock, LIMIT_READ_CAP_MS, reading);
    const record = newRecord(
      this.#world,
      this.#joinedLate ? "already-preparing" : "logind",
      this.#changedAtMs,
      this.#limitMs ?? budgetMs(settings),
    );
    return { ...record, stoppedKubelet: earlier?.stoppedKubelet ?? false };
  }

  #warn(message: string): (error: unknown) => undefined {
    return warnOf(this.#world.log, message);
  }
}
