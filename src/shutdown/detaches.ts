import { childAbort } from "../base/abort.ts";
import type { VolumeReport } from "../model/report.ts";
import { type Pod, podName } from "../plan/pod.ts";
import type { ShutdownContext } from "./context.ts";

const POLL_MS = 250;

/**
 * Waits for the cluster to detach released volumes, since a storage pod on this node may have to do that. It goes by
 * the report, so it also knows those that an earlier process released.
 */
export class Detaches {
  readonly #context: ShutdownContext;
  /** Each is waited for once. */
  readonly #handled = new Set<string>();

  constructor(context: ShutdownContext) {
    this.#context = context;
  }

  /** `delisted`: the end of the writes to volumesInUse so far. It stops waiting as soon as the API is silent. */
  async awaitAll(delisted: Promise<unknown>, untilMs: number): Promise<void> {
    const { ports, mode, recorder, writes, statuses, cancelled, ended } = this.#context;
    const released = recorder
      .volumes()
      .filter(
        ({ id, result, api, detachedMs }) => result === "released" && api && !detachedMs && !this.#handled.has(id),
      );
    for (const { id } of released) this.#handled.add(id);
    if (released.length === 0 || !mode.expectsApi) return;

    const written = Promise.all([delisted, statuses.settledFor(released.flatMap((volume) => this.#holdersOf(volume)))]);
    if (!(await writes.whileAnswering(written, untilMs, cancelled))) return;
    const ids = recorder
      .volumes()
      .filter((volume) => released.some(({ id }) => id === volume.id) && this.#willBeDetached(volume))
      .map(({ id }) => id);

    const scope = childAbort(cancelled, ended);
    const left = await this.#watch(ids, untilMs, scope.signal).finally(() => scope.abort());
    if (ports.clock.nowMs() < untilMs) return;
    const advice = "if it needs them to be detached, raise tierGracePeriods.volumes";
    for (const { name } of released.filter(({ id }) => left.includes(id)))
      recorder.problem("detach", `${name} was still attached when the storage pods' turn came; ${advice}`);
  }

  /** Returns those that were last seen attached. */
  async #watch(ids: readonly string[], untilMs: number, signal: AbortSignal): Promise<readonly string[]> {
    const { ports, recorder, writes } = this.#context;
    const { clock, nodeApi, log } = ports;
    let seen: readonly string[] = [];
    for (let asked = ids; asked.length > 0 && clock.nowMs() < untilMs && !signal.aborted; asked = seen) {
      const [question, before] = [asked, seen];
      const reading = writes.read((request) => nodeApi.stillAttached(question, request), signal);
      const attached = (await writes.whileAnswering(reading, untilMs, signal)) ? await reading : undefined;
      if (!attached) break;
      seen = attached;
      if (before.length === 0 && seen.length > 0)
        log.info({ volumes: seen.length }, "Waiting for volumes to be detached");
      for (const id of before.filter((id) => !attached.includes(id))) recorder.volumeDetached(id);
      if (seen.length > 0) await clock.sleep(Math.min(POLL_MS, untilMs - clock.nowMs()), signal);
    }
    return seen;
  }

  /** The cluster detaches nothing that a pod with no terminal phase names, such as one that restarts in place. */
  #willBeDetached(volume: VolumeReport): boolean {
    const hasLetGo = (pod: Pod): boolean => {
      const { api, restartInPlace } = this.#context.recorder.pod(pod) ?? {};
      return pod.terminal || api === "gone" || (api === "acknowledged" && restartInPlace === undefined);
    };
    return volume.api === "acknowledged" && this.#holdersOf(volume).every(hasLetGo);
  }

  /** No folder tells whose a volume is that was never mounted. It may be any pod's that has none of its own mounted. */
  #holdersOf({ pods }: VolumeReport): Pod[] {
    const { ports, recorder } = this.#context;
    if (pods.length > 0) return ports.pods.all().filter((pod) => pods.includes(podName(pod)));
    const withMounts = recorder.volumes().flatMap((volume) => volume.pods);
    return ports.pods.all().filter((pod) => pod.externalStorage && !withMounts.includes(podName(pod)));
  }
}
