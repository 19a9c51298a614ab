import { isDeepStrictEqual } from "node:util";
import pLimit from "p-limit";
import { warnOf } from "../base/errors.ts";
import type { BootNote } from "../model/formats.ts";
import type { Ports } from "../model/ports.ts";
import type { Report } from "../model/report.ts";
import { type History, historyOf, wasKilled } from "../model/summary.ts";
import { budgetMs } from "../plan/budget.ts";
import type { FileStore } from "../state/store.ts";

const UNCLEAN =
  "The last boot ended with no shutdown seen: by a power cut, a crash or a forced reboot, or while the agent was not running";

export interface BootHistorySources extends Pick<Ports, "clock" | "log" | "settings" | "site"> {
  readonly store: Pick<FileStore, "readBoot" | "writeBoot" | "readReports" | "writeReport">;
  /** The start of the shutdown or drill whose report is only a draft. */
  underWay(): string | undefined;
  /** Armed, with no shutdown announced. */
  isInService(): boolean;
  onHistory(history: History): void;
  onUnclean(message: string, report: Report): void;
  /** Of a shutdown before this boot. Resolves true once it has been told; until then, each process is asked. */
  onKilled(report: Report): Promise<boolean>;
}

/**
 * Keeps track of what has happened to the node. A boot ended with notice if it left the report of a shutdown that the
 * node did not return from; so each return is noted, with the reports that it settles.
 */
export class BootHistory {
  readonly #sources: BootHistorySources;
  readonly #inOrder = pLimit(1);
  /** The report of an unclean end that the disk did not take. */
  #unsaved: Report | undefined;
  /** By a shutdown's start, whether the telling of its killed pods is over. */
  readonly #toldKills = new Map<string, boolean>();

  constructor(sources: BootHistorySources) {
    this.#sources = sources;
  }

  /** Call at the start, and whenever a shutdown or drill has ended. Never rejects. */
  update(): Promise<void> {
    return this.#inOrder(() => this.#update().catch(warnOf(this.#sources.log, "The reports cannot be read")));
  }

  async #update(): Promise<void> {
    const { store, site, log } = this.#sources;
    const note = await store.readBoot().catch(warnOf(log, "The note of the last boot cannot be read"));
    const { reports, damaged } = await store.readReports();
    for (const error of damaged) warnOf(log, "A report was passed over")(error);
    if (this.#unsaved) reports.splice(reports.filter(({ bootId }) => bootId === site.bootId).length, 0, this.#unsaved);
    const shutdownsOf = (bootId: string): string[] =>
      reports
        .filter((report) => report.bootId === bootId && report.trigger !== "drill")
        .map(({ startedAt }) => startedAt);

    // The report of an unclean end is itself one of that boot, so there is never a second.
    const isSoftReboot = note?.bootId === site.bootId && (note.bootedAtMs ?? Infinity) < site.bootedAtMs;
    const isNewBoot = note?.bootId !== site.bootId || isSoftReboot;
    if (note && isNewBoot && shutdownsOf(note.bootId).every((startedAt) => note.settled.includes(startedAt))) {
      reports.unshift(await this.#reportUnclean(note));
    }
    const underWay = this.#sources.underWay();
    this.#sources.onHistory(historyOf(reports.filter(({ startedAt }) => startedAt !== underWay)));

    const inService = this.#sources.isInService();
    const settled = shutdownsOf(site.bootId).filter(
      (startedAt) => inService || (isSoftReboot && startedAt !== underWay),
    );
    const untoldKills = note ? this.#tellOfKills(reports, note, isNewBoot) : [];
    const next = {
      bootId: site.bootId,
      bootedAtMs: site.bootedAtMs,
      settled,
      ...(untoldKills.length > 0 && { untoldKills }),
    };
    if ((isNewBoot || inService) && !isDeepStrictEqual(next, note)) {
      await store.writeBoot(next).catch(warnOf(log, "This boot was not noted, so an unclean end of it will go unseen"));
    }
  }

  /** An Event from the shutdown itself may have found no API, and expires after an hour. Returns those still untold. */
  #tellOfKills(reports: readonly Report[], note: BootNote, isNewBoot: boolean): string[] {
    const endedLastBoot = ({ bootId, trigger, startedAt }: Report): boolean =>
      isNewBoot && bootId === note.bootId && trigger !== "drill" && !note.settled.includes(startedAt);
    const due = reports
      .filter((report) => endedLastBoot(report) || note.untoldKills?.includes(report.startedAt))
      .filter(({ startedAt, pods }) => pods.some(wasKilled) && !this.#toldKills.get(startedAt));
    for (const report of due.filter(({ startedAt }) => !this.#toldKills.has(startedAt))) {
      this.#toldKills.set(report.startedAt, false);
      void this.#sources.onKilled(report).then((isTold) => {
        this.#toldKills.set(report.startedAt, isTold);
        return isTold ? this.update() : undefined;
      });
    }
    return due.map(({ startedAt }) => startedAt);
  }

  async #reportUnclean({ bootId }: BootNote): Promise<Report> {
    const { store, site, settings, clock, log } = this.#sources;
    const report: Report = {
      agentVersion: site.agentVersion,
      node: site.nodeName,
      bootId,
      trigger: "none",
      observeOnly: settings.observeOnly,
      outcome: "unclean",
      startedAt: clock.wallTime().toISOString(),
      durationMs: 0,
      budgetMs: budgetMs(settings),
      windowMs: 0,
      stages: [],
      pods: [],
      volumes: [],
      problems: [{ step: "boot", message: UNCLEAN }],
    };
    log.warn({ boot: bootId }, "The last boot ended with no shutdown seen");
    this.#sources.onUnclean(UNCLEAN, report);
    await store.writeReport(report).catch((error: unknown) => {
      this.#unsaved = report;
      warnOf(log, "The report was not written")(error);
    });
    return report;
  }
}
