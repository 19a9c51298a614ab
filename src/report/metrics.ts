import { Counter, Gauge, Registry } from "prom-client";
import { type AgentStatus, holdsLock } from "../shutdown/status.ts";

const SIGNAL_FAULTS = ["sender", "body"] as const;
export type SignalFault = (typeof SIGNAL_FAULTS)[number];

export class Metrics {
  readonly registry = new Registry();
  readonly #armed = new Gauge({
    name: "kubelet_shutdown_agent_armed",
    help: "1 while the agent holds its logind lock.",
    registers: [this.registry],
  });
  readonly #ignoredSignals = new Counter({
    name: "kubelet_shutdown_agent_ignored_signals_total",
    help: "PrepareForShutdown signals that were ignored, by what was wrong with them.",
    labelNames: ["reason"],
    registers: [this.registry],
  });

  constructor() {
    for (const reason of SIGNAL_FAULTS) this.#ignoredSignals.inc({ reason }, 0);
  }

  statusChanged(status: AgentStatus): void {
    this.#armed.set(holdsLock(status) ? 1 : 0);
  }

  signalIgnored(reason: SignalFault): void {
    this.#ignoredSignals.inc({ reason });
  }
}
