import { formatDuration } from "../config/duration.ts";
import { budgetMs } from "../plan/budget.ts";
import { type Plan, type Stage, stageName } from "../plan/plan.ts";
import { podName, type PodRef, podRef } from "../plan/pod.ts";
import type { World } from "../shutdown/ports.ts";
import type { ShutdownRecord } from "../state/formats.ts";
import type { ContainerReport, PodReport, Problem, Report, StageReport } from "./report.ts";

const END_MESSAGES = {
  terminated: "Pod stopped",
  finished: "Pod had finished by itself",
  rejected: "Pod rejected",
} as const;

/** Logs a shutdown as it goes and builds its report, so that the two tell the same story. */
export class Recorder {
  readonly #world: Pick<World, "clock" | "log" | "settings" | "site">;
  readonly #record: ShutdownRecord;
  readonly #stages = new Map<Stage, StageReport>();
  readonly #pods = new Map<string, PodReport>();
  readonly #problems: Problem[] = [];

  constructor(world: Pick<World, "clock" | "log" | "settings" | "site">, record: ShutdownRecord) {
    this.#world = world;
    this.#record = record;
  }

  planned(plan: Plan): void {
    const { log, settings } = this.#world;
    if (plan.scale < 1) {
      const fields = { window: formatDuration(plan.windowMs), budget: formatDuration(plan.budgetMs) };
      log.warn(fields, `logind's limit is short, so the plan is scaled to ${Math.round(plan.scale * 100)}%`);
    }
    for (const stage of plan.stages) {
      const { tier, priority, periodMs, pods } = stage;
      this.#stages.set(stage, { tier, priority, periodMs, pods: pods.length });
      for (const { pod, reason, graceMs } of pods) {
        this.updatePod(pod, { tier, reason, wantedGraceMs: pod.graceMs, graceMs });
        if (!settings.observeOnly) continue;
        log.info(
          { pod: podName(pod), tier: stageName(stage), grace: formatDuration(graceMs), reason },
          "Would stop pod",
        );
      }
    }
    for (const pod of plan.unstarted) this.updatePod(pod, { reason: "has no container yet" });
  }

  stageStarted(stage: Stage): void {
    this.#updateStage(stage, { startMs: this.#elapsedMs() });
    this.#world.log.info({ tier: stageName(stage), pods: stage.pods.length }, "Stopping tier");
  }

  stageEnded(stage: Stage): void {
    this.#updateStage(stage, { endMs: this.#elapsedMs() });
  }

  podStopping(pod: PodRef, graceMs: number): void {
    this.updatePod(pod, { result: "stopping", graceMs: Math.round(graceMs), startMs: this.#elapsedMs() });
  }

  podEnded(pod: PodRef, result: keyof typeof END_MESSAGES, containers: readonly ContainerReport[]): void {
    const endMs = this.#elapsedMs();
    const { startMs } = this.updatePod(pod, { result, containers, endMs });
    const killed = containers.filter((container) => container.killed).map(({ name }) => name);
    const fields = {
      pod: podName(pod),
      took: startMs === undefined ? undefined : formatDuration(endMs - startMs),
      exit: containers.map(({ name, exitCode }) => `${name}:${exitCode}`).join() || undefined,
    };
    if (killed.length > 0) this.#world.log.warn({ ...fields, killed: killed.join() }, "Pod was killed");
    else this.#world.log.info(fields, END_MESSAGES[result]);
  }

  hasEnded(pod: PodRef): boolean {
    return this.#pods.get(pod.uid)?.endMs !== undefined;
  }

  updatePod(pod: PodRef, changes: Partial<PodReport>): PodReport {
    const updated = { ...podRef(pod), result: "waiting" as const, ...this.#pods.get(pod.uid), ...changes };
    this.#pods.set(pod.uid, updated);
    return updated;
  }

  problem(step: string, message: string, pod?: PodRef): void {
    const problem = { step, pod: pod && podName(pod), message };
    this.#problems.push(problem);
    this.#world.log.warn({ step, pod: problem.pod, error: message }, "A step failed");
  }

  finish(cancelled: boolean): Report {
    const { site, settings } = this.#world;
    const { bootId, trigger, startedAt, startMs, deadlineMs } = this.#record;
    const pods = [...this.#pods.values()];
    const wentWrong = ({ result, containers = [], api }: PodReport): boolean =>
      result === "stopping" || api === "unconfirmed" || containers.some(({ killed }) => killed);
    const degraded = this.#problems.length > 0 || pods.some(wentWrong);
    return {
      agentVersion: site.agentVersion,
      node: site.nodeName,
      bootId,
      trigger,
      observeOnly: settings.observeOnly,
      outcome: cancelled ? "cancelled" : degraded ? "degraded" : "clean",
      startedAt,
      durationMs: this.#elapsedMs(),
      budgetMs: budgetMs(settings),
      windowMs: deadlineMs - startMs,
      stages: [...this.#stages.values()],
      pods,
      problems: [...this.#problems],
    };
  }

  #updateStage(stage: Stage, changes: Partial<StageReport>): void {
    const current = this.#stages.get(stage);
    if (current) this.#stages.set(stage, { ...current, ...changes });
  }

  #elapsedMs(): number {
    return Math.round(this.#world.clock.nowMs() - this.#record.startMs);
  }
}
