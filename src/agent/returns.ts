import type { Ports } from "../model/ports.ts";
import type { CarryOver } from "../shutdown/run-shutdown.ts";
import { beginReturn, completeReturn } from "./return.ts";

export interface BegunReturn {
  /** Says whether it got through, or was cut short. */
  readonly returned: Promise<boolean>;
}

/** Begins the agent's returns to service, and hands each to those who have asked for one. */
export class Returns {
  readonly #ports: Ports;
  readonly #carryOver: CarryOver;
  readonly #waiting: ((next: BegunReturn) => void)[] = [];

  constructor(ports: Ports, carryOver: CarryOver) {
    this.#ports = ports;
    this.#carryOver = carryOver;
  }

  /** A return that has been asked for starts the kubelet, whoever stopped it. */
  askForNext(): Promise<BegunReturn> {
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  /** Resolves once the kubelet may start. */
  async begin(until: AbortSignal): Promise<BegunReturn> {
    const { keeper, preStops } = this.#carryOver;
    const waiting = this.#waiting.splice(0);
    await beginReturn(this.#ports, keeper, until);
    const returned = completeReturn(this.#ports, keeper, waiting.length > 0, until);
    for (const handOver of waiting) handOver({ returned });
    void returned.then((complete) => complete && preStops.clear());
    return { returned };
  }
}
