import type { Ports } from "../model/ports.ts";
import type { Report } from "../model/report.ts";
import type { CarryOver } from "../shutdown/sequence.ts";
import type { Drill } from "./drill.ts";
import type { Returns } from "./returns.ts";
import type { ShutdownSignal } from "./shutdown-signal.ts";

export interface Rehearsed {
  readonly report: Report;
  /** Settles when the return that follows has got through or been cut short. It may never. */
  readonly returned: Promise<unknown>;
}

/** Holds the agent's one drill, from its acceptance until it hands the node to the return or to a real shutdown. */
export class DrillSlot {
  readonly #ports: Ports;
  readonly #carryOver: CarryOver;
  readonly #host: ShutdownSignal;
  readonly #returns: Returns;
  #held: { readonly drill: Drill; readonly resolve: (rehearsed: Rehearsed) => void } | undefined;

  constructor(ports: Ports, carryOver: CarryOver, host: ShutdownSignal, returns: Returns) {
    this.#ports = ports;
    this.#carryOver = carryOver;
    this.#host = host;
    this.#returns = returns;
  }

  get drill(): Drill | undefined {
    return this.#held?.drill;
  }

  /** Only while the slot is empty. Resolves at the end of `execute`. */
  accept(drill: Drill): Promise<Rehearsed> {
    return new Promise((resolve) => (this.#held = { drill, resolve }));
  }

  /** `stop` cancels the drill, or displaces it if the whole system is stopping. */
  async execute(stop: AbortSignal, lastSeenLimitMs: number | undefined): Promise<void> {
    if (!this.#held) return;
    const { drill, resolve } = this.#held;
    const endEarly = (): void =>
      void this.#host.isSystemStopping().then((stopping) => (stopping ? drill.displace() : drill.cancel()));
    if (stop.aborted) drill.cancel();
    stop.addEventListener("abort", endEarly);
    const report = await this.#host.followDuring(() => drill.execute(this.#ports, this.#carryOver, lastSeenLimitMs));
    stop.removeEventListener("abort", endEarly);
    this.#held = undefined;

    // Also after a displacement: that shutdown may have been called off before its sequence could begin.
    void this.#ports.podWatch.restart();
    const returned = drill.wasDisplaced ? Promise.resolve() : this.#returns.askForNext().then((next) => next.returned);
    resolve({ report, returned });
  }
}
