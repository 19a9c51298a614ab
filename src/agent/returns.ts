import type { Ports } from "../model/ports.ts";
import type { StuckReturn } from "../model/status.ts";
import type { CarryOver } from "../shutdown/run-shutdown.ts";
import { Membership } from "./membership.ts";
import { ReturnTroubles } from "./return-troubles.ts";
import { beginReturn, completeReturn } from "./return.ts";

export interface BegunReturn {
  /** Says whether it got through, or was cut short. */
  readonly returned: Promise<boolean>;
}

/** Begins the agent's returns to service, and hands each to those who have asked for one. */
export class Returns {
  readonly membership: Membership;
  readonly #ports: Ports;
  readonly #carryOver: CarryOver;
  readonly #waiting: ((next: BegunReturn) => void)[] = [];
  #troubles: ReturnTroubles | undefined;

  constructor(ports: Ports, carryOver: CarryOver) {
    this.membership = new Membership(ports);
    this.#ports = ports;
    this.#carryOver = carryOver;
  }

  /** Of the last return that was begun. */
  get stuck(): StuckReturn | undefined {
    return this.#troubles?.stuck;
  }

  /** A return that has been asked for starts the kubelet, whoever stopped it. */
  askForNext(): Promise<BegunReturn> {
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  /** Resolves once the kubelet may start. */
  async begin(until: AbortSignal, beforeExit = false): Promise<BegunReturn> {
    const { keeper, preStops } = this.#carryOver;
    const waiting = this.#waiting.splice(0);
    await beginReturn(this.#ports, keeper, until);
    const troubles = (this.#troubles = new ReturnTroubles(this.#ports.clock));
    const forceStart = waiting.length > 0;
    const returned = completeReturn(this.#ports, keeper, until, {
      forceStart,
      hurried: forceStart || beforeExit,
      troubles,
      membership: beforeExit ? undefined : this.membership,
      preStops,
    });
    for (const handOver of waiting) handOver({ returned });
    void returned.then((complete) => complete && preStops.clear());
    return { returned };
  }
}
