import { childAbort } from "../base/abort.ts";
import { endsBy, endsWithin } from "../base/clock.ts";
import { describeError } from "../base/errors.ts";
import { mayCarryApi, type Plan, type Stage, stagedPods } from "../plan/plan.ts";
import { isDeletedByOthers, type Pod, podName } from "../plan/pod.ts";
import { SHORT_CAP_MS } from "./api-writes.ts";
import type { Run } from "./context.ts";
import { addTaints, mendFence } from "./fence.ts";
import { Rejector } from "./rejector.ts";
import { VolumeRelease } from "./release-volumes.ts";
import { MIN_PRE_STOP_MS, MIN_STOP_MS } from "./stop-containers.ts";
import { stopPod } from "./stop-pod.ts";

/** A pod killed at its stage's end takes a moment to die. The next stage waits that long for it, and no longer. */
const KILL_SETTLE_MS = 500;
/** How far the kubelet's floors for a hook and a stop can carry a sound turn past its stage's end. */
const OVERRUN_MS = MIN_PRE_STOP_MS + MIN_STOP_MS + KILL_SETTLE_MS;

export interface Timetable {
  /** The moment from which the plan's times count. */
  readonly originMs: number;
  readonly lastKillMs: number;
  readonly lastWriteMs: number;
}

function isApiServer({ source, name }: Pod): boolean {
  return source !== "api" && name.startsWith("kube-apiserver");
}

/** Carries a plan out, on a node whose kubelet is stopped. After `cancelled` it starts no further stage. */
export class Tiers {
  readonly #run: Run;
  readonly #plan: Plan;
  readonly #times: Timetable;
  readonly #rejector: Rejector;
  readonly #volumes: VolumeRelease;
  readonly #turns: Promise<void>[] = [];
  #lastStageEndMs = 0;
  #noExecuteApplied = false;

  constructor(run: Run, plan: Plan, times: Timetable) {
    this.#run = run;
    this.#plan = plan;
    this.#times = times;
    const { spared = [] } = plan;
    const notToReject = [...this.#planned(), ...spared].map(({ uid }) => uid);
    this.#rejector = new Rejector(run, [...notToReject, run.ports.site.agentPodUid ?? ""]);
    this.#volumes = new VolumeRelease(run, this.#planned(), [...plan.unstarted, ...plan.finished]);
  }

  #planned(): Pod[] {
    return stagedPods(this.#plan);
  }

  async execute(cancelled: AbortSignal): Promise<void> {
    const { ports, writes } = this.#run;
    const { lastWriteMs } = this.#times;
    cancelled.addEventListener("abort", () => this.#rejector.close());
    this.#rejector.start(this.#plan.unstarted);
    for (const pod of this.#plan.finished.filter(isDeletedByOthers)) {
      void this.#run.write("delete", (signal) => ports.podApi.deleteNow(pod, signal), pod);
    }

    for (const stage of this.#plan.stages) {
      const hasPods = stage.pods.length > 0;
      if (hasPods) await this.#prepare(stage, cancelled);
      if (cancelled.aborted || this.#run.ended.aborted) break;
      if (hasPods) await this.#stopPods(stage, cancelled);
      if (stage.tier === "volumes") await this.#closeVolumes(stage, cancelled);
    }

    await this.#awaitStragglers(cancelled);
    await this.#awaitLastVolumes(cancelled);
    if (!cancelled.aborted) this.#rejector.flush();
    this.#rejector.close();
    await writes.drain(lastWriteMs);
    if (!cancelled.aborted) await this.#applyNoExecute("final", lastWriteMs - ports.clock.nowMs());
    // The host is not held for these: the kubelet tears down at boot what is left.
    const leftovers = Promise.all([this.#run.teardowns(), this.#run.extras()]);
    await endsBy(ports.clock, Math.min(lastWriteMs, ports.clock.nowMs() + SHORT_CAP_MS), leftovers);
  }

  /** Finishes what needs the pods of `stage`, in the time that the earlier stages have left over, or else briefly. */
  async #prepare(stage: Stage, cancelled: AbortSignal): Promise<void> {
    const { clock } = this.#run.ports;
    const ownTimeStartsMs = this.#times.originMs + stage.latestEndMs - stage.periodMs;
    await endsBy(clock, ownTimeStartsMs, Promise.all(this.#turns));
    const briefMs = Math.min(SHORT_CAP_MS, stage.periodMs / 4);
    const untilMs = Math.max(ownTimeStartsMs, clock.nowMs() + briefMs);
    if (stage.tier === "network") await endsBy(clock, untilMs, this.#run.teardowns());
    if (mayCarryApi(stage) && !cancelled.aborted) {
      this.#rejector.flush();
      await this.#run.writes.drain(untilMs);
      await this.#applyNoExecute("early", briefMs);
      await this.#run.writes.briefly(this.#run.extras());
      // An API server that is told to stop waits for its open watches.
      if (!cancelled.aborted && stage.pods.some(({ pod }) => isApiServer(pod))) this.#run.ports.podWatch.pause();
    }
    if (!cancelled.aborted && !this.#run.ended.aborted) await mendFence(this.#run);
  }

  /**
   * Keeps the storage pods running until the workloads' volumes are released. Once the node is not Ready the controller
   * withdraws all of its pods, so the workloads' stragglers come first too.
   */
  async #closeVolumes(stage: Stage, cancelled: AbortSignal): Promise<void> {
    const { ports, recorder } = this.#run;
    const { clock, nodeApi } = ports;
    const latestEndMs = Math.min(this.#times.originMs + stage.latestEndMs, this.#times.lastKillMs);
    recorder.stageStarted(stage);
    const released = Promise.all(this.#turns).then(() => this.#volumes.settled());
    await endsBy(clock, latestEndMs, released, cancelled);
    recorder.stageEnded(stage);
    // That would take the pods that a selector has spared out of traffic.
    if (cancelled.aborted || this.#run.drill?.selector !== undefined) return;
    void this.#run.write("node readiness", (signal) => nodeApi.setNotReady(signal));
  }

  /** After a cancel a stop that hangs is left behind: the kubelet, or the next shutdown, is waiting for the node. */
  async #awaitStragglers(cancelled: AbortSignal): Promise<void> {
    const { clock } = this.#run.ports;
    const { lastWriteMs } = this.#times;
    const turns = Promise.all(this.#turns);
    await endsBy(clock, Math.min(lastWriteMs, this.#lastStageEndMs + OVERRUN_MS), turns);
    await endsBy(clock, lastWriteMs, turns, cancelled);
  }

  /** Those of later tiers' pods get a moment. The workloads' get their tier's period, if the run ends before that tier. */
  async #awaitLastVolumes(cancelled: AbortSignal): Promise<void> {
    const { clock, settings } = this.#run.ports;
    const { originMs, lastWriteMs } = this.#times;
    const stage = this.#plan.stages.find(({ tier }) => tier === "volumes");
    const { periodMs = settings.tierPeriodsMs.volumes, latestEndMs = Infinity } = stage ?? {};
    const periodEndMs = cancelled.aborted || !stage ? Math.min(clock.nowMs() + periodMs, originMs + latestEndMs) : 0;
    const untilMs = Math.max(periodEndMs, clock.nowMs() + SHORT_CAP_MS);
    await endsBy(clock, Math.min(untilMs, lastWriteMs), this.#volumes.settled());
  }

  async #stopPods(stage: Stage, cancelled: AbortSignal): Promise<void> {
    const { ports, recorder } = this.#run;
    const latestEndMs = this.#times.originMs + stage.latestEndMs;
    // Time lost to the fence or to a dying pod is not taken from this stage's own period, as the kubelet would not.
    const fullPeriodEndMs = Math.min(ports.clock.nowMs() + stage.periodMs, latestEndMs + KILL_SETTLE_MS);
    const turn = {
      stageEndMs: Math.max(latestEndMs, fullPeriodEndMs),
      lastKillMs: this.#times.lastKillMs,
      mayCarryApi: mayCarryApi(stage),
      calledOff: childAbort(cancelled, this.#run.ended).signal,
    };
    this.#lastStageEndMs = turn.stageEndMs;
    recorder.stageStarted(stage);
    const turns = stage.pods.map(async (planned) => {
      this.#volumes.turnEnded(planned.pod, await this.#run.lowPriority.include(stopPod(this.#run, planned, turn)));
    });
    this.#turns.push(...turns);
    await endsBy(ports.clock, turn.stageEndMs + KILL_SETTLE_MS, Promise.all(turns));
    recorder.stageEnded(stage);
  }

  /**
   * A NoExecute taint has the cluster delete the node's pods, and out-of-service detaches their volumes too. So it
   * waits until only static pods run and nothing is mounted. The early try is for when the API goes with those pods.
   */
  async #applyNoExecute(attempt: "early" | "final", patienceMs: number): Promise<void> {
    const { ports, recorder, writes } = this.#run;
    const taints = ports.settings.taints.filter(({ effect }) => effect === "NoExecute");
    if (taints.length === 0 || this.#noExecuteApplied || this.#run.drill) return;

    const check = this.#obstacleToEviction().catch(describeError);
    const obstacle = (await endsWithin(ports.clock, patienceMs, check))
      ? await check
      : "the host did not answer in time";
    if (obstacle === undefined) {
      this.#noExecuteApplied = true;
      await writes.briefly(addTaints(this.#run, taints));
    } else if (attempt === "final") {
      recorder.problem("taints", `the NoExecute taints were left out, because ${obstacle}`);
    }
  }

  async #obstacleToEviction(): Promise<string | undefined> {
    const { ports, recorder } = this.#run;
    if (!(await ports.kubelet.state()).stopped) return "the kubelet runs again";
    const running = new Set(
      (await ports.runtime.containers()).filter(({ state }) => state === "running").map(({ podUid }) => podUid),
    );
    const planned = this.#planned();
    const unconfirmed = [
      ...planned.filter((pod) => !recorder.hasEnded(pod)),
      ...[...planned, ...ports.pods.all()].filter((pod) => running.has(pod.runtimeUid)),
    ];
    const pod = unconfirmed.find(({ source, uid }) => source === "api" && uid !== ports.site.agentPodUid);
    if (pod) return `pod ${podName(pod)} may still run`;
    const [mount] = await ports.volumes.stillMounted();
    return mount === undefined ? undefined : `${mount} is still mounted`;
  }
}
