import pLimit from "p-limit";
import { type Pod, podName, podRef } from "../plan/pod.ts";
import type { Recorder } from "../report/recorder.ts";
import type { MissedStatus } from "../state/formats.ts";
import { ApiWrites, type Delivery } from "./api-writes.ts";
import { describeError } from "./errors.ts";
import type { PodEnd } from "./pod-end.ts";
import type { ClusterEvent, World } from "./ports.ts";
import { recordEnd } from "./record-end.ts";
import { scopeOf } from "./scope.ts";

/** Tearing a sandbox down is heavy, and must leave the processors to the pods that are still stopping. */
const TEARDOWN_CONCURRENCY = 2;

/** What the steps of one shutdown share: its background work, and the record of how that went. */
export class Run {
  readonly world: World;
  readonly recorder: Recorder;
  readonly writes: ApiWrites;
  /** Fires at the release. Nothing may be started afterwards: the kubelet may be back. */
  readonly ended: AbortSignal;
  readonly #scope = scopeOf();
  readonly #missed = new Map<string, MissedStatus>();
  readonly #teardownSlots = pLimit(TEARDOWN_CONCURRENCY);
  readonly #teardowns: Promise<void>[] = [];
  readonly #events: Promise<void>[] = [];
  readonly #eventSlots = pLimit(2);

  constructor(world: World, recorder: Recorder) {
    this.world = world;
    this.recorder = recorder;
    this.ended = this.#scope.signal;
    this.writes = new ApiWrites(world.clock, this.ended);
  }

  /** Sends a write in the background and records a failure under `step`. */
  write(step: string, attempt: (signal: AbortSignal) => Promise<unknown>, pod?: Pod): Promise<Delivery> {
    const delivery = this.writes.send(attempt).then((outcome) => {
      if ("problem" in outcome) this.recorder.problem(step, `${outcome.result}: ${outcome.problem}`, pod);
      return outcome;
    });
    return this.writes.track(delivery);
  }

  /** Writes the final status, once `earlier` writes to this pod are out of the way. Until acknowledged it counts as missed. */
  recordEnd(pod: Pod, end: PodEnd, earlier?: Promise<unknown>): Promise<Delivery> {
    this.#missed.set(pod.uid, { pod: { ...podRef(pod), runtimeUid: pod.runtimeUid }, end });
    this.recorder.updatePod(pod, { api: "unconfirmed" });
    const deliver = async (): Promise<Delivery> => {
      await earlier;
      const delivery = await this.write("status", (signal) => recordEnd(this.world, pod, end, signal), pod);
      if (delivery.result !== "unconfirmed") this.#missed.delete(pod.uid);
      this.recorder.updatePod(pod, { api: delivery.result });
      return delivery;
    };
    return this.writes.track(deliver());
  }

  missedStatuses(): MissedStatus[] {
    return [...this.#missed.values()];
  }

  /** Frees the pod's network, after `after`. Kills whatever is left, so it is only for a pod that has stopped. */
  tearDown(pod: Pod, after: Promise<unknown>): void {
    const { runtime } = this.world;
    const stopSandboxes = async (): Promise<void> => {
      const sandboxes = this.ended.aborted ? [] : await runtime.sandboxes(pod.runtimeUid);
      for (const { id } of sandboxes.filter(({ ready }) => ready && !this.ended.aborted)) await runtime.stopSandbox(id);
      this.recorder.updatePod(pod, { sandboxStopped: true });
    };
    const teardown = after.then(() => this.#teardownSlots(stopSandboxes));
    this.#teardowns.push(
      teardown.catch((error: unknown) => this.recorder.problem("sandbox", describeError(error), pod)),
    );
  }

  teardowns(): Promise<unknown> {
    return Promise.all(this.#teardowns);
  }

  /** One try, a few at a time: an Event must never take a connection from a status. */
  emit(event: ClusterEvent): void {
    const sent = this.#eventSlots(() => this.world.nodeApi.emit(event, this.ended));
    this.#events.push(
      sent.catch((error: unknown) => {
        const fields = { pod: event.pod && podName(event.pod), reason: event.reason, error: describeError(error) };
        if (!this.ended.aborted) this.world.log.warn(fields, "An Event was not sent");
      }),
    );
  }

  events(): Promise<unknown> {
    return Promise.all(this.#events);
  }

  async end(): Promise<void> {
    this.#scope.abort();
    await this.writes.close();
  }
}
