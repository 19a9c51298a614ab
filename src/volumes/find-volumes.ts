/** Accounts for every mount of shared storage in the kubelet's folder. */
import { join } from "node:path";
import type { HostAccess } from "../host/access.ts";
import { isWithin, type MountTable } from "../host/mounts.ts";
import { IN_TREE_DISKS } from "../plan/pod.ts";
import { type CsiVolume, findCsiVolumes, placesOf } from "./find-csi.ts";
import { BLOCK, CSI, DATA_FILE, entriesIn, type Use } from "./kubelet-folders.ts";

type OtherVolume = { readonly id: string; readonly name: string; readonly uses: Use[] } & (
  { readonly kind: "network" } | { readonly kind: "unreleasable"; readonly why: string }
);

type MountReader = Pick<HostAccess, "mountTable" | "otherMountTables">;

export type FoundVolume = CsiVolume | OtherVolume;

export function isLeftover(volume: FoundVolume): boolean {
  return volume.kind === "csi" && volume.isLeftover;
}

export function whyInTreeStays(kind: string): string {
  return `it is an in-tree ${kind} volume, which only the kubelet can release`;
}

/** Leftovers are among them. */
export async function findVolumes(rootDir: string, table: MountTable): Promise<FoundVolume[]> {
  const pods = await entriesIn(rootDir, "pods");
  const csi = await findCsiVolumes(rootDir, pods, table);
  const explained = csi.flatMap(placesOf);
  const others = new Map<string, OtherVolume>();
  const add = (volume: OtherVolume): void => {
    others.set(volume.id, { ...volume, uses: [...(others.get(volume.id)?.uses ?? []), ...volume.uses] });
  };
  for (const kind of IN_TREE_DISKS) {
    const folder = `plugins/kubernetes.io/${kind}`;
    const disks = table.placesWithin(folder).length > 0 ? await findInTreeDisks(rootDir, pods, kind) : [];
    disks.forEach(add);
    if (disks.length > 0) explained.push(folder, ...disks.flatMap(({ uses }) => uses.map(({ place }) => place)));
  }
  for (const place of new Set(table.sharedPlaces())) {
    if (!explained.some((folder) => isWithin(place, folder))) add(explainMount(rootDir, place));
  }
  return [...csi, ...others.values()];
}

/** For those who only look. */
export async function volumesInUseOn(host: MountReader, rootDir: string): Promise<FoundVolume[]> {
  const [table, others] = await Promise.all([host.mountTable(rootDir), host.otherMountTables()]);
  return (await findVolumes(rootDir, table.withHidden(others))).filter((volume) => !isLeftover(volume));
}

async function findInTreeDisks(rootDir: string, pods: readonly string[], kind: string): Promise<OtherVolume[]> {
  const folders = pods.flatMap((pod) =>
    ["volumes", "volumeDevices"].map((top) => `${pod}/${top}/kubernetes.io~${kind}`),
  );
  return (await entriesIn(rootDir, ...folders)).map((place) => {
    const [, podUid = "", , , name = ""] = place.split("/");
    return { kind: "unreleasable", id: place, name, uses: [{ podUid, name, place }], why: whyInTreeStays(kind) };
  });
}

function explainMount(rootDir: string, place: string): OtherVolume {
  const unreadable = (folder: string): string => `${join(rootDir, folder, DATA_FILE)} cannot be read`;
  const [, blockName, blockUser] =
    new RegExp(`^${BLOCK}/(?:publish/|staging/)?([^/]+)(?:/dev/([^/]+))?`).exec(place) ?? [];
  if (blockName !== undefined) {
    const uses = blockUser === undefined ? [] : [{ podUid: blockUser, name: blockName, place }];
    return {
      kind: "unreleasable",
      id: blockName,
      name: blockName,
      uses,
      why: unreadable(`${BLOCK}/${blockName}/data`),
    };
  }

  const [folder, podUid, plugin, name] = /^pods\/([^/]+)\/volumes\/([^/]+)\/([^/]+)/.exec(place) ?? [];
  if (folder === undefined || podUid === undefined || name === undefined) {
    return { kind: "unreleasable", id: place, name: place, uses: [], why: "no CSI driver is on record for this mount" };
  }
  const volume = { id: folder, name, uses: [{ podUid, name, place: folder }] };
  return plugin === CSI ? { ...volume, kind: "unreleasable", why: unreadable(folder) } : { ...volume, kind: "network" };
}
