import { join } from "node:path";
import { Refusal } from "../base/errors.ts";
import type { Mount, MountTable, OtherTable } from "../host/mounts.ts";
import type { Source, Volume, Volumes } from "../model/ports.ts";
import { csiNameOf } from "../model/volume-id.ts";
import { IN_TREE_DISKS } from "../plan/pod.ts";
import type { BlockDevices } from "./block-devices.ts";
import type { CsiDrivers } from "./csi-drivers.ts";
import { type CsiVolume, emptyCsiVolume, placesOf } from "./find-csi.ts";
import { findVolumes, type FoundVolume, isLeftover } from "./find-volumes.ts";
import { Footprint, isAtAny, tellingMounts } from "./footprint.ts";
import { blockMapOf, CSI, STAGING, subPathFolder } from "./kubelet-folders.ts";
import { removeRecords } from "./remove-records.ts";

export interface VolumeHost {
  /** As the kubelet spells it. A driver sees the folder under this name, even if it is a link. */
  readonly kubeletRootDir: string;
  readonly drivers: Pick<CsiDrivers, "unpublish" | "unstage">;
  readonly devices: Pick<BlockDevices, "detachLoopsOver" | "namesBehind">;
  mountTable(): Promise<MountTable>;
  otherMountTables(): Promise<OtherTable[]>;
  /** One plain try: neither lazy nor forced. That it resolves is no proof. */
  unmount(mount: Mount, signal: AbortSignal): Promise<void>;
  /** A shell script, outside the agent's sandbox. */
  runOnHost(purpose: string, script: string): Promise<unknown>;
}

interface Listing {
  readonly table: MountTable;
  readonly found: readonly FoundVolume[];
  readonly csi: readonly CsiVolume[];
}

type ReadTable = () => Promise<MountTable>;

const nothingToDo = (): Promise<void> => Promise.resolve();

function deepestFirst(mounts: readonly Mount[]): Mount[] {
  return mounts.toSorted((a, b) => b.path.length - a.path.length);
}

/** Does what the kubelet's volume manager would. No driver is believed: each step is confirmed in the mount table. */
export class HostVolumes implements Volumes {
  readonly #host: VolumeHost;
  /** Those of the last listing. One that is being released may lose its folders between two readings. */
  #listed: readonly CsiVolume[] = [];

  constructor(host: VolumeHost) {
    this.#host = host;
  }

  async list(knownSources: (id: string) => readonly Source[] = () => []): Promise<Volume[]> {
    const listing = await this.#takeListing();
    this.#listed = listing.csi;
    const inUse = listing.found.filter((volume) => !isLeftover(volume));
    return Promise.all(inUse.map((volume) => this.#handleOf(volume, listing, knownSources(volume.id))));
  }

  async neverMounted(ids: readonly string[]): Promise<Volume[]> {
    const listing = await this.#takeListing();
    const explained = [...listing.csi, ...this.#listed].flatMap(placesOf);
    // Also outside the kubelet's folder: with a wrong kubeletRootDir, every volume would look as if it was never mounted.
    const unexplained = listing.table
      .paths()
      .find((path) => (path.includes(`/${CSI}/`) || path.includes(`/${STAGING}/`)) && !isAtAny(path, explained));

    const volumeFor = (id: string): FoundVolume => {
      const csi = csiNameOf(id);
      const kept = { kind: "unreleasable" as const, id, name: csi?.handle ?? id, uses: [] };
      if (!csi) return { ...kept, why: "it has no CSI driver, so only the kubelet can release it" };
      if (unexplained !== undefined)
        return { ...kept, why: `the kubelet has no folder for it, but it may be the volume at ${unexplained}` };
      const found = listing.csi.find((volume) => volume.id === id) ?? emptyCsiVolume(csi, csi.handle);
      // Not every driver makes an unstage wait for a stage that the kubelet has begun, with its fsck or mkfs.
      return found.isLeftover && found.stagings.length > 0
        ? { ...kept, why: "its driver may still be staging it" }
        : found;
    };
    // An in-tree disk that is mounted has been listed, under the name of its pod's folder.
    const isListed = (id: string): boolean =>
      IN_TREE_DISKS.some(
        (kind) =>
          id.startsWith(`kubernetes.io/${kind}/`) &&
          listing.table.placesWithin(`plugins/kubernetes.io/${kind}`).length > 0,
      );
    return Promise.all(ids.filter((id) => !isListed(id)).map((id) => this.#handleOf(volumeFor(id), listing, [])));
  }

  async stillMounted(): Promise<string[]> {
    const table = await this.#wholeTable();
    return table.sharedPlaces().map((place) => table.pathOf(place));
  }

  async #takeListing(): Promise<Listing> {
    const table = await this.#wholeTable();
    const found = await findVolumes(this.#host.kubeletRootDir, table);
    return { table, found, csi: found.filter((volume) => volume.kind === "csi") };
  }

  async #wholeTable(which?: "all"): Promise<MountTable> {
    const [table, others] = await Promise.all([this.#host.mountTable(), this.#host.otherMountTables()]);
    return table.withHidden(others, which);
  }

  /** A volume's steps are confirmed in PID 1's table, unless its mounts are ones that PID 1 does not see. */
  #readerFor(volume: FoundVolume, listed: MountTable): ReadTable {
    const places = volume.kind === "csi" ? placesOf(volume) : volume.uses.map(({ place }) => place);
    const isOnHost = places.some((place) => listed.mountsWithin(place).some(({ seenBy }) => seenBy === undefined));
    return listed.hasHiddenMounts && !isOnHost ? () => this.#wholeTable() : () => this.#host.mountTable();
  }

  async #handleOf(volume: FoundVolume, { table, csi }: Listing, earlier: readonly Source[]): Promise<Volume> {
    const read = this.#readerFor(volume, table);
    const common = {
      id: volume.id,
      name: volume.name,
      podUids: [...new Set(volume.uses.map(({ podUid }) => podUid))],
      obstacle: volume.kind === "unreleasable" ? volume.why : undefined,
      unpublish: (podUid: string, signal: AbortSignal) => this.#unpublish(volume, podUid, read, signal),
    };
    if (volume.kind !== "csi") return { ...common, mayBeListed: false, unstage: nothingToDo, forget: nothingToDo };

    const { kubeletRootDir } = this.#host;
    const mounts = tellingMounts(volume, table);
    const footprint = new Footprint(volume, csi, [...earlier, ...mounts, ...(await this.#disksOf(volume, table))]);
    return {
      ...common,
      mayBeListed: !volume.csi.isInline,
      sources: footprint.sources,
      isUnmounted: volume.uses.length > 0 && placesOf(volume).every((place) => table.placesWithin(place).length === 0),
      unstage: (signal) => this.#unstage(volume, footprint, read, signal),
      forget: () =>
        removeRecords(kubeletRootDir, volume, (script) => this.#host.runOnHost(`clear ${volume.name}`, script)),
    };
  }

  /** The host may have mounted a file system that lies on a raw block volume. */
  async #disksOf({ uses }: CsiVolume, table: MountTable): Promise<Source[]> {
    const { devices, kubeletRootDir } = this.#host;
    const files = uses
      .filter(({ isBlock }) => isBlock)
      .map(blockMapOf)
      .flatMap((place) =>
        table
          .mountsWithin(place)
          .flatMap(({ path, seenBy }) => [
            join(kubeletRootDir, place),
            ...(seenBy ? [`/proc/${seenBy}/root${path}`] : []),
          ]),
      );
    const names = await Promise.all(files.map((file) => devices.namesBehind(file)));
    return names.flat().map((fileSystem) => ({ fileSystem, root: "/" }));
  }

  async #unpublish(volume: FoundVolume, podUid: string, read: ReadTable, signal: AbortSignal): Promise<void> {
    if (volume.kind === "unreleasable") throw new Refusal(volume.why);
    const { drivers, devices, kubeletRootDir } = this.#host;
    for (const use of volume.uses.filter((use) => use.podUid === podUid)) {
      if (use.isBlock) await devices.detachLoopsOver(blockMapOf(use), signal);
      // A driver knows nothing of the kubelet's own mounts, and reports success with one still there.
      await this.#unmountAll(use.isBlock ? blockMapOf(use) : subPathFolder(use), read, signal);
      if (volume.kind === "network") {
        await this.#unmountAll(use.place, read, signal);
      } else {
        await drivers.unpublish(volume.csi, join(kubeletRootDir, use.place), signal);
        confirmNoneWithin(use.place, await read());
      }
    }
  }

  async #unstage(volume: CsiVolume, footprint: Footprint, read: ReadTable, signal: AbortSignal): Promise<void> {
    const { drivers, kubeletRootDir } = this.#host;
    const mayHaveCopies = footprint.sources.length > 0;
    const stray = footprint.strayMountIn(await (mayHaveCopies ? this.#wholeTable("all") : read()));
    if (stray !== undefined) throw new Error(`it is also mounted at ${stray}`);
    for (const staging of volume.stagings) {
      await drivers.unstage(volume.csi, join(kubeletRootDir, staging), signal);
      confirmNoneWithin(staging, await read());
    }
    if (mayHaveCopies) await this.#unmountCopies(volume, signal);
  }

  /**
   * A service whose mounts do not follow the host's keeps those that it began with. Removing their folders would
   * unmount them too, but lazily.
   */
  async #unmountCopies(volume: CsiVolume, signal: AbortSignal): Promise<void> {
    const places = [...placesOf(volume), ...volume.uses.map(subPathFolder)];
    const copiesIn = (table: MountTable): Mount[] => places.flatMap((place) => table.mountsWithin(place));
    const copies = copiesIn(await this.#wholeTable("all"));
    for (const copy of deepestFirst(copies)) await this.#host.unmount(copy, signal);
    const [left] = copies.length > 0 ? copiesIn(await this.#wholeTable("all")) : [];
    if (left) throw new Error(`${left.path} is still mounted for process ${left.seenBy ?? 1}`);
  }

  async #unmountAll(folder: string, read: ReadTable, signal: AbortSignal): Promise<void> {
    const mounts = deepestFirst((await read()).mountsWithin(folder));
    for (const mount of mounts) await this.#host.unmount(mount, signal);
    if (mounts.length > 0) confirmNoneWithin(folder, await read());
  }
}

function confirmNoneWithin(folder: string, table: MountTable): void {
  const [place] = table.placesWithin(folder);
  if (place !== undefined) throw new Error(`${table.pathOf(place)} is still mounted`);
}
