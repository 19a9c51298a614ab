import pLimit from "p-limit";
import { describeError } from "../base/errors.ts";
import { SHUTDOWN_GAP_MS } from "../base/retry-after.ts";
import { API_CONNECTIONS, type ClusterEvent, DELETE_CONNECTIONS } from "../model/ports.ts";
import { type Pod, podName } from "../plan/pod.ts";
import { ApiWrites, type Delivery, GIVE_UP_MS, shortCapMs } from "./api-writes.ts";
import type { ShutdownBasis } from "./context.ts";
import type { LowPriorityQueue } from "./low-priority.ts";

/** Half of the connections, so that Events which hang leave the statuses a way. */
const EVENT_CONCURRENCY = API_CONNECTIONS / 2;

/** A shutdown's writes to the API: those that are retried and reported, and those that get a single try. */
export class ShutdownWrites extends ApiWrites {
  /** Withdrawals queue here and not for a connection, so a pod knows when its own has left. Each kind has its own queue. */
  readonly deleteSlots = pLimit(DELETE_CONNECTIONS);
  readonly unreadySlots = pLimit(API_CONNECTIONS / 2);
  protected override readonly capMs: number;
  readonly #basis: ShutdownBasis;
  readonly #lowPriority: LowPriorityQueue;
  readonly #singleTries: Promise<unknown>[] = [];
  readonly #eventSlots = pLimit(EVENT_CONCURRENCY);

  constructor(basis: ShutdownBasis, lowPriority: LowPriorityQueue) {
    super(basis.ports.clock, basis.api.gone, {
      scoutGapMs: SHUTDOWN_GAP_MS,
      endMs: basis.record.deadlineMs - GIVE_UP_MS,
    });
    this.capMs = shortCapMs(basis.record);
    this.#basis = basis;
    this.#lowPriority = lowPriority;
  }

  /** Sends a write in the background and records a failure under `step`. Retries stop at `superseded`. */
  write(
    step: string,
    attempt: (signal: AbortSignal) => Promise<unknown>,
    pod?: Pod,
    superseded?: AbortSignal,
  ): Promise<Delivery> {
    const { api, recorder } = this.#basis;
    const delivery = this.send(attempt, superseded).then((outcome) => {
      const isExpected = outcome.result === "unconfirmed" && !api.isExpected;
      if ("problem" in outcome && !isExpected) recorder.problem(step, `${outcome.result}: ${outcome.problem}`, pod);
      return outcome;
    });
    return this.track(delivery);
  }

  /** One try at a write that nothing depends on. Never rejects; says whether it got through. */
  tryOnce(attempt: (signal: AbortSignal) => Promise<unknown>): Promise<boolean> {
    const { api } = this.#basis;
    if (api.endsWithKubelet) return Promise.resolve(false);
    const tried = attempt(api.gone).then(
      () => true,
      () => false,
    );
    this.#singleTries.push(tried);
    return tried;
  }

  emit(event: ClusterEvent): void {
    const { ports, mode, api } = this.#basis;
    void this.tryOnce((signal) =>
      this.#lowPriority
        .giveWay(this.#eventSlots, () => ports.nodeApi.emit(mode.label(event), signal))
        .catch((error: unknown) => {
          const fields = { pod: event.pod && podName(event.pod), reason: event.reason, error: describeError(error) };
          if (!signal.aborted && api.isExpected) ports.log.warn(fields, "An Event was not sent");
        }),
    );
  }

  /** Resolves when they have ended, with those that they lead to. */
  async singleTries(): Promise<void> {
    for (const tried of this.#singleTries) await tried;
  }
}
