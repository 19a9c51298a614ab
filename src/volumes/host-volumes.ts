import { join } from "node:path";
import { Refusal } from "../base/errors.ts";
import type { MountTable } from "../host/mounts.ts";
import type { Source, Volume, Volumes } from "../model/ports.ts";
import type { CsiDrivers } from "./csi-drivers.ts";
import { Footprint } from "./footprint.ts";
import { type CsiVolume, findVolumes, type FoundVolume, removeMountFolder, subPathFolder } from "./kubelet-folders.ts";

export interface VolumeHost {
  /** As the kubelet spells it. A driver sees the folder under this name, even if it is a link. */
  readonly kubeletRootDir: string;
  readonly drivers: Pick<CsiDrivers, "unpublish" | "unstage">;
  mountTable(): Promise<MountTable>;
  /** One plain try: neither lazy nor forced. That it resolves is no proof. */
  unmount(path: string, signal: AbortSignal): Promise<void>;
  /** A shell script, outside the agent's sandbox. */
  runOnHost(purpose: string, script: string): Promise<unknown>;
}

const nothingToDo = (): Promise<void> => Promise.resolve();

/** Does what the kubelet's volume manager would. No driver is believed: each step is confirmed in the mount table. */
export class HostVolumes implements Volumes {
  readonly #host: VolumeHost;

  constructor(host: VolumeHost) {
    this.#host = host;
  }

  async list(knownSources: (id: string) => readonly Source[] = () => []): Promise<Volume[]> {
    const table = await this.#host.mountTable();
    const found = await findVolumes(this.#host.kubeletRootDir, table);
    const csiVolumes = found.filter((volume) => volume.kind === "csi");
    return found.map((volume): Volume => {
      const common = {
        id: volume.id,
        name: volume.name,
        podUids: [...new Set(volume.uses.map(({ podUid }) => podUid))],
        obstacle: volume.kind === "unreleasable" ? volume.why : undefined,
        unpublish: (podUid: string, signal: AbortSignal) => this.#unpublish(volume, podUid, signal),
      };
      if (volume.kind !== "csi") return { ...common, mayBeListed: false, unstage: nothingToDo, forget: nothingToDo };
      const footprint = new Footprint(volume, csiVolumes, table, knownSources(volume.id));
      return {
        ...common,
        mayBeListed: !volume.csi.isInline,
        sources: footprint.sources,
        unstage: (signal) => this.#unstage(volume, footprint, signal),
        forget: () => this.#forget(volume),
      };
    });
  }

  async stillMounted(): Promise<string[]> {
    const table = await this.#host.mountTable();
    return table.sharedPlaces().map((place) => table.pathOf(place));
  }

  async #unpublish(volume: FoundVolume, podUid: string, signal: AbortSignal): Promise<void> {
    if (volume.kind === "unreleasable") throw new Refusal(volume.why);
    const { drivers, kubeletRootDir } = this.#host;
    for (const use of volume.uses.filter((use) => use.podUid === podUid)) {
      // A driver knows nothing of subPaths, and reports success with one still mounted.
      await this.#unmountAll(subPathFolder(use, volume.name), signal);
      if (volume.kind === "network") {
        await this.#unmountAll(use.place, signal);
      } else {
        await drivers.unpublish(volume.csi, join(kubeletRootDir, use.place), signal);
        await this.#confirmNoneWithin(use.place);
      }
    }
  }

  async #unstage(volume: CsiVolume, footprint: Footprint, signal: AbortSignal): Promise<void> {
    const { drivers, kubeletRootDir } = this.#host;
    const stray = footprint.strayMountIn(await this.#host.mountTable());
    if (stray !== undefined) throw new Error(`it is also mounted at ${stray}`);
    for (const staging of volume.stagings) {
      await drivers.unstage(volume.csi, join(kubeletRootDir, staging), signal);
      await this.#confirmNoneWithin(staging);
    }
  }

  /** A pod's folder goes last: it is by that folder that a later process, or the kubelet, finds the rest. */
  async #forget({ stagings, uses }: CsiVolume): Promise<void> {
    for (const place of [...stagings, ...uses.map(({ place }) => place)]) {
      const mountPoint = join(this.#host.kubeletRootDir, place);
      await removeMountFolder(mountPoint, (script) => this.#host.runOnHost(`remove ${mountPoint}`, script));
    }
  }

  async #unmountAll(folder: string, signal: AbortSignal): Promise<void> {
    const table = await this.#host.mountTable();
    const places = table.placesWithin(folder);
    for (const place of places) await this.#host.unmount(table.pathOf(place), signal);
    if (places.length > 0) await this.#confirmNoneWithin(folder);
  }

  async #confirmNoneWithin(folder: string): Promise<void> {
    const table = await this.#host.mountTable();
    const [place] = table.placesWithin(folder);
    if (place !== undefined) throw new Error(`${table.pathOf(place)} is still mounted`);
  }
}
