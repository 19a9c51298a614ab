import pLimit from "p-limit";
import { childAbort } from "../base/abort.ts";
import { endsWithin } from "../base/clock.ts";
import { warnOf } from "../base/errors.ts";
import { notYet } from "../base/retry-after.ts";
import { bootTime, isOfThisBoot } from "../model/boot.ts";
import type { ShutdownRecord } from "../model/formats.ts";
import type { KeptNotices, Notice } from "../model/notice.ts";
import type { NodeApi, Ports } from "../model/ports.ts";
import type { Report } from "../model/report.ts";
import type { Watcher } from "../model/watcher.ts";
import { backNotice, begunNotice, endedNotice, loneNotice } from "./compose.ts";
import { assignOutboxes, Outbox, type PostOffice } from "./outbox.ts";
import type { Sender } from "./sender.ts";

/** A notice is on disk before it is tried, unless the disk takes longer than this. */
const SAVE_CAP_MS = 500;
const READY_PATIENCE_MS = 90_000;
const READY_POLL_MS = 1000;

export interface NotifierSources {
  /** A reload replaces their settings. */
  readonly ports: Pick<Ports, "clock" | "log" | "site" | "settings"> & {
    readonly nodeApi: Pick<NodeApi, "isReadySince">;
  };
  readonly sender: Pick<Sender, "prepare" | "send">;
  readonly file: {
    read(): Promise<KeptNotices | undefined>;
    write(kept: KeptNotices): Promise<void>;
    remove(): Promise<void>;
  };
  reports(): Promise<readonly Report[]>;
  /** The start of the shutdown or drill whose report is only a draft. */
  underWay(): string | undefined;
}

type OpenRun = NonNullable<KeptNotices["open"]>;

/**
 * Decides which notices are due. Each shutdown gets "begun", "ended" and "back", once and in this order, however many
 * processes and boots have a part in it. Only one that was begun with a target configured gets any.
 */
export class Notifier implements Watcher {
  readonly #sources: NotifierSources;
  readonly #office: PostOffice;
  readonly #inOrder = pLimit(1);
  #outboxes: readonly Outbox[] = [];
  #open: OpenRun | undefined;
  #uncleanToldIn: string | undefined;
  #saved: Promise<unknown> = Promise.resolve();
  /** The first try at the newest notice. */
  #tried: Promise<unknown> = Promise.resolve();
  #hasReturned = false;
  /** The end of a shutdown has had its wait, and the host is going down. */
  #isDown = false;
  #awaitingReady = childAbort();

  constructor(sources: NotifierSources) {
    const { clock, log, site } = sources.ports;
    this.#sources = sources;
    this.#office = { clock, log, site, sender: sources.sender, onChange: () => this.#save() };
    void this.#inTurn(() => this.#load());
  }

  /** Call at the start and after each reload. */
  takeSettings(): void {
    void this.#inTurn(() => {
      const { ports, sender } = this.#sources;
      const hadAny = this.#outboxes.length > 0;
      this.#outboxes = assignOutboxes(this.#office, this.#outboxes, ports.settings.notify);
      // Or it would be announced on the day that there is a target again.
      if (this.#outboxes.length === 0) this.#open = undefined;
      if (hadAny) this.#save();
      for (const target of ports.settings.notify) void sender.prepare(target);
      void this.#deliver();
    });
  }

  begun(record: ShutdownRecord): void {
    this.#hasReturned = false;
    void this.#inTurnIfWanted(async () => {
      const { site, settings } = this.#sources.ports;
      // An observer keeps no record, so its successor takes the same shutdown for a new one.
      const isSeenAgain = settings.observeOnly && record.trigger === "already-preparing" && this.#isOfThisBoot();
      if (isSeenAgain || this.#open?.told.shutdown.startedAt === record.startedAt) return;
      this.#awaitingReady.abort();
      await this.#endFromDisk();
      const told = begunNotice(site.nodeName, settings.observeOnly, record);
      this.#open = { bootId: record.bootId, startMs: record.startMs, told };
      this.#post(told);
    });
  }

  async ended(report: Report): Promise<void> {
    if (this.#sources.ports.settings.notify.length === 0) return;
    this.#isDown = report.trigger !== "drill" && report.outcome !== "cancelled";
    await this.#inTurn(() => {
      if (this.#open?.told.shutdown.startedAt !== report.startedAt) return;
      this.#end(report, this.#office.clock.wallTime());
      // A drill's report includes its return.
      if (this.#hasReturned) void this.#tellOfReturn();
    });
    await this.#tried;
  }

  returned(): void {
    this.#hasReturned = true;
    this.#isDown = false;
    void this.#inTurnIfWanted(async () => {
      await this.#endIfAbandoned();
      void this.#tellOfReturn();
    });
  }

  /** Call once it is known that no shutdown is to be resumed. Tells of the end of one that an earlier process left. */
  catchUp(): void {
    void this.#inTurnIfWanted(() => this.#endIfAbandoned());
  }

  unclean({ startedAt }: Report): void {
    void this.#inTurnIfWanted(async () => {
      const { site, settings } = this.#sources.ports;
      const boot = `${site.bootId}/${site.bootedAtMs}`;
      if (this.#uncleanToldIn === boot) return;
      await this.#endIfAbandoned();
      this.#uncleanToldIn = boot;
      this.#post(loneNotice("unclean", site.nodeName, settings.observeOnly, startedAt));
    });
  }

  /** A request that is cut off may be repeated by the next process, so it is waited for, unless that holds the host up. */
  async close(): Promise<void> {
    this.#awaitingReady.abort();
    await this.#inTurnIfWanted(() => undefined);
    const requests = Promise.all(this.#outboxes.map((outbox) => outbox.close()));
    if (!this.#isDown) await requests;
    await this.#saved;
  }

  #inTurn(work: () => void | Promise<void>): Promise<void> {
    return this.#inOrder(work).catch(warnOf(this.#office.log, "A notice was not made"));
  }

  async #inTurnIfWanted(work: () => void | Promise<void>): Promise<void> {
    if (this.#sources.ports.settings.notify.length > 0) await this.#inTurn(work);
  }

  async #load(): Promise<void> {
    const kept = await this.#sources.file.read().catch(warnOf(this.#office.log, "The kept notices cannot be read"));
    this.#open = kept?.open;
    this.#uncleanToldIn = kept?.uncleanToldIn;
    this.#outboxes = kept?.outboxes.map(({ key, waiting }) => new Outbox(this.#office, key, waiting)) ?? [];
  }

  #isOfThisBoot(): boolean {
    return isOfThisBoot(this.#office.site, this.#open);
  }

  async #endIfAbandoned(): Promise<void> {
    if (this.#open?.told.shutdown.startedAt !== this.#sources.underWay()) await this.#endFromDisk();
  }

  async #endFromDisk(): Promise<void> {
    if (this.#open?.told.event === "begun") this.#end(await this.#storedReport(this.#open));
  }

  async #storedReport({ told }: OpenRun): Promise<Report | undefined> {
    const reports = await this.#sources.reports().catch(() => []);
    return reports.find(({ startedAt }) => startedAt === told.shutdown.startedAt);
  }

  #end(report: Report | undefined, now?: Date): void {
    if (this.#open?.told.event !== "begun") return;
    const told = endedNotice(this.#open.told, report, now);
    this.#open = { ...this.#open, told };
    this.#post(told, this.#open.bootId);
  }

  async #tellOfReturn(): Promise<void> {
    const open = this.#open;
    if (open?.told.event !== "ended") return;
    this.#awaitingReady.abort();
    const { signal } = (this.#awaitingReady = childAbort());
    const rebooted = !this.#isOfThisBoot();
    const ready = await this.#becomesReady(rebooted, signal);
    const stored = await this.#storedReport(open);
    // A draft adds nothing, and may be all that the disk has taken of a shutdown that did end.
    const report = stored?.outcome === "interrupted" ? undefined : stored;
    if (signal.aborted || this.#open !== open) return;
    this.#open = undefined;
    this.#post(backNotice(open.told, report, this.#office.clock.wallTime(), { rebooted, ready }));
  }

  /** The agent also uncordons a node that is not Ready in time, and an observer waits for nothing. */
  async #becomesReady(rebooted: boolean, signal: AbortSignal): Promise<boolean> {
    const { clock, nodeApi } = this.#sources.ports;
    for (const untilMs = clock.nowMs() + READY_PATIENCE_MS; clock.nowMs() < untilMs && !signal.aborted;) {
      const since = rebooted ? bootTime(this.#sources.ports) : new Date(0);
      if (await nodeApi.isReadySince(since, signal).catch(notYet(clock, untilMs, signal))) return true;
      await clock.sleep(READY_POLL_MS, signal);
    }
    return false;
  }

  #post(notice: Notice, bootId = this.#office.site.bootId): void {
    for (const outbox of this.#outboxes) outbox.add({ bootId, notice });
    this.#save();
    this.#tried = this.#deliver();
  }

  /** Waits only for the targets that have been answering. */
  async #deliver(): Promise<void> {
    if (this.#outboxes.length === 0) return;
    await endsWithin(this.#office.clock, SAVE_CAP_MS, this.#saved);
    const tries = this.#outboxes.map((outbox) => ({ isSilent: outbox.isSilent, tried: outbox.deliver() }));
    await Promise.all(tries.flatMap(({ isSilent, tried }) => (isSilent ? [] : tried)));
  }

  #save(): void {
    const { file } = this.#sources;
    const outboxes = this.#outboxes.map(({ key, waiting }) => ({ key, waiting: [...waiting] }));
    const saving =
      outboxes.length > 0
        ? file.write({ open: this.#open, uncleanToldIn: this.#uncleanToldIn, outboxes })
        : file.remove();
    this.#saved = saving.catch(warnOf(this.#office.log, "The notices were not saved for the next boot"));
  }
}
