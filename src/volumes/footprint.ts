import type { Mount, MountTable } from "../host/mounts.ts";
import type { Source } from "../model/ports.ts";
import { type CsiVolume, placesOf } from "./find-csi.ts";
import { isPodMountOf, subPathFolder } from "./kubelet-folders.ts";

/** Where the kubelet's folder is itself a bind mount, each place appears a second time under its other name. */
export function isAtAny(path: string, places: readonly string[]): boolean {
  return places.some((place) => `${path}/`.includes(`/${place}/`));
}

/** The mounts that show which storage is behind a volume. */
export function tellingMounts(volume: CsiVolume, table: MountTable): Mount[] {
  const blockPlaces = placesOf({ ...volume, uses: volume.uses.filter(({ isBlock }) => isBlock) });
  // A driver that does not stage may well keep a share mounted for its own use, but no disk may stay mounted.
  return [
    ...blockPlaces.flatMap((place) => table.mountsWithin(place)),
    ...volume.uses.flatMap(({ place }) => table.mountsWithin(place)).filter(({ isDisk }) => isDisk),
  ];
}

/**
 * The storage behind a CSI volume, noted while it is still mounted. By it the volume is recognised wherever else the
 * host has it: an admin's bind mount, a backup tool's, or that of a pod whose data file is damaged.
 */
export class Footprint {
  readonly sources: readonly Source[];
  readonly #volume: CsiVolume;
  readonly #all: readonly CsiVolume[];

  /** `sources` include those that an earlier process noted. It may have unmounted all that told of them. */
  constructor(volume: CsiVolume, all: readonly CsiVolume[], sources: readonly Source[]) {
    this.#volume = volume;
    this.#all = all;
    const plain = sources.map(({ fileSystem, root }) => ({ fileSystem, root }));
    this.sources = [...new Map(plain.map((source) => [JSON.stringify(source), source])).values()];
  }

  /** A path at which the volume is mounted, aside from its staging mounts and from other namespaces' copies of its own. */
  strayMountIn(table: MountTable): string | undefined {
    const { csi, uses, stagings, blockNames } = this.#volume;
    if (csi.isInline) return undefined;
    const others = this.#all
      .filter((other) => other !== this.#volume)
      .flatMap((other) => [...placesOf(other), ...other.uses.map(subPathFolder)]);
    const namesakes = table.places().filter((place) => uses.some(({ name }) => isPodMountOf(place, name)));
    // Two volumes may name one share, and each has a mount of its own.
    const own = [...placesOf(this.#volume), ...uses.map(subPathFolder)];
    const views = table
      .viewsOf(this.sources)
      .filter(({ path, seenBy }) => seenBy === undefined || !isAtAny(path, own))
      .filter(({ path, isDisk }) => isDisk || blockNames.length > 0 || !isAtAny(path, others));
    return (
      views.map(({ path }) => path).find((path) => !isAtAny(path, stagings)) ??
      namesakes.map((place) => table.pathOf(place)).find((path) => !isAtAny(path, [...others, ...own]))
    );
  }
}
