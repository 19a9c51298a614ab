import type { Agent } from "../agent/agent.ts";
import { childAbort } from "../base/abort.ts";
import { endsWithin } from "../base/clock.ts";
import type { HostPorts } from "./assemble.ts";
import type { Reloadable } from "./live-settings.ts";
import { type StartUp, stopSoon, vetForHost } from "./start-up.ts";

const REARM_CAP_MS = 10_000;

export interface RunningAgent {
  readonly agent: Agent;
  isIdle(): boolean;
  nextStatus(): Promise<void>;
  /** Starts background work that holds on to the present settings. `outdated` fires when they are replaced. */
  beginWork(outdated: AbortSignal): void;
}

/** Begins the agent's background work, and returns the way to give the agent and that work new settings. */
export function beginReloadable(
  { ports, systemd, stop }: StartUp & { readonly ports: HostPorts },
  running: RunningAgent,
): Reloadable {
  let work = childAbort(stop.signal);
  running.beginWork(work.signal);
  const refuseIfAtWork = (): void => {
    if (!running.isIdle())
      throw new Error("a shutdown or a drill is under way, so the settings cannot change now; reload when it is over");
  };
  return {
    vet: (next) => vetForHost(systemd, next),
    restart: () => (refuseIfAtWork(), stopSoon(stop)),
    async apply(next) {
      refuseIfAtWork();
      ports.settings = next;
      work.abort();
      work = childAbort(stop.signal);
      running.beginWork(work.signal);
      running.agent.rearm(work.signal);
      await endsWithin(ports.clock, REARM_CAP_MS, running.nextStatus());
    },
  };
}
