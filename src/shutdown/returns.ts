import type { World } from "./ports.ts";
import { beginReturn, completeReturn } from "./return.ts";
import type { Succession } from "./sequence.ts";

export interface BegunReturn {
  /** Says whether it got through, or was cut short. */
  readonly returned: Promise<boolean>;
}

/** Begins the agent's returns to service, and hands each to those who have asked for one. */
export class Returns {
  readonly #world: World;
  readonly #succession: Succession;
  readonly #waiting: ((next: BegunReturn) => void)[] = [];

  constructor(world: World, succession: Succession) {
    this.#world = world;
    this.#succession = succession;
  }

  /** A return that has been asked for starts the kubelet, whoever stopped it. */
  askForNext(): Promise<BegunReturn> {
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  /** Resolves once the kubelet may start. */
  async begin(until: AbortSignal): Promise<BegunReturn> {
    const { keeper, hooks } = this.#succession;
    const waiting = this.#waiting.splice(0);
    await beginReturn(this.#world, keeper, until);
    const returned = completeReturn(this.#world, keeper, waiting.length > 0, until);
    for (const handOver of waiting) handOver({ returned });
    void returned.then((complete) => complete && hooks.clear());
    return { returned };
  }
}
