import { readFile, realpath } from "node:fs/promises";
import type { Source } from "../model/ports.ts";

/** Not this process's own: the unit's sandbox is a mount namespace, which a private mount of the host never reaches. */
export const MOUNTINFO = "/proc/1/mountinfo";
const MOST_READINGS = 4;

/** Volume plugins whose data lives and dies with this node. */
const NODE_LOCAL =
  /^pods\/[^/]+\/volumes\/kubernetes\.io~(empty-dir|configmap|secret|projected|downward-api|local-volume)\//;
const NODE_LOCAL_STAGING = /^plugins\/kubernetes\.io\/local-volume\//;
const VOLUME = /^(pods\/[^/]+\/volumes|plugins\/kubernetes\.io)\//;
const OF_A_KUBELET = /\/(pods\/[^/]+\/volume[^/]*|plugins\/kubernetes\.io)\//;

export interface Mount extends Source {
  readonly path: string;
  /** It is on a block device, and so cannot be shared with another node. */
  readonly isDisk: boolean;
  /** Set if PID 1 does not see it: a process that does. */
  readonly seenBy?: number;
}

/** That of a process in another mount namespace than PID 1's. */
export interface OtherTable {
  readonly pid: number;
  readonly mountinfo: string;
}

export function parseMountinfo(text: string): Mount[] {
  const unescape = (field = ""): string =>
    field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(parseInt(octal, 8)));
  return text
    .split("\n")
    .filter(Boolean)
    .map((line) => {
      const fields = line.split(" ");
      const source = fields[fields.indexOf("-", 6) + 2] ?? "";
      return {
        path: unescape(fields[4]),
        fileSystem: `${fields[2]} ${source}`,
        root: unescape(fields[3]),
        isDisk: source.startsWith("/dev/"),
      };
    });
}

function keyOf({ path, fileSystem, root }: Mount): string {
  return `${path}\0${fileSystem}\0${root}`;
}

/** All the volumes that are being released share one reading. */
const parsed = new WeakMap<OtherTable, readonly [string, Mount][]>();

function mountsOf(table: OtherTable): readonly [string, Mount][] {
  const mounts = parsed.get(table) ?? [
    ...new Map(parseMountinfo(table.mountinfo).map((mount) => [keyOf(mount), { ...mount, seenBy: table.pid }])),
  ];
  parsed.set(table, mounts);
  return mounts;
}

export function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder.endsWith("/") ? folder : `${folder}/`);
}

/** The mount table at one moment. Its `place`s are relative to the kubelet's folder. */
export class MountTable {
  readonly #all: readonly Mount[];
  readonly #prefix: string;

  /** The table shows real paths, and the kubelet's folder is often a link to a larger disk. */
  static async read(kubeletRootDir: string): Promise<MountTable> {
    const readings = [await readFile(MOUNTINFO, "utf8"), await readFile(MOUNTINFO, "utf8")];
    while (readings.at(-1) !== readings.at(-2) && readings.length < MOST_READINGS)
      readings.push(await readFile(MOUNTINFO, "utf8"));
    return MountTable.ofReadings(readings, await realpath(kubeletRootDir));
  }

  /** Before Linux 5.8 a reading can skip lines while mounts come and go. What any of several readings shows, counts. */
  static ofReadings(readings: readonly string[], realRootDir: string): MountTable {
    const lines = new Set(readings.flatMap((text) => text.split("\n")));
    return new MountTable([...lines].join("\n"), realRootDir);
  }

  constructor(mounts: string | readonly Mount[], realRootDir: string) {
    this.#all = typeof mounts === "string" ? parseMountinfo(mounts) : mounts;
    this.#prefix = `${realRootDir.replace(/\/+$/, "")}/`;
  }

  /**
   * Adds what PID 1 lacks from the namespaces that have the host's root file system: from all, or else from those in
   * which some of that is a kubelet's.
   */
  withHidden(others: readonly OtherTable[], which?: "all"): MountTable {
    const known = new Set(this.#all.map(keyOf));
    const added: Mount[] = [];
    for (const other of others) {
      const mounts = mountsOf(other);
      const isOnHost = mounts.some(([key, { path }]) => path === "/" && known.has(key));
      const hidden = mounts.filter(([key]) => !known.has(key));
      if (!isOnHost || !(which === "all" || hidden.some(([, { path }]) => OF_A_KUBELET.test(path)))) continue;
      for (const [key, mount] of hidden) {
        known.add(key);
        added.push(mount);
      }
    }
    return new MountTable([...this.#all, ...added], this.#prefix);
  }

  get hasHiddenMounts(): boolean {
    return this.#all.some(({ seenBy }) => seenBy !== undefined);
  }

  paths(): string[] {
    return this.#all.map(({ path }) => path);
  }

  pathOf(place: string): string {
    return this.#prefix + place;
  }

  places(): string[] {
    return this.paths()
      .filter((path) => path.startsWith(this.#prefix))
      .map((path) => path.slice(this.#prefix.length));
  }

  /** Deepest first. */
  placesWithin(folder: string): string[] {
    return this.places()
      .filter((place) => isWithin(place, folder))
      .sort((a, b) => b.length - a.length);
  }

  /** The places that keep storage open which other nodes can reach too: a pod's own, and the node's staging mounts. */
  sharedPlaces(): string[] {
    return this.places().filter(
      (place) => VOLUME.test(place) && !NODE_LOCAL.test(place) && !NODE_LOCAL_STAGING.test(place),
    );
  }

  mountsWithin(folder: string): Mount[] {
    return this.#all.filter(({ path }) => isWithin(path, this.pathOf(folder)));
  }

  /** The mounts, anywhere on the host, that show what one of `sources` showed, or a part of it. */
  viewsOf(sources: readonly Source[]): Mount[] {
    return this.#all.filter(({ fileSystem, root }) =>
      sources.some(
        (source) => [fileSystem, ...fileSystem.split(" ")].includes(source.fileSystem) && isWithin(root, source.root),
      ),
    );
  }
}
