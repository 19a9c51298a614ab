import { childAbort } from "../base/abort.ts";
import { warnOf } from "../base/errors.ts";
import { retryUntil } from "../base/retry.ts";
import type { Ports } from "../model/ports.ts";

/** A logind that restarts forgets its shutdown and tells nobody, so while the kubelet is stopped it is asked often. */
const FOLLOW_INTERVAL_MS = 2000;
/** systemd can be slow to answer while it stops everything else. */
const SYSTEMD_PATIENCE_MS = 10_000;

/** Whether the host is going down, by the word of logind and of systemd. */
export class ShutdownSignal {
  readonly #ports: Ports;
  #announced: boolean | undefined;
  #announcedAtMs = 0;
  #overruled = false;
  #change = childAbort();

  constructor(ports: Ports) {
    this.#ports = ports;
  }

  /** Whether logind has a shutdown under way. Undefined until it has answered. */
  get announced(): boolean | undefined {
    return this.#announced;
  }

  get announcedAtMs(): number {
    return this.#announcedAtMs;
  }

  /** As `announced`, unless that has been overruled. */
  get preparing(): boolean | undefined {
    return this.#overruled ? false : this.#announced;
  }

  /** Fires when `preparing` next changes, or at `interrupt`. */
  get change(): AbortSignal {
    return this.#change.signal;
  }

  /** `onWord` hears each change of `announced`, before `change` fires. */
  listen(onWord: (announced: boolean) => void): void {
    const { clock, log, logind } = this.#ports;
    logind.onPreparing((announced) => {
      if (announced === this.#announced) return;
      if (this.#announced) log.info({}, "The shutdown was cancelled");
      const wasPreparing = this.preparing;
      this.#announced = announced;
      this.#announcedAtMs = Math.floor(clock.nowMs());
      this.#overruled = false;
      onWord(announced);
      if (announced !== wasPreparing) this.interrupt();
    });
  }

  /** Sets logind's word aside until it has another. */
  overrule(): void {
    this.#overruled = true;
    this.interrupt();
  }

  interrupt(): void {
    const fired = this.#change;
    this.#change = childAbort();
    fired.abort();
  }

  /** In doubt it is not: a mere restart of the agent must stop no pod. */
  async isSystemStopping(): Promise<boolean> {
    const { clock, log, logind } = this.#ports;
    const asked = retryUntil(clock, clock.nowMs() + SYSTEMD_PATIENCE_MS, childAbort().signal, () =>
      logind.isSystemStopping(),
    );
    return (await asked.catch(warnOf(log, "systemd does not say whether the system is stopping"))) === true;
  }

  /** Keeps asking logind, which also renews the lock, for as long as `work` lasts. That may be past a stop or a cancel. */
  async followDuring<T>(work: () => Promise<T>): Promise<T> {
    const following = childAbort();
    void this.#follow(following.signal);
    try {
      return await work();
    } finally {
      following.abort();
    }
  }

  async #follow(until: AbortSignal): Promise<void> {
    const { clock, log, logind } = this.#ports;
    for (;;) {
      await clock.sleep(FOLLOW_INTERVAL_MS, until);
      if (until.aborted) return;
      await logind.refresh().catch(warnOf(log, "logind does not answer"));
    }
  }
}
