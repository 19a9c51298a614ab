import { Counter, Gauge, Registry } from "prom-client";
import { version } from "../../package.json";
import { SIGNAL_FAULTS, type SignalFault } from "../host/logind.ts";
import { type Finding, RESULTS } from "../model/finding.ts";
import { OUTCOMES, type Report } from "../model/report.ts";
import { type AgentStatus, holdsLock, troublesOf } from "../model/status.ts";
import { countPods, type History } from "../model/summary.ts";
import { endTimeMs, wasWitnessed } from "../report/render/extent.ts";

const PREFIX = "kubelet_shutdown_agent_";

/** What is not known, or has not happened, has no series: a zero would read as "no pods" or as 1970. */
export class Metrics {
  readonly registry = new Registry();
  readonly #build = this.#gauge("build_info", "Always 1; the label has the agent's version.", "version");
  readonly #armed = this.#gauge("armed", "1 while the agent holds its logind lock.");
  readonly #shuttingDown = this.#gauge("shutting_down", "1 from the start of a real shutdown until the host is off.");
  readonly #observeOnly = this.#gauge("observe_only", "1 if a shutdown would be reported but no pod stopped.");
  readonly #configWrong = this.#gauge(
    "config_wrong",
    "1 while the last good settings stand in for a wrong configuration.",
  );
  readonly #returnStuck = this.#gauge("return_stuck", "1 while a step of the return to service keeps failing.");
  readonly #limit = this.#gauge("logind_limit_seconds", "How long logind lets the lock hold a shutdown back.");
  readonly #budget = this.#gauge("budget_seconds", "How long a shutdown may take by the configuration.");
  readonly #ignoredSignals = new Counter({
    name: `${PREFIX}ignored_signals_total`,
    help: "PrepareForShutdown signals that were ignored, by what was wrong with them.",
    labelNames: ["reason"],
    registers: [this.registry],
  });
  readonly #doctor = {
    result: this.#gauge("doctor_check", "1 for the result that a check has, 0 for the others.", "check", "result"),
    time: this.#gauge("doctor_timestamp_seconds", "When the checks were last made."),
  };
  readonly #shutdown = {
    outcome: this.#gauge("last_shutdown_outcome", "1 for the last shutdown's outcome, 0 for the others.", "outcome"),
    start: this.#gauge("last_shutdown_start_timestamp_seconds", "When it began; if unclean, when that was noticed."),
    end: this.#gauge("last_shutdown_end_timestamp_seconds", "When the last shutdown ended, if it reached its end."),
    stopped: this.#gauge("last_shutdown_stopped_pods", "Pods that the last shutdown stopped, killed ones included."),
    killed: this.#gauge("last_shutdown_killed_pods", "Pods that needed SIGKILL in the last shutdown."),
    rejected: this.#gauge("last_shutdown_rejected_pods", "Pods that the last shutdown rejected."),
  };
  readonly #drill = {
    outcome: this.#gauge("last_drill_outcome", "1 for the last drill's outcome, 0 for the others.", "outcome"),
    start: this.#gauge("last_drill_timestamp_seconds", "When the last drill began."),
    goodStart: this.#gauge("last_good_drill_timestamp_seconds", "When the last clean drill began."),
  };

  constructor() {
    this.#build.set({ version }, 1);
    for (const gauge of [this.#armed, this.#shuttingDown, this.#configWrong, this.#returnStuck]) gauge.set(0);
    for (const reason of SIGNAL_FAULTS) this.#ignoredSignals.inc({ reason }, 0);
  }

  statusChanged(status: AgentStatus): void {
    this.#armed.set(Number(holdsLock(status)));
    this.#shuttingDown.set(Number(status.kind === "stopping" || status.kind === "released"));
    this.#returnStuck.set(Number(troublesOf(status).stuckReturn !== undefined));
    if (status.kind === "unarmed") this.#limit.remove();
    if (status.kind !== "armed") return;
    this.#configWrong.set(Number(status.configFault !== undefined));
    this.#observeOnly.set(Number(status.observeOnly));
    this.#limit.set(status.limitMs / 1000);
    this.#budget.set(status.budgetMs / 1000);
  }

  signalIgnored(reason: SignalFault): void {
    this.#ignoredSignals.inc({ reason });
  }

  /** Replaces all earlier findings. */
  findingsChanged(findings: readonly Finding[], at: Date): void {
    this.#doctor.result.reset();
    for (const { id } of findings) for (const result of RESULTS) this.#doctor.result.set({ check: id, result }, 0);
    for (const { id, result } of findings) this.#doctor.result.set({ check: id, result }, 1);
    setTime(this.#doctor.time, at.getTime());
  }

  /** Only for final reports: one that is still being written says "interrupted". */
  historyChanged({ lastShutdown, lastDrill, lastGoodDrill }: History): void {
    setOutcome(this.#shutdown.outcome, lastShutdown);
    setTime(this.#shutdown.start, startTimeMs(lastShutdown));
    setTime(this.#shutdown.end, lastShutdown && endTimeMs(lastShutdown));
    const counts = lastShutdown && wasWitnessed(lastShutdown) ? countPods(lastShutdown) : undefined;
    for (const kind of ["stopped", "killed", "rejected"] as const) setIfKnown(this.#shutdown[kind], counts?.[kind]);

    setOutcome(this.#drill.outcome, lastDrill);
    setTime(this.#drill.start, startTimeMs(lastDrill));
    setTime(this.#drill.goodStart, startTimeMs(lastGoodDrill));
  }

  #gauge(name: string, help: string, ...labelNames: string[]): Gauge {
    const gauge = new Gauge({ name: PREFIX + name, help, labelNames, registers: [this.registry] });
    // The library starts one without labels at 0.
    if (labelNames.length === 0) gauge.remove();
    return gauge;
  }
}

function startTimeMs(report: Report | undefined): number | undefined {
  return report && Date.parse(report.startedAt);
}

function setIfKnown(gauge: Gauge, value: number | undefined): void {
  if (value === undefined) gauge.remove();
  else gauge.set(value);
}

function setTime(gauge: Gauge, epochMs: number | undefined): void {
  setIfKnown(gauge, epochMs && epochMs / 1000);
}

function setOutcome(gauge: Gauge, report: Report | undefined): void {
  gauge.reset();
  if (report) for (const outcome of OUTCOMES) gauge.set({ outcome }, Number(outcome === report.outcome));
}
