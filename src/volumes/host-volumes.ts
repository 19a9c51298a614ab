import { join } from "node:path";
import { Refusal } from "../shutdown/errors.ts";
import type { Volume, Volumes } from "../shutdown/ports.ts";
import type { CsiDrivers } from "./csi-drivers.ts";
import { findVolumes, type FoundVolume, removeMountFolder, showsCsiVolume, subPathFolder } from "./kubelet-folders.ts";
import type { MountTable } from "./mounts.ts";

export interface VolumeHost {
  /** As the kubelet spells it. A driver sees the folder under this name, even if it is a link. */
  readonly kubeletRootDir: string;
  readonly drivers: Pick<CsiDrivers, "unpublish" | "unstage">;
  mountTable(): Promise<MountTable>;
  /** One plain try: neither lazy nor forced. That it resolves is no proof. */
  unmount(path: string, signal: AbortSignal): Promise<void>;
}

/** Does what the kubelet's volume manager would. No driver is believed: each step is confirmed in the mount table. */
export class HostVolumes implements Volumes {
  readonly #host: VolumeHost;

  constructor(host: VolumeHost) {
    this.#host = host;
  }

  async list(): Promise<Volume[]> {
    const found = await findVolumes(this.#host.kubeletRootDir, await this.#host.mountTable());
    return found.map((volume) => ({
      id: volume.id,
      name: volume.name,
      podUids: [...new Set(volume.uses.map(({ podUid }) => podUid))],
      mayBeListed: volume.kind === "csi",
      obstacle: volume.kind === "unreleasable" ? volume.why : undefined,
      unpublish: (podUid, signal) => this.#unpublish(volume, podUid, signal),
      unstage: (signal) => this.#unstage(volume, signal),
      forget: () => this.#forget(volume),
    }));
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
        await this.#confirmNone((table) => table.placesWithin(use.place));
      }
    }
  }

  async #unstage(volume: FoundVolume, signal: AbortSignal): Promise<void> {
    if (volume.kind !== "csi") return;
    const { drivers, kubeletRootDir } = this.#host;
    for (const staging of volume.stagings) {
      // By name too, for a pod whose data file is damaged, and whose driver mounts for each pod anew.
      await this.#confirmNone((table) => table.places().filter((place) => showsCsiVolume(place, volume.name)));
      const [view] = (await this.#host.mountTable()).otherViewsOf(staging);
      if (view !== undefined) throw new Error(`it is also mounted at ${view}`);
      await drivers.unstage(volume.csi, join(kubeletRootDir, staging), signal);
      await this.#confirmNone((table) => table.placesWithin(staging));
    }
  }

  /** A pod's folder goes last: it is by that folder that a later process, or the kubelet, finds the rest. */
  async #forget(volume: FoundVolume): Promise<void> {
    if (volume.kind !== "csi") return;
    for (const place of [...volume.stagings, ...volume.uses.map(({ place }) => place)]) {
      await removeMountFolder(this.#host.kubeletRootDir, place);
    }
  }

  async #unmountAll(folder: string, signal: AbortSignal): Promise<void> {
    const table = await this.#host.mountTable();
    const places = table.placesWithin(folder);
    for (const place of places) await this.#host.unmount(table.pathOf(place), signal);
    if (places.length > 0) await this.#confirmNone((table) => table.placesWithin(folder));
  }

  async #confirmNone(select: (table: MountTable) => readonly string[]): Promise<void> {
    const table = await this.#host.mountTable();
    const [place] = select(table);
    if (place !== undefined) throw new Error(`${table.pathOf(place)} is still mounted`);
  }
}
