/**
 * What the kubelet's folder says of the volumes on this node. Nothing here looks at or into a mount point: on dead
 * network storage that would block for good. Places are relative to the kubelet's folder.
 */
import { createHash } from "node:crypto";
import { readdir, readFile, rmdir, unlink } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { quote } from "shlex";
import { fieldsOf, textOf } from "../base/untrusted.ts";
import { isWithin, type MountTable } from "../host/mounts.ts";

const CSI = "kubernetes.io~csi";
const STAGING = "plugins/kubernetes.io/csi";
const BLOCK = `${STAGING}/volumeDevices`;
const DATA_FILE = "vol_data.json";

export interface CsiIdentity {
  readonly driver: string;
  readonly handle: string;
  /** Declared in a pod's spec. It is never attached, and many may show one folder of the host. */
  readonly isInline?: boolean;
}

/** One pod's view of a volume. */
export interface Use {
  readonly podUid: string;
  readonly place: string;
}

interface Found {
  readonly id: string;
  readonly name: string;
  readonly uses: Use[];
}

export interface CsiVolume extends Found {
  readonly kind: "csi";
  readonly csi: CsiIdentity;
  readonly stagings: string[];
}

export type FoundVolume =
  CsiVolume | (Found & ({ readonly kind: "network" } | { readonly kind: "unreleasable"; readonly why: string }));

export function subPathFolder({ podUid }: Use, name: string): string {
  return `pods/${podUid}/volume-subpaths/${name}`;
}

/** Whether `place` is where the kubelet mounts a CSI volume of that name for some pod. */
export function isPodMountOf(place: string, name: string): boolean {
  const [top, , ...rest] = place.split("/");
  return top === "pods" && isWithin(rest.join("/"), `volumes/${CSI}/${name}`);
}

/** Every mount of shared storage belongs to one of the results. */
export async function findVolumes(rootDir: string, table: MountTable): Promise<FoundVolume[]> {
  const csi = await findCsiVolumes(rootDir, table);
  const explained = csi.flatMap((volume) => [...volume.uses.map(({ place }) => place), ...volume.stagings]);
  const others = new Map<string, FoundVolume>();
  for (const place of new Set(table.sharedPlaces())) {
    if (explained.some((folder) => isWithin(place, folder))) continue;
    const volume = await explainMount(rootDir, place);
    const uses = [...(others.get(volume.id)?.uses ?? []), ...volume.uses];
    others.set(volume.id, { ...volume, uses });
  }
  return [...csi, ...others.values()];
}

async function findCsiVolumes(rootDir: string, table: MountTable): Promise<CsiVolume[]> {
  const volumes = new Map<string, CsiVolume>();
  const volumeOf = (csi: CsiIdentity, name: string): CsiVolume => {
    const id = inUseName(csi);
    const volume = volumes.get(id) ?? { kind: "csi", id, name, csi, uses: [], stagings: [] };
    volumes.set(id, volume);
    return volume;
  };

  const podFolders = (await foldersIn(rootDir, "pods")).map((pod) => `${pod}/volumes/${CSI}`);
  for (const [folder, csi] of await identify(rootDir, await foldersInEach(rootDir, podFolders))) {
    volumeOf(csi, basename(folder)).uses.push({ podUid: folder.split("/")[1] ?? "", place: `${folder}/mount` });
  }
  const driverFolders = (await foldersIn(rootDir, STAGING)).filter((folder) => folder !== BLOCK);
  const stagingFolders = await foldersInEach(rootDir, driverFolders);
  const staged = new Map(await identify(rootDir, stagingFolders));
  // A staging folder whose data file is damaged is still known by its name: today's, or that before Kubernetes 1.24.
  for (const { csi, name } of volumes.values()) {
    const usual = [`${csi.driver}/${createHash("sha256").update(csi.handle).digest("hex")}`, `pv/${name}`];
    for (const folder of usual.map((folder) => `${STAGING}/${folder}`)) {
      if (!csi.isInline && stagingFolders.includes(folder) && !staged.has(folder)) staged.set(folder, csi);
    }
  }
  for (const [folder, csi] of staged) {
    const place = `${folder}/globalmount`;
    // The kubelet never clears away the staging folders that a power cut leaves behind.
    const isLeftover = !volumes.has(inUseName(csi)) && table.placesWithin(place).length === 0;
    if (!isLeftover) volumeOf(csi, csi.handle).stagings.push(place);
  }
  return [...volumes.values()];
}

async function explainMount(rootDir: string, place: string): Promise<FoundVolume> {
  const [, blockName, blockUser] =
    new RegExp(`^${BLOCK}/(?:publish/|staging/)?([^/]+)(?:/dev/([^/]+))?`).exec(place) ?? [];
  if (blockName !== undefined) {
    const csi = await readIdentity(rootDir, `${BLOCK}/${blockName}/data`);
    return {
      kind: "unreleasable",
      id: csi ? inUseName(csi) : blockName,
      name: blockName,
      uses: blockUser === undefined ? [] : [{ podUid: blockUser, place }],
      why: "it is a raw block volume, which only the kubelet can unmap",
    };
  }

  const [folder, podUid, plugin, name] = /^pods\/([^/]+)\/volumes\/([^/]+)\/([^/]+)/.exec(place) ?? [];
  if (folder === undefined || podUid === undefined || name === undefined) {
    return { kind: "unreleasable", id: place, name: place, uses: [], why: "no CSI driver is on record for this mount" };
  }
  const volume = { id: folder, name, uses: [{ podUid, place: folder }] };
  if (plugin !== CSI) return { ...volume, kind: "network" };
  return { ...volume, kind: "unreleasable", why: `${join(rootDir, folder, DATA_FILE)} cannot be read` };
}

/** The volume's entry in the node's status.volumesInUse. */
function inUseName({ driver, handle }: CsiIdentity): string {
  return `kubernetes.io/csi/${driver}^${handle}`;
}

/** Any failure but absence is thrown: a pod that is overlooked might still use a volume. */
async function foldersIn(rootDir: string, parent: string): Promise<string[]> {
  const names = await readdir(join(rootDir, parent)).catch(ignoring("ENOENT", "ENOTDIR"));
  return (names ?? []).map((name) => `${parent}/${name}`);
}

async function foldersInEach(rootDir: string, parents: readonly string[]): Promise<string[]> {
  return (await Promise.all(parents.map((parent) => foldersIn(rootDir, parent)))).flat();
}

async function identify(rootDir: string, folders: readonly string[]): Promise<[string, CsiIdentity][]> {
  const identities = await Promise.all(folders.map((folder) => readIdentity(rootDir, folder)));
  return identities.flatMap((csi, index): [string, CsiIdentity][] => (csi ? [[folders[index] ?? "", csi]] : []));
}

async function readIdentity(rootDir: string, folder: string): Promise<CsiIdentity | undefined> {
  try {
    const data = fieldsOf(JSON.parse(await readFile(join(rootDir, folder, DATA_FILE), "utf8")));
    const [driver, handle] = [textOf(data["driverName"]), textOf(data["volumeHandle"])];
    const isInline = data["volumeLifecycleMode"] === "Ephemeral";
    return driver === undefined || handle === undefined ? undefined : { driver, handle, isInline };
  } catch {
    return undefined;
  }
}

/**
 * Removes a mount point that is empty, its data file and their folder, one by one. It can delete no volume's data.
 * The unit's sandbox shows a kubelet folder under /usr or /etc read-only, and `runOnHost` then takes the same steps.
 */
export async function removeMountFolder(
  mountPoint: string,
  runOnHost: (script: string) => Promise<unknown>,
): Promise<void> {
  const folder = dirname(mountPoint);
  const dataFile = join(folder, DATA_FILE);
  try {
    await rmdir(mountPoint).catch(ignoring("ENOENT"));
    await unlink(dataFile).catch(ignoring("ENOENT"));
    await rmdir(folder).catch(ignoring("ENOENT", "ENOTEMPTY"));
  } catch (error) {
    ignoring("EROFS")(error as NodeJS.ErrnoException);
    await runOnHost(
      [
        `rmdir -- ${quote(mountPoint)} || [ ! -e ${quote(mountPoint)} ]`,
        `rm -f -- ${quote(dataFile)}`,
        `[ ! -e ${quote(folder)} ] || rmdir --ignore-fail-on-non-empty -- ${quote(folder)}`,
      ].join("\n"),
    );
  }
}

function ignoring(...codes: readonly string[]): (error: NodeJS.ErrnoException) => undefined {
  return (error) => {
    if (!codes.includes(error.code ?? "")) throw error;
  };
}
