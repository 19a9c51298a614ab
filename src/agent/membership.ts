import { childAbort } from "../base/abort.ts";
import { endsWithin } from "../base/clock.ts";
import { Refusal, warnOf } from "../base/errors.ts";
import { backoffMs, retry } from "../base/retry.ts";
import type { Ports } from "../model/ports.ts";
import { budgetMs } from "../plan/budget.ts";

/** A Lease that is deleted comes back without the step. */
const INTERVAL_MS = 3_600_000;
/** A write of the shutdown that was cut off may still land after this one. */
const SECOND_TIME_MS = 60_000;
const LONGEST_PAUSE_MS = 30_000;
const LONGEST_PAUSE_IF_REFUSED_MS = 600_000;
const WITHDRAW_CAP_MS = 1000;

/** Says on the node's Lease that an agent is in service here, so that a cluster shutdown waits for this node. */
export class Membership {
  readonly #ports: Ports;
  #saying = childAbort();
  #lastWrite: Promise<unknown> = Promise.resolve();
  #hasSaid = false;

  constructor(ports: Ports) {
    this.#ports = ports;
  }

  /** Keeps it said until `until`, or the next call. Resolves once the API has taken or refused it, which may be never. */
  say(step: "returning" | "armed", until: AbortSignal, followsShutdown: boolean): Promise<void> {
    this.#saying.abort();
    const { signal } = (this.#saying = childAbort(until));
    if (this.#ports.settings.observeOnly) return Promise.resolve();
    return new Promise((onAnswer) => void this.#keepSaying(step, followsShutdown, { signal, until }, onAnswer));
  }

  /** For an agent that exits while its host stays up. */
  async withdraw(): Promise<void> {
    const { clock, leases, log } = this.#ports;
    this.#saying.abort();
    if (!this.#hasSaid) return;
    const request = childAbort();
    const withdrawn = this.#lastWrite
      .then(() => leases.withdraw(request.signal))
      .catch(warnOf(log, "The node's Lease still says that an agent is armed"));
    await endsWithin(clock, WITHDRAW_CAP_MS, withdrawn);
    request.abort();
  }

  /** A write that is under way is cut off only by `until`, so that the next cannot overtake it. */
  async #keepSaying(
    step: "returning" | "armed",
    followsShutdown: boolean,
    { signal, until }: { signal: AbortSignal; until: AbortSignal },
    onAnswer: () => void,
  ): Promise<void> {
    const { clock, leases, site } = this.#ports;
    const attempt = async (): Promise<void> => {
      await this.#lastWrite;
      if (signal.aborted) return;
      this.#hasSaid = true;
      const note = { budgetMs: budgetMs(this.#ports.settings), upMs: Math.round(clock.nowMs() - site.bootedAtMs) };
      const write = leases.say(step, note, until);
      this.#lastWrite = write.then(onAnswer, (error: unknown) => error instanceof Refusal && onAnswer());
      await write;
    };
    const pauseMs = (retries: number, error: unknown): number =>
      backoffMs(retries, 250, error instanceof Refusal ? LONGEST_PAUSE_IF_REFUSED_MS : LONGEST_PAUSE_MS);
    for (let waitMs = followsShutdown ? SECOND_TIME_MS : INTERVAL_MS; !signal.aborted; waitMs = INTERVAL_MS) {
      await retry(clock, { signal, pauseMs }, attempt).catch(() => undefined);
      await clock.sleep(waitMs, signal);
    }
  }
}
