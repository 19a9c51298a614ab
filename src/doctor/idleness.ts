import type { Agent } from "../agent/agent.ts";
import type { Clock } from "../base/clock.ts";
import type { AgentStatus } from "../model/status.ts";

/** Enough for a control plane on this node to come up after a boot. */
const SETTLING_MS = 180_000;

/** When the running agent may check its node: an agent that cannot arm or return needs that most, but not at once. */
export class Idleness {
  readonly #clock: Clock;
  #kind: AgentStatus["kind"] | undefined;
  /** When it started, or when the last shutdown or drill let go of the node. */
  #freeSinceMs = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  statusChanged({ kind }: AgentStatus): void {
    if (!this.#isFree) this.#freeSinceMs = this.#clock.nowMs();
    this.#kind = kind;
  }

  isIdle({ isArmed, isReturned }: Pick<Agent, "isArmed" | "isReturned">): boolean {
    return this.#isFree && ((isArmed && isReturned) || this.#clock.nowMs() - this.#freeSinceMs >= SETTLING_MS);
  }

  get #isFree(): boolean {
    return this.#kind === "armed" || this.#kind === "unarmed";
  }
}
