import { createHash } from "node:crypto";
import pLimit from "p-limit";
import { childAbort } from "../base/abort.ts";
import { backoffMs } from "../base/retry.ts";
import { askedPauseMs } from "../base/retry-after.ts";
import type { NoticeTarget } from "../config/notify.ts";
import type { KeptNotice } from "../model/notice.ts";
import type { Ports } from "../model/ports.ts";
import type { NotSent } from "./not-sent.ts";
import type { Sender } from "./sender.ts";

/** Those of ten reboots. */
export const MOST_WAITING = 30;
const LATE_AFTER_MS = 60_000;
/** A receiver that runs in the cluster takes minutes to come back from a power cut. */
const EAGER_RETRIES = 30;
/** After each try that may have arrived. With none left the notice is dropped, or a chat might show it for ever. */
const DOUBTFUL_PAUSES_MS = [10_000, 60_000, 300_000, 1_800_000];
const SILENT_AFTER_MS = 2000;

export interface PostOffice extends Pick<Ports, "clock" | "log" | "site"> {
  readonly sender: Pick<Sender, "send">;
  /** A try has changed what waits in an outbox. */
  onChange(): void;
}

/** A target, and its position from 1, which is all that a log may say of it. */
export interface Destination {
  readonly target: NoticeTarget;
  readonly position: number;
}

export function keyOf({ url, urlFile, format }: NoticeTarget): string {
  return createHash("sha256")
    .update(`${format} ${url ?? urlFile}`)
    .digest("hex")
    .slice(0, 16);
}

/** The notices that one target has yet to take, oldest first. A target that fails holds no other up. */
export class Outbox {
  readonly #office: PostOffice;
  readonly #oneRound = pLimit(1);
  readonly #closed = childAbort();
  #pause = childAbort();
  #retries = 0;
  #lastFailure: NotSent | undefined;
  #tryingSinceMs = Infinity;
  key: string;
  waiting: readonly KeptNotice[];
  #destination: Destination | undefined;

  constructor(office: PostOffice, key: string, waiting: readonly KeptNotice[]) {
    this.#office = office;
    this.key = key;
    this.waiting = waiting;
  }

  /** Nothing is sent before the first call. */
  aimAt(destination: Destination): void {
    this.#destination = destination;
    this.key = keyOf(destination.target);
    this.#retries = 0;
    this.#lastFailure = undefined;
  }

  /** It is not worth holding a host up for. */
  get isSilent(): boolean {
    const tryingMs = this.#office.clock.nowMs() - this.#tryingSinceMs;
    return tryingMs >= SILENT_AFTER_MS || this.#lastFailure?.traits.isSilence === true;
  }

  add(kept: KeptNotice): void {
    this.#retries = 0;
    for (const oldest of this.waiting.slice(0, 1 - MOST_WAITING)) this.#warnOfDrop(oldest, "too many are waiting");
    this.waiting = [...this.waiting, kept].slice(-MOST_WAITING);
  }

  /** Tries at once, and later by itself. Resolves when all that waits is sent, or a try has failed. Never rejects. */
  deliver(): Promise<void> {
    return this.#oneRound(() => this.#round());
  }

  /** Begins no further request. Resolves when none is under way. */
  close(): Promise<void> {
    this.#closed.abort();
    return this.#oneRound(() => undefined);
  }

  async #round(): Promise<void> {
    const { clock, sender, site } = this.#office;
    this.#pause.abort();
    let leastPauseMs = 0;
    for (const kept of this.waiting) {
      if (!this.#destination || this.#closed.signal.aborted) return;
      const ageMs = clock.wallTime().getTime() - Date.parse(kept.notice.time);
      const late = kept.bootId !== site.bootId || ageMs > LATE_AFTER_MS;
      this.#tryingSinceMs = clock.nowMs();
      const failure = await sender.send(this.#destination.target, kept.notice, late);
      this.#tryingSinceMs = Infinity;
      if (failure) leastPauseMs = Math.max(this.#noteFailure(kept, failure), askedPauseMs(failure));
      else this.#noteTaken(kept, late);
      // One that the receiver will never take must not block those behind it.
      if (failure && !failure.traits.isAboutBody) break;
    }
    if (this.waiting.length === 0) return;
    const { signal } = (this.#pause = childAbort(this.#closed.signal));
    const pauseMs = backoffMs(this.#retries, 1000, this.#retries++ < EAGER_RETRIES ? 30_000 : 300_000);
    void clock.sleep(Math.max(pauseMs, leastPauseMs), signal).then(() => (signal.aborted ? undefined : this.deliver()));
  }

  #noteTaken(kept: KeptNotice, late: boolean): void {
    const done = this.waiting.slice(0, this.waiting.indexOf(kept) + 1);
    for (const refused of done.slice(0, -1)) this.#warnOfDrop(refused, "the receiver refused it, and took a later one");
    this.waiting = this.waiting.slice(done.length);
    this.#lastFailure = undefined;
    this.#office.onChange();
    this.#office.log.info({ target: this.#destination?.position, notice: kept.notice.id, late }, "A notice was sent");
  }

  /** Returns the least time until the next try. */
  #noteFailure(kept: KeptNotice, failure: NotSent): number {
    const fields = { target: this.#destination?.position, error: failure.message, fix: failure.fix };
    if (failure.message !== this.#lastFailure?.message)
      this.#office.log.warn(fields, "A notice was not sent; it is kept, and tried again");
    this.#lastFailure = failure;
    if (!failure.traits.mayHaveArrived) return 0;

    const { doubtfulTries = 0 } = kept;
    const pauseMs = DOUBTFUL_PAUSES_MS[doubtfulTries];
    if (pauseMs === undefined) this.#warnOfDrop(kept, "the receiver has had it several times, and never confirmed it");
    const counted = pauseMs === undefined ? [] : [{ ...kept, doubtfulTries: doubtfulTries + 1 }];
    this.waiting = this.waiting.flatMap((other) => (other === kept ? counted : other));
    this.#office.onChange();
    return pauseMs ?? 0;
  }

  #warnOfDrop({ notice }: KeptNotice, why: string): void {
    this.#office.log.warn({ target: this.#destination?.position, notice: notice.id, why }, "A notice was dropped");
  }
}

/**
 * Gives each target its outbox, wherever it stood before. A new target in the position of one that is gone counts as
 * its correction, and takes over. The outboxes that are left over are closed.
 */
export function assignOutboxes(
  office: PostOffice,
  before: readonly Outbox[],
  targets: readonly NoticeTarget[],
): Outbox[] {
  const unclaimed: (Outbox | undefined)[] = [...before];
  const claim = (at: number): Outbox | undefined => (unclaimed[at] ? unclaimed.splice(at, 1, undefined)[0] : undefined);
  const own = targets.map((target) => claim(unclaimed.findIndex((outbox) => outbox?.key === keyOf(target))));
  const outboxes = targets.map((target, at) => {
    const outbox = own[at] ?? claim(at) ?? new Outbox(office, keyOf(target), []);
    outbox.aimAt({ target, position: at + 1 });
    return outbox;
  });
  for (const outbox of unclaimed) {
    void outbox?.close();
    if (outbox?.waiting.length)
      office.log.warn({ notices: outbox.waiting.length }, "A target has been removed, so its notices were dropped");
  }
  return outboxes;
}
