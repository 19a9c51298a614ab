import pLimit from "p-limit";
import { describeError } from "../base/errors.ts";
import { type Pod, podName } from "../plan/pod.ts";
import type { ShutdownBasis } from "./context.ts";
import type { LowPriorityQueue } from "./low-priority.ts";
import { settledContainers } from "./pending-starts.ts";
import type { StopPacer } from "./stop-pacer.ts";

/** Tearing a sandbox down is heavy, and must leave the processors to the pods that are still stopping. */
const TEARDOWN_CONCURRENCY = 2;
/** A teardown waits for the kernel much longer than a stop does, so it takes more of them to keep a core busy. */
const TEARDOWNS_PER_STOP = 3;
/** More would not be done in the last second. systemd then clears them all away faster than the runtime does. */
const MOST_AT_THE_END = 16;
/** How containerd begins the error of a network plugin. */
const PLUGIN_FAILURE = "failed to destroy network for sandbox";

/** Frees the networks of pods that have stopped, in the background. */
export class Teardowns {
  readonly #basis: ShutdownBasis;
  readonly #lowPriority: LowPriorityQueue;
  readonly #pacer: StopPacer;
  readonly #slots = pLimit(TEARDOWN_CONCURRENCY);
  readonly #begun: Promise<void>[] = [];

  constructor(basis: ShutdownBasis, lowPriority: LowPriorityQueue, pacer: StopPacer) {
    this.#pacer = pacer;
    this.#basis = basis;
    this.#lowPriority = lowPriority;
  }

  /** Begins after `after`. It would kill a container that runs, and hide one that is starting, so it refuses to. */
  add(pod: Pod, after: Promise<unknown>): void {
    const { ports, api, recorder, ended } = this.#basis;
    const { runtime } = ports;
    const stopSandboxes = async (): Promise<void> => {
      if (ended.aborted) return;
      const [containers, sandboxes] = await Promise.all([
        settledContainers(ports, pod.runtimeUid),
        runtime.sandboxes(pod.runtimeUid),
      ]);
      if (containers.some(({ state }) => state === "running"))
        throw new Error("a container still runs, so the pod's network stays up");
      try {
        for (const { id } of sandboxes.filter(({ ready }) => ready && !ended.aborted)) await runtime.stopSandbox(id);
        recorder.updatePod(pod, { sandboxStopped: true });
      } catch (error) {
        // Network plugins such as Calico's ask the API.
        if (api.loss === undefined || !describeError(error).includes(PLUGIN_FAILURE)) throw error;
        const fields = { pod: podName(pod), error: describeError(error) };
        ports.log.info(fields, "Without the API, the pod's network is left for the kubelet to tear down");
      }
    };
    const teardown = after.then(() =>
      this.#lowPriority.giveWay(this.#slots, stopSandboxes, () => this.#pacer.isBehind),
    );
    this.#begun.push(teardown.catch((error: unknown) => recorder.problem("sandbox", describeError(error), pod)));
  }

  /** They are then what the shutdown waits for, and get all of the runtime. */
  finish(): Promise<unknown> {
    this.#slots.concurrency = TEARDOWNS_PER_STOP * this.#basis.ports.runtime.parallelStops;
    return Promise.all(this.#begun);
  }

  /** As `finish`, but a backlog is not waited for. */
  async finishIfFew(): Promise<void> {
    if (this.#slots.pendingCount <= MOST_AT_THE_END) await this.finish();
  }
}
