import { resultOfDisk } from "../base/clock.ts";
import { warnOf } from "../base/errors.ts";
import { isOfThisBoot } from "../model/boot.ts";
import type { ShutdownRecord } from "../model/formats.ts";
import type { Ports } from "../model/ports.ts";
import { finishedHook, stillStanding } from "./progress.ts";

const READ_CAP_MS = 2000;

/**
 * The record of the last shutdown, from its trigger until the return is complete. It is kept twice: on disk for the
 * next boot, and in the journal, which a full or read-only disk does not affect, for the next process.
 */
export class RecordKeeper {
  readonly #ports: Ports;
  #current: ShutdownRecord | undefined;

  constructor(ports: Ports) {
    this.#ports = ports;
  }

  get current(): ShutdownRecord | undefined {
    return this.#current;
  }

  get ofThisBoot(): ShutdownRecord | undefined {
    return isOfThisBoot(this.#ports.site, this.#current) ? this.#current : undefined;
  }

  /** Never rejects. */
  async load(): Promise<void> {
    const { clock, journal, log, store } = this.#ports;
    const warn = warnOf(log, "The saved state of the last shutdown cannot be read");
    const reading = Promise.all([store.readShutdown().catch(warn)]);
    const [onDisk] = (await resultOfDisk(clock, READ_CAP_MS, reading)) ?? [warn(new Error("the disk does not answer"))];
    this.#current = journal.read().findLast((entry) => entry.kind === "record")?.record ?? onDisk;
  }

  /** Takes effect at once; the promise is the disk's. */
  begin(record: ShutdownRecord): Promise<void> {
    const { journal } = this.#ports;
    const stoppedKubelet = this.ofThisBoot?.stoppedKubelet ?? false;
    const entries = this.ofThisBoot ? journal.read() : [];
    // What a cancelled run did to the pods stands until the agent starts the kubelet. One that an admin stopped, it never does.
    const hasStartedKubelet =
      !stoppedKubelet && entries.some((entry) => entry.kind === "record" && entry.record.stoppedKubelet);
    const standing = hasStartedKubelet ? [] : entries.flatMap(stillStanding);
    if (this.#goesOnWithoutLogind(record)) standing.push(...entries.flatMap(finishedHook));
    journal.clear();
    for (const entry of standing) journal.append(entry);
    // The kubelet may have yet to report their false success.
    const cutOff = this.#current?.cutOff;
    this.#current = { ...record, ...(cutOff?.length && { cutOff }) };
    return this.update({ stoppedKubelet });
  }

  /** logind takes its shutdown back when one that bypassed it has got there first. To the host the two are one. */
  #goesOnWithoutLogind({ trigger }: ShutdownRecord): boolean {
    const last = this.ofThisBoot;
    return trigger === "bypassed-logind" && last !== undefined && !last.drill && !last.returnHooks;
  }

  /** As `begin`. Does nothing if there is no record. */
  async update(changes: Partial<ShutdownRecord>): Promise<void> {
    if (!this.#current) return;
    const record = (this.#current = { ...this.#current, ...changes });
    this.#ports.journal.append({ kind: "record", record });
    await this.#ports.store.writeShutdown(record);
  }

  /** As `update`, for a caller that neither waits for the disk nor has a report to tell of its failure. */
  amend(changes: Partial<ShutdownRecord>): void {
    this.update(changes).catch(warnOf(this.#ports.log, "The state of the last shutdown was not saved to disk"));
  }

  /** If the disk's copy cannot be removed the journal stays, as it alone says that the shutdown is over. */
  async clear(): Promise<void> {
    this.#current = undefined;
    await this.#ports.store.clearShutdown();
    if (!this.#current) this.#ports.journal.clear();
  }
}
