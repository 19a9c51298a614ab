import { childAbort } from "../base/abort.ts";
import type { VolumeReport } from "../model/report.ts";
import { type Pod, podName } from "../plan/pod.ts";
import type { ShutdownContext } from "./context.ts";

const POLL_MS = 250;
/** With its attacher down a cluster detaches nothing, which is not worth all the time that the workloads have left. */
const LEAST_PATIENCE_MS = 30_000;

/**
 * Waits for the cluster to detach released volumes, since a storage pod on this node may have to do that. It goes by
 * the report, so it also knows those that an earlier process released.
 */
export class Detaches {
  readonly #context: ShutdownContext;
  /** The API forgets a pod once its controller has replaced it. */
  readonly #planned: readonly Pod[];
  /** Each is waited for once. */
  readonly #handled = new Set<string>();

  constructor(context: ShutdownContext, planned: readonly Pod[]) {
    this.#context = context;
    this.#planned = planned;
  }

  /** `delisted`: the end of the writes to volumesInUse so far. It stops waiting as soon as the API is silent. */
  async awaitAll(delisted: Promise<unknown>, untilMs: number): Promise<void> {
    const { mode, recorder, writes, statuses, cancelled, ended } = this.#context;
    const released = recorder
      .volumes()
      .filter(
        ({ id, result, api, detachedMs }) => result === "released" && api && !detachedMs && !this.#handled.has(id),
      );
    for (const { id } of released) this.#handled.add(id);
    if (released.length === 0 || !mode.expectsApi) return;

    const written = Promise.all([delisted, statuses.settledFor(released.flatMap((volume) => this.#holdersOf(volume)))]);
    if (!(await writes.whileAnswering(written, untilMs, cancelled))) return;
    const scope = childAbort(cancelled, ended);
    const ids = released.map(({ id }) => id);
    const left = await this.#watch(ids, untilMs, scope.signal).finally(() => scope.abort());
    const advice = "if its CSI driver is healthy and only slow, raise tierGracePeriods.volumes";
    for (const { name } of released.filter(({ id }) => left.includes(id)))
      recorder.problem("detach", `${name} was still attached when the storage pods had to stop; ${advice}`);
  }

  /** Returns those that were attached when the time ran out. Each detach that it sees renews its patience. */
  async #watch(ids: readonly string[], untilMs: number, signal: AbortSignal): Promise<readonly string[]> {
    const { ports, recorder, writes } = this.#context;
    const { clock, nodeApi, log, settings } = ports;
    const patienceMs = Math.max(LEAST_PATIENCE_MS, settings.tierPeriodsMs.volumes);
    const renewedEndMs = (): number => Math.min(untilMs, clock.nowMs() + patienceMs);
    let endMs = renewedEndMs();
    let seen: readonly string[] | undefined;
    while (clock.nowMs() < endMs) {
      const expected = recorder
        .volumes()
        .filter((volume) => (seen ?? ids).includes(volume.id) && this.#willBeDetached(volume));
      const asked = expected.map(({ id }) => id);
      if (asked.length === 0 || signal.aborted) return [];
      const reading = writes.read((request) => nodeApi.stillAttached(asked, request), signal);
      const attached = (await writes.whileAnswering(reading, endMs, signal)) ? await reading : undefined;
      if (!attached) break;

      if (!seen && attached.length > 0) log.info({ volumes: attached.length }, "Waiting for volumes to be detached");
      const detached = seen ? asked.filter((id) => !attached.includes(id)) : [];
      for (const id of detached) recorder.volumeDetached(id);
      if (detached.length > 0) endMs = renewedEndMs();
      seen = attached;
      if (seen.length > 0) await clock.sleep(Math.min(POLL_MS, endMs - clock.nowMs()), signal);
    }
    return clock.nowMs() >= endMs ? (seen ?? []) : [];
  }

  /**
   * The cluster detaches nothing that a pod with no terminal phase names: one that restarts in place, or a DaemonSet's
   * replacement that is left pending.
   */
  #willBeDetached(volume: VolumeReport): boolean {
    const { ports, recorder } = this.#context;
    const hasLetGo = (pod: Pod): boolean => {
      const { api, restartInPlace } = recorder.pod(pod) ?? {};
      return pod.terminal || api === "gone" || (api === "acknowledged" && restartInPlace === undefined);
    };
    const users = this.#planned.filter((pod) => volume.pods.includes(podName(pod)));
    const heirs = ports.pods.all().filter((pod) => recorder.pod(pod)?.result === "left" && !pod.terminal);
    const hasHeir = heirs.some(({ owner }) => owner && users.some((user) => user.owner?.uid === owner.uid));
    return volume.api === "acknowledged" && !hasHeir && this.#holdersOf(volume).every(hasLetGo);
  }

  /** No folder tells whose a volume is that was never mounted. It may be any pod's that has none of its own mounted. */
  #holdersOf({ pods }: VolumeReport): Pod[] {
    const { ports, recorder } = this.#context;
    if (pods.length > 0) return ports.pods.all().filter((pod) => pods.includes(podName(pod)));
    const withMounts = recorder.volumes().flatMap((volume) => volume.pods);
    return ports.pods.all().filter((pod) => pod.externalStorage && !withMounts.includes(podName(pod)));
  }
}
