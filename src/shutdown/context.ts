import pLimit from "p-limit";
import { childAbort } from "../base/abort.ts";
import { endsWithin } from "../base/clock.ts";
import { describeError } from "../base/errors.ts";
import type { JournalEntry, MissedStatus } from "../model/formats.ts";
import type { PodEnd } from "../model/pod-end.ts";
import type { ClusterEvent, Ports } from "../model/ports.ts";
import { type DrillOrder, endedBy } from "../plan/drill.ts";
import { type Pod, podName, podRef } from "../plan/pod.ts";
import { ApiWrites, type Delivery, SHORT_CAP_MS } from "./api-writes.ts";
import { recordEnd } from "./final-status.ts";
import { LowPriorityQueue } from "./low-priority.ts";
import { type PreStopsUnderWay, Progress } from "./progress.ts";
import type { Recorder } from "./recorder.ts";

/** Tearing a sandbox down is heavy, and must leave the processors to the pods that are still stopping. */
const TEARDOWN_CONCURRENCY = 2;
/** Half of the API client's connections, so that Events which hang leave the statuses a way. */
const EVENT_CONCURRENCY = 8;
/** For withdrawals of two writes. With more than there are connections, every first write would precede any second. */
const WITHDRAWAL_CONCURRENCY = 16;
/** Enough to keep those connections busy. More would only queue for them, while the checks before each write age. */
const STATUS_CONCURRENCY = 32;

/** What the steps of one shutdown share: its background work, and the record of how that went. */
export class Run {
  readonly ports: Ports;
  readonly recorder: Recorder;
  readonly progress: Progress;
  readonly writes: ApiWrites;
  /** The pods' turns and statuses. Teardowns and Events give way to them. */
  readonly lowPriority: LowPriorityQueue;
  readonly withdrawalSlots = pLimit(WITHDRAWAL_CONCURRENCY);
  readonly drill: DrillOrder | undefined;
  /** Whether the pod is this run's business. In a real shutdown every pod is. */
  readonly takes: (pod: Pod) => boolean;
  /** Fires at the release. Nothing may be started afterwards: the kubelet may be back. */
  readonly ended: AbortSignal;
  readonly #scope = childAbort();
  readonly #missed = new Map<string, MissedStatus>();
  readonly #statusSlots = pLimit(STATUS_CONCURRENCY);
  readonly #teardownSlots = pLimit(TEARDOWN_CONCURRENCY);
  readonly #teardowns: Promise<void>[] = [];
  readonly #extras: Promise<unknown>[] = [];
  readonly #eventSlots = pLimit(EVENT_CONCURRENCY);

  constructor(
    ports: Ports,
    recorder: Recorder,
    earlier: readonly JournalEntry[],
    preStops: PreStopsUnderWay,
    drill: DrillOrder | undefined,
  ) {
    this.ports = ports;
    this.recorder = recorder;
    this.drill = drill;
    this.takes = drill ? endedBy(drill) : () => true;
    this.ended = this.#scope.signal;
    this.progress = new Progress(ports.journal, earlier, preStops, this.ended);
    this.writes = new ApiWrites(ports.clock, this.ended);
    this.lowPriority = new LowPriorityQueue(ports.clock, this.ended);
  }

  /** Sends a write in the background and records a failure under `step`. Retries stop at `superseded`. */
  write(
    step: string,
    attempt: (signal: AbortSignal) => Promise<unknown>,
    pod?: Pod,
    superseded?: AbortSignal,
  ): Promise<Delivery> {
    const delivery = this.writes.send(attempt, superseded).then((outcome) => {
      const rehearsed = outcome.result === "unconfirmed" && this.drill?.noApi;
      if ("problem" in outcome && !rehearsed) this.recorder.problem(step, `${outcome.result}: ${outcome.problem}`, pod);
      return outcome;
    });
    return this.writes.track(delivery);
  }

  /** Writes the final status, once `earlier` writes to this pod are out of the way. Until acknowledged it counts as missed. */
  recordEnd(pod: Pod, end: PodEnd, earlier?: Promise<unknown>): Promise<Delivery> {
    this.#missed.set(pod.uid, { pod: { ...podRef(pod), runtimeUid: pod.runtimeUid }, end });
    this.recorder.updatePod(pod, { api: "unconfirmed" });
    const attempt = (signal: AbortSignal): Promise<void> =>
      this.#statusSlots(() => {
        signal.throwIfAborted();
        return recordEnd(this.ports, pod, end, signal);
      });
    const deliver = async (): Promise<Delivery> => {
      await earlier;
      const delivery = await this.write("status", attempt, pod);
      if (delivery.result !== "unconfirmed") this.#missed.delete(pod.uid);
      this.recorder.updatePod(pod, { api: delivery.result });
      return delivery;
    };
    const delivery = deliver();
    // One that takes longer waits for the API, and nothing may wait for that.
    void this.lowPriority.include(endsWithin(this.ports.clock, SHORT_CAP_MS, delivery));
    return this.writes.track(delivery);
  }

  missedStatuses(): MissedStatus[] {
    return [...this.#missed.values()];
  }

  /** Frees the pod's network, after `after`. It would kill a container that runs, so it refuses to. */
  tearDown(pod: Pod, after: Promise<unknown>): void {
    const { runtime } = this.ports;
    const stopSandboxes = async (): Promise<void> => {
      if (this.ended.aborted) return;
      const [containers, sandboxes] = await Promise.all([
        runtime.containers(pod.runtimeUid),
        runtime.sandboxes(pod.runtimeUid),
      ]);
      if (containers.some(({ state }) => state === "running"))
        throw new Error("a container runs, so its sandbox stays");
      for (const { id } of sandboxes.filter(({ ready }) => ready && !this.ended.aborted)) await runtime.stopSandbox(id);
      this.recorder.updatePod(pod, { sandboxStopped: true });
    };
    const teardown = after.then(() => this.lowPriority.giveWay(this.#teardownSlots, stopSandboxes));
    this.#teardowns.push(
      teardown.catch((error: unknown) => this.recorder.problem("sandbox", describeError(error), pod)),
    );
  }

  teardowns(): Promise<unknown> {
    return Promise.all(this.#teardowns);
  }

  /** One try at a write that nothing depends on. Never rejects; says whether it got through. */
  tryOnce(attempt: (signal: AbortSignal) => Promise<unknown>): Promise<boolean> {
    const tried = attempt(this.ended).then(
      () => true,
      () => false,
    );
    this.#extras.push(tried);
    return tried;
  }

  emit(plain: ClusterEvent): void {
    const event = this.drill ? { ...plain, message: `Drill: ${plain.message}`, drill: true } : plain;
    void this.tryOnce((signal) =>
      this.lowPriority
        .giveWay(this.#eventSlots, () => this.ports.nodeApi.emit(event, signal))
        .catch((error: unknown) => {
          const fields = { pod: event.pod && podName(event.pod), reason: event.reason, error: describeError(error) };
          if (!signal.aborted && !this.drill?.noApi) this.ports.log.warn(fields, "An Event was not sent");
        }),
    );
  }

  /** The single tries, with those that they lead to. */
  async extras(): Promise<void> {
    for (const extra of this.#extras) await extra;
  }

  async end(): Promise<void> {
    this.#scope.abort();
    await this.writes.close();
  }
}
