import pLimit from "p-limit";
import { formatDuration } from "../base/duration.ts";
import { describeError, Refusal } from "../base/errors.ts";
import { pausesUntil, retry } from "../base/retry.ts";
import type { Volume } from "../model/ports.ts";
import type { VolumeReport } from "../model/report.ts";
import { type Pod, podName } from "../plan/pod.ts";
import type { ShutdownContext } from "./context.ts";
import { confirmPodStopped } from "./final-status.ts";
import { NeverMounted } from "./never-mounted.ts";

const UNTRACEABLE = "the agent crashed before it noted the volume's disk, so the host may have it mounted elsewhere";

interface Release {
  readonly volume: Volume;
  /** The pods whose turn it still waits for. */
  readonly awaited: Set<string>;
  readonly work: Promise<unknown>[];
  /** The pods for which it may still be mounted. */
  readonly mountedFor: Set<string>;
  /** The steps under way, each with what holds it up. */
  readonly steps: Set<{ obstacle: string }>;
  unmounted: boolean;
  failed: boolean;
}

/** Those that an earlier run freed without the API's knowing. No folder tells of them any more. */
export function freeButListed(reports: readonly VolumeReport[], withFolders: readonly Volume[]): string[] {
  return reports
    .filter(({ result, api }) => result === "released" && api === "unconfirmed")
    .map(({ id }) => id)
    .filter((id) => !withFolders.some((volume) => volume.id === id));
}

/**
 * Frees each volume as its pods stop: unpublish for each, unstage after the last, and only then tell the API, which
 * lets the cluster detach it. One that cannot be freed keeps its folders, so that the returning kubelet finds it.
 */
export class VolumeRelease {
  readonly #context: ShutdownContext;
  readonly #toStop: ReadonlyMap<string, Pod>;
  readonly #idle: ReadonlySet<string>;
  readonly #neverMounted: NeverMounted;
  readonly #oneWrite = pLimit(1);
  readonly #freeButListed = new Set<string>();
  readonly #releases: Release[] = [];
  readonly #waitingForUnmounts = new Map<Pod, () => void>();
  #listed = Promise.resolve();
  #hasListing = false;
  #delisted: Promise<unknown> = Promise.resolve();
  #listedAtMs = 0;

  /** `toStop` will each be passed to `turnEnded`, unless their turn never comes. `idle` need no turn. */
  constructor(context: ShutdownContext, toStop: readonly Pod[], idle: readonly Pod[]) {
    this.#context = context;
    this.#neverMounted = new NeverMounted(context);
    this.#toStop = new Map(toStop.map((pod) => [pod.runtimeUid, pod]));
    this.#idle = new Set(idle.map(({ runtimeUid }) => runtimeUid));
  }

  /** Needs a stopped kubelet. */
  start(): void {
    const { recorder, ended } = this.#context;
    this.#listed = this.#begin().catch((error: unknown) =>
      recorder.problem("volume", `the volumes cannot be listed, so none is released: ${describeError(error)}`),
    );
    ended.addEventListener("abort", () => this.#reportUnfinished());
  }

  async #begin(): Promise<void> {
    const { ports, recorder, progress } = this.#context;
    this.#listedAtMs = ports.clock.nowMs();
    const volumes = await ports.volumes.list((id) => progress.sourcesOf(id) ?? []);
    if (this.#context.ended.aborted) return;

    for (const id of freeButListed(recorder.volumes(), volumes)) this.#delist(id);
    this.#take(volumes);
    this.#hasListing = true;
    this.#neverMounted.lookFor(volumes, (more) => this.#take(more));
  }

  #take(volumes: readonly Volume[]): void {
    const { ports, mode, recorder, progress } = this.#context;
    const pods = new Map([...ports.pods.all(), ...this.#toStop.values()].map((pod) => [pod.runtimeUid, pod]));
    for (const volume of volumes) {
      const { id, name, podUids, sources } = volume;
      const isTaken = podUids.length === 0 ? mode.takesNeverMounted : podUids.some((uid) => this.#takes(uid));
      if (!isTaken) continue;
      const obstacle = volume.obstacle ?? (this.#isUntraceable(volume) ? UNTRACEABLE : undefined);
      if (sources && obstacle === undefined) progress.note({ kind: "sources", volumeId: id, sources });
      const users = podUids.flatMap((uid) => pods.get(uid) ?? []);
      recorder.volumeFound(id, name, users);
      const release: Release = {
        volume,
        awaited: new Set(podUids),
        mountedFor: new Set(podUids),
        work: [],
        steps: new Set(),
        unmounted: false,
        failed: false,
      };
      this.#releases.push(release);
      if (obstacle !== undefined) this.#fail(release, obstacle);
      else if (podUids.length === 0) release.work.push(this.#free(release, []));
      for (const uid of podUids) if (!this.#toStop.has(uid) && this.#takes(uid)) this.#letGo(release, uid);
    }
  }

  /** An earlier process may have unpublished it, with no room in the journal for its sources. */
  #isUntraceable({ id, isUnmounted = false }: Volume): boolean {
    return isUnmounted && this.#context.isResumed && this.#context.progress.sourcesOf(id) === undefined;
  }

  #takes(podUid: string): boolean {
    return this.#context.mode.takesUnknownPods || this.#toStop.has(podUid) || this.#idle.has(podUid);
  }

  turnEnded(pod: Pod, confirmedStopped: boolean): void {
    void this.#listed.then(() => {
      for (const release of this.#releases.filter(({ awaited }) => awaited.has(pod.runtimeUid))) {
        if (confirmedStopped) this.#letGo(release, pod.runtimeUid);
        else this.#fail(release, `pod ${podName(pod)} is not confirmed stopped`);
      }
    });
  }

  /** Calls `act` once the pod has no shared storage mounted, which may be never. */
  onceUnmountedFrom(pod: Pod, act: () => void): void {
    this.#waitingForUnmounts.set(pod, act);
    void this.#listed.then(() => this.#tellOfUnmounts());
  }

  #tellOfUnmounts(): void {
    for (const [pod, act] of this.#waitingForUnmounts) {
      const mayBeMounted = this.#hasListing
        ? this.#releases.some(({ mountedFor }) => mountedFor.has(pod.runtimeUid))
        : pod.externalStorage;
      if (!mayBeMounted && this.#waitingForUnmounts.delete(pod)) act();
    }
  }

  /** Resolves when the API has answered for the volumes that are free so far. */
  delisted(): Promise<unknown> {
    return this.#delisted;
  }

  /** Resolves when nothing is under way for the pods that have stopped so far. */
  async settled(): Promise<void> {
    await this.#listed;
    await this.#neverMounted.settled();
    await Promise.all(this.#releases.flatMap(({ work }) => work));
  }

  #letGo(release: Release, podUid: string): void {
    const { volume, awaited, work } = release;
    if (!awaited.delete(podUid) || volume.obstacle !== undefined) return;
    const unpublish = async (signal: AbortSignal): Promise<void> => {
      await volume.unpublish(podUid, signal);
      release.mountedFor.delete(podUid);
      this.#tellOfUnmounts();
    };
    work.push(this.#persist(release, "unpublish", [podUid], unpublish));
    if (awaited.size === 0) work.push(this.#free(release, [...work]));
  }

  async #free(release: Release, unpublishing: readonly Promise<unknown>[]): Promise<void> {
    const { volume } = release;
    const { recorder, ended } = this.#context;
    await Promise.all(unpublishing);
    if (!release.failed) await this.#persist(release, "unstage", volume.podUids, (signal) => volume.unstage(signal));
    if (release.failed || ended.aborted) return;

    release.unmounted = true;
    recorder.volumeReleased(volume.id, volume.mayBeListed ? "unconfirmed" : undefined);
    // With its folders left, the returning kubelet would mount the volume again without listing it as in use.
    await this.#persist(release, "clearing its folders", [], () => volume.forget());
    if (!release.failed && volume.mayBeListed) this.#delist(volume.id);
  }

  /** Tries a step until it works. A failing one is given up after the tier's own period; a slow one is not cut short. */
  async #persist(
    release: Release,
    step: string,
    podUids: readonly string[],
    attempt: (signal: AbortSignal) => Promise<void>,
  ): Promise<void> {
    const { ports, ended } = this.#context;
    const { clock, settings } = ports;
    const startMs = clock.nowMs();
    const giveUpMs = startMs + settings.tierPeriodsMs.volumes;
    const progress = { obstacle: `${step} did not end in time` };
    release.steps.add(progress);
    const isFinal = (error: unknown, retries: number): boolean => {
      // The first failure is the cause. A later one may only say that the driver has been stopped since.
      if (retries === 0)
        progress.obstacle = `${step} failed after ${formatDuration(clock.nowMs() - startMs)}: ${describeError(error)}`;
      return error instanceof Refusal || clock.nowMs() >= giveUpMs;
    };
    if (ended.aborted) return;
    try {
      await retry(clock, { signal: ended, isFinal, pauseMs: pausesUntil(clock, giveUpMs) }, async () => {
        await this.#confirmUnused(podUids);
        ended.throwIfAborted();
        await attempt(ended);
      });
      release.steps.delete(progress);
    } catch {
      if (!ended.aborted) this.#fail(release, progress.obstacle);
    }
  }

  /** A container's mounts are not in the host's table, so only the runtime can tell that a pod has let go. */
  async #confirmUnused(podUids: readonly string[]): Promise<void> {
    const { ports } = this.#context;
    await ports.kubelet.confirmStopped(this.#listedAtMs);
    // A pod may hold a disk for the pod that owns it, as KubeVirt's hot-plug pods do for a virtual machine.
    const owners = podUids.flatMap((uid) => (this.#toStop.get(uid) ?? ports.pods.get(uid))?.owner ?? []);
    const ownerUids = owners.filter(({ kind }) => kind === "Pod").map(({ uid }) => uid);
    await Promise.all([...podUids, ...ownerUids].map((uid) => confirmPodStopped(ports, uid)));
    if (podUids.every((uid) => this.#toStop.has(uid))) return;
    // These had no turn, and a runtime that is not the kubelet's would say of any pod that nothing of it runs.
    if ((await ports.runtime.sandboxes()).length === 0)
      throw new Refusal("the runtime knows no pod at all; check runtimeEndpoint");
  }

  /** One write takes every volume that is free by then, since each would void the next one's resourceVersion. */
  #delist(id: string): void {
    const { ports, recorder, writes } = this.#context;
    this.#freeButListed.add(id);
    const write = async (): Promise<void> => {
      const ids = [...this.#freeButListed];
      this.#freeButListed.clear();
      if (ids.length === 0) return;
      const { result } = await this.#context.writes.write("volumesInUse", async (signal) => {
        await ports.kubelet.confirmStopped(this.#listedAtMs);
        await ports.nodeApi.delistVolumes(ids, signal);
      });
      for (const id of ids) recorder.updateVolume(id, { api: result });
    };
    this.#delisted = writes.track(this.#oneWrite(write));
  }

  #fail(release: Release, why: string): void {
    if (release.failed) return;
    release.failed = true;
    this.#context.recorder.volumeKept(release.volume.id, why);
  }

  #reportUnfinished(): void {
    for (const release of this.#releases.filter(({ failed }) => !failed)) {
      for (const { obstacle } of release.steps) {
        // Its folders may yet go, and then only its entry as released tells the next run to delist it.
        if (release.unmounted)
          this.#context.recorder.problem("volume", `${release.volume.name} stays in use: ${obstacle}`);
        else this.#fail(release, obstacle);
      }
    }
  }
}
