import type { Plan, Stage } from "../plan/plan.ts";
import { isDeletedByOthers } from "../plan/pod.ts";
import { SHORT_CAP_MS } from "./api-writes.ts";
import { endsBy } from "./clock.ts";
import { describeError } from "./errors.ts";
import { addTaints } from "./fence.ts";
import { Rejector } from "./rejector.ts";
import type { Run } from "./run.ts";
import { stopPod } from "./stop-pod.ts";

/** A pod killed at its stage's end takes a moment to die. The next stage waits that long for it, and no longer. */
const KILL_SETTLE_MS = 500;

export interface Timetable {
  /** The moment from which the plan's times count. */
  readonly originMs: number;
  readonly lastKillMs: number;
  readonly lastWriteMs: number;
}

/** Carries a plan out, on a node whose kubelet is stopped. After `cancelled` it starts no further stage. */
export class Tiers {
  readonly #run: Run;
  readonly #plan: Plan;
  readonly #times: Timetable;
  readonly #rejector: Rejector;
  readonly #turns: Promise<void>[] = [];
  #noExecuteApplied = false;

  constructor(run: Run, plan: Plan, times: Timetable) {
    this.#run = run;
    this.#plan = plan;
    this.#times = times;
    const planned = plan.stages.flatMap(({ pods }) => pods.map(({ pod }) => pod.uid));
    this.#rejector = new Rejector(run, [...planned, run.world.site.agentPodUid ?? ""]);
  }

  async execute(cancelled: AbortSignal): Promise<void> {
    const { world, writes } = this.#run;
    const { lastWriteMs } = this.#times;
    cancelled.addEventListener("abort", () => this.#rejector.close());
    this.#rejector.start(this.#plan.unstarted);
    for (const pod of this.#plan.finished.filter(isDeletedByOthers)) {
      void this.#run.write("delete", (signal) => world.podApi.deleteNow(pod, signal), pod);
    }

    for (const stage of this.#plan.stages) {
      if (stage.pods.length > 0) await this.#prepare(stage, cancelled);
      if (cancelled.aborted || this.#run.ended.aborted) break;
      if (stage.pods.length > 0) await this.#stopPods(stage);
      if (stage.tier === "volumes")
        void this.#run.write("node readiness", (signal) => world.nodeApi.setNotReady(signal));
    }

    await endsBy(world.clock, lastWriteMs, Promise.all(this.#turns));
    if (!cancelled.aborted) this.#rejector.flush();
    this.#rejector.close();
    await writes.drain(lastWriteMs);
    if (!cancelled.aborted) await this.#applyNoExecute("final");
    // The host is not held for these: the kubelet tears down at boot what is left.
    const leftovers = Promise.all([this.#run.teardowns(), this.#run.events()]);
    await endsBy(world.clock, Math.min(lastWriteMs, world.clock.nowMs() + SHORT_CAP_MS), leftovers);
  }

  /** Finishes what needs the pods of `stage`, in the time that the earlier stages have left over, or else briefly. */
  async #prepare(stage: Stage, cancelled: AbortSignal): Promise<void> {
    const { clock } = this.#run.world;
    const ownTimeStartsMs = this.#times.originMs + stage.latestEndMs - stage.periodMs;
    const untilMs = Math.max(ownTimeStartsMs, clock.nowMs() + Math.min(SHORT_CAP_MS, stage.periodMs / 4));
    if (stage.tier === "network") {
      await endsBy(
        clock,
        untilMs,
        Promise.all(this.#turns).then(() => this.#run.teardowns()),
      );
    }
    // The way to the API may lead through these pods.
    if (stage.tier === "static" || stage.tier === "etcd") {
      await endsBy(clock, untilMs, Promise.all(this.#turns));
      if (cancelled.aborted) return;
      this.#rejector.flush();
      await this.#run.writes.drain(untilMs);
      await this.#applyNoExecute("early");
      await this.#run.writes.briefly(this.#run.events());
    }
  }

  async #stopPods(stage: Stage): Promise<void> {
    const { world, recorder } = this.#run;
    const latestEndMs = this.#times.originMs + stage.latestEndMs;
    // Time lost to the fence or to a dying pod is not taken from this stage's own period, as the kubelet would not.
    const fullPeriodEndMs = Math.min(world.clock.nowMs() + stage.periodMs, latestEndMs + KILL_SETTLE_MS);
    const turn = { stageEndMs: Math.max(latestEndMs, fullPeriodEndMs), lastKillMs: this.#times.lastKillMs };
    recorder.stageStarted(stage);
    const turns = stage.pods.map((planned) => stopPod(this.#run, planned, turn));
    this.#turns.push(...turns);
    await endsBy(world.clock, turn.stageEndMs + KILL_SETTLE_MS, Promise.all(turns));
    recorder.stageEnded(stage);
  }

  /**
   * A NoExecute taint has the cluster delete the node's pods, and out-of-service detaches their volumes too. So it
   * waits until only static pods run and nothing is mounted. The early try is for when the API goes with those pods.
   */
  async #applyNoExecute(attempt: "early" | "final"): Promise<void> {
    const { world, recorder, writes } = this.#run;
    const taints = world.settings.taints.filter(({ effect }) => effect === "NoExecute");
    if (taints.length === 0 || this.#noExecuteApplied) return;

    const obstacle = await this.#obstacleToEviction().catch(describeError);
    if (obstacle === undefined) {
      this.#noExecuteApplied = true;
      await writes.briefly(addTaints(this.#run, taints));
    } else if (attempt === "final") {
      recorder.problem("taints", `the NoExecute taints were left out, because ${obstacle}`);
    }
  }

  async #obstacleToEviction(): Promise<string | undefined> {
    const { world, recorder } = this.#run;
    const planned = this.#plan.stages.flatMap(({ pods }) => pods);
    const running = planned.find(({ pod }) => pod.source === "api" && !recorder.hasEnded(pod));
    if (running) return `pod ${running.pod.namespace}/${running.pod.name} may still run`;
    const [mount] = await world.volumes.stillMounted();
    return mount === undefined ? undefined : `${mount} is still mounted`;
  }
}
