/**
 * A Job's container that exits 0 on its stop signal looks complete. The final status says otherwise; where the API has
 * not taken that, the container is removed, so that the kubelet finds no success and the work is done again.
 */
import { describeError } from "../base/errors.ts";
import type { CutOffPod } from "../model/formats.ts";
import { runsToCompletion } from "../model/pod-end.ts";
import type { Container, Ports } from "../model/ports.ts";
import { type Pod, podName, type PodRef, podRef } from "../plan/pod.ts";
import type { ShutdownBasis } from "./context.ts";

const JOB_LABEL = "batch.kubernetes.io/job-name";

/** Undefined if none of the `signalled` containers could pass for complete. */
function cutOffOf(pod: Pod, signalled: readonly Container[], graceEndMs: number): CutOffPod | undefined {
  const isUnknownJob = pod.containers.length === 0 && JOB_LABEL in pod.labels;
  const completing = pod.containers.filter(({ role }) => role === "init" || (role === "main" && runsToCompletion(pod)));
  const containerIds = signalled
    .filter((container) => isUnknownJob || completing.some(({ name }) => name === container.name))
    .map(({ id }) => id);
  if (containerIds.length === 0 || pod.source !== "api" || pod.terminal) return undefined;
  const neverRestarts = isUnknownJob || completing.some(({ restartPolicy }) => restartPolicy === "Never");
  return { pod: { ...podRef(pod), runtimeUid: pod.runtimeUid }, containerIds, neverRestarts, graceEndMs };
}

/**
 * Another container's failure is no reason to leave a success: it may be a sidecar's, which the kubelet ignores.
 * Throws if the kubelet runs, or a container that must go.
 */
export async function removeFalseSuccesses(
  { runtime, kubelet, log }: Ports,
  { pod, containerIds, neverRestarts }: CutOffPod,
  signal: AbortSignal,
): Promise<void> {
  const all = await runtime.containers(pod.runtimeUid);
  const exited = all.filter(({ id, state }) => containerIds.includes(id) && state === "exited");
  const exits = await Promise.all(exited.map((container) => runtime.exitOf(container)));
  const successes = exited.filter((_, index) => exits[index]?.code === 0);
  if (successes.length === 0) return;

  // Earlier attempts go too, or one of them would speak for the container. The successes go last: they mark the work as open.
  const others = all.filter((container) => !successes.includes(container));
  const doomed = [
    ...others.filter(({ name }) => neverRestarts || successes.some((success) => success.name === name)),
    ...successes,
  ];
  const running = doomed.find(({ state }) => state === "running");
  if (running) throw new Error(`container ${running.name} still runs`);
  await kubelet.confirmStopped();
  for (const container of doomed) {
    signal.throwIfAborted();
    await runtime.removeContainer(container);
  }
  log.info(
    { pod: podName(pod) },
    "Removed the containers of an interrupted pod, so that it does not count as completed",
  );
}

/** A shutdown's cut-off pods. They are in the record from before their signal, so that the return can finish the work. */
export class CutOffs {
  readonly #basis: ShutdownBasis;
  readonly #open: Map<string, CutOffPod>;
  readonly #removals = new Map<string, Promise<void>>();

  constructor(basis: ShutdownBasis) {
    this.#basis = basis;
    this.#open = new Map(basis.record.cutOff?.map((entry) => [entry.pod.uid, entry]));
  }

  all(): CutOffPod[] {
    return [...this.#open.values()];
  }

  has({ uid }: PodRef): boolean {
    return this.#open.has(uid);
  }

  note(pod: Pod, signalled: readonly Container[], graceEndMs: number): void {
    const entry = cutOffOf(pod, signalled, graceEndMs);
    if (!entry || this.#basis.ended.aborted) return;
    this.#open.set(pod.uid, entry);
    void this.#basis.save({ cutOff: this.all() });
  }

  /** The API has the pod's terminal phase, or no longer has the pod. */
  drop({ uid }: PodRef): void {
    this.#open.delete(uid);
  }

  /** For a pod whose turn has ended. Never rejects. */
  remove(pod: PodRef): Promise<void> {
    const { ports, recorder, ended } = this.#basis;
    const entry = this.#open.get(pod.uid);
    if (!entry || ended.aborted) return Promise.resolve();
    const removal =
      this.#removals.get(pod.uid) ??
      removeFalseSuccesses(ports, entry, ended).then(
        () => this.drop(pod),
        (error: unknown) => {
          if (!ended.aborted)
            recorder.problem(
              "rerun",
              `it may count as completed although it was stopped early, so check its work: ${describeError(error)}`,
              pod,
            );
        },
      );
    this.#removals.set(pod.uid, removal);
    return removal;
  }
}
