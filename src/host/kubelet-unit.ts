import type { Clock } from "../base/clock.ts";
import type { KubeletState } from "../model/ports.ts";
import { DEPUTY_UNIT } from "./deputy.ts";
import type { KubeletControl } from "./host-kubelet.ts";
import { stopInRounds } from "./stop-rounds.ts";
import { AGENT_UNIT, SIGKILL, type Systemd } from "./systemd.ts";

/** A kubelet that has a systemd unit of its own. */
export class KubeletUnit implements KubeletControl {
  readonly startCommand: string;
  readonly #systemd: Systemd;
  readonly #unit: string;
  readonly #clock: Clock;
  #reading: Promise<KubeletState> | undefined;

  constructor(systemd: Systemd, unit: string, clock: Clock) {
    this.startCommand = `systemctl start --no-block ${unit}`;
    this.#systemd = systemd;
    this.#unit = unit;
    this.#clock = clock;
  }

  /** Callers share a reading that is under way: a full node asks a hundred times at once, and the bus limits open calls. */
  state(): Promise<KubeletState> {
    return (this.#reading ??= this.#read().finally(() => (this.#reading = undefined)));
  }

  async #read(): Promise<KubeletState> {
    // The job is asked for first, so that a start cannot slip between the two answers.
    const [hasJob, isDown, lastStartUs] = await Promise.all([
      this.#systemd.hasJob(this.#unit),
      this.#systemd.isDown(this.#unit),
      this.#systemd.property(this.#unit, "InactiveExitTimestampMonotonic").then(Number),
    ]);
    return {
      stopped: isDown && (!hasJob || (await this.#waitsForAgent())),
      startQueued: isDown && hasJob,
      lastStartMs: lastStartUs > 0 ? lastStartUs / 1000 : undefined,
    };
  }

  async #waitsForAgent(): Promise<boolean> {
    const after = (await this.#systemd.property(this.#unit, "After")) as string[];
    const agents = [AGENT_UNIT, DEPUTY_UNIT].filter((unit) => after.includes(unit));
    return (await Promise.all(agents.map((unit) => this.#systemd.property(unit, "ActiveState")))).includes(
      "activating",
    );
  }

  stop(ended: AbortSignal, killAfterMs?: number): Promise<void> {
    return stopInRounds(this.#clock, ended, {
      firstPatienceMs: killAfterMs,
      act: async ({ retries, failed }) => {
        const queued = await this.#systemd.stop(this.#unit).then(() => true, failed);
        // The kubelet keeps nothing that SIGKILL would lose, and every second here is taken from the pods. Without a
        // stop job, though, systemd would only start it again.
        if (retries > 0 && queued && !ended.aborted) await this.#systemd.kill(this.#unit, SIGKILL).catch(failed);
      },
      isStopped: async ({ failed }) => (await this.state().catch(failed))?.stopped === true,
      unconfirmed: (cause) => new Error(`${this.#unit} is not confirmed stopped`, { cause }),
    });
  }

  start(): Promise<void> {
    return this.#systemd.start(this.#unit);
  }
}
