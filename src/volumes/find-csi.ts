/** The CSI volumes that the kubelet's folder tells of. */
import { createHash } from "node:crypto";
import { basename } from "node:path";
import type { MountTable } from "../host/mounts.ts";
import { idOfCsiVolume } from "../model/volume-id.ts";
import {
  BLOCK,
  blockMapOf,
  CSI,
  type CsiIdentity,
  entriesIn,
  readIdentity,
  STAGING,
  type Use,
} from "./kubelet-folders.ts";

export interface CsiVolume {
  readonly kind: "csi";
  readonly id: string;
  readonly name: string;
  readonly csi: CsiIdentity;
  readonly uses: Use[];
  readonly stagings: string[];
  /** The PersistentVolumes under whose names it has folders as a raw block volume. */
  readonly blockNames: string[];
  /**
   * No pod has a folder for it, and nothing of it is mounted. The kubelet never clears away what a power cut leaves
   * behind, but a volume whose staging has not got through looks the same.
   */
  isLeftover: boolean;
}

type VolumeOf = (csi: CsiIdentity, name: string) => CsiVolume;

export function emptyCsiVolume(csi: CsiIdentity, name: string): CsiVolume {
  return { kind: "csi", id: idOfCsiVolume(csi), name, csi, uses: [], stagings: [], blockNames: [], isLeftover: true };
}

/** All that may be mounted for it. */
export function placesOf({ uses, stagings }: CsiVolume): string[] {
  return [...stagings, ...uses.flatMap((use) => (use.isBlock ? [use.place, blockMapOf(use)] : [use.place]))];
}

export async function findCsiVolumes(
  rootDir: string,
  pods: readonly string[],
  table: MountTable,
): Promise<CsiVolume[]> {
  const volumes = new Map<string, CsiVolume>();
  const volumeOf: VolumeOf = (csi, name) => {
    const volume = volumes.get(idOfCsiVolume(csi)) ?? emptyCsiVolume(csi, name);
    volumes.set(volume.id, volume);
    return volume;
  };
  await addPodMounts(rootDir, pods, volumeOf);
  await addStagings(rootDir, [...volumes.values()], volumeOf);
  await addBlockVolumes(rootDir, pods, volumeOf);
  for (const volume of volumes.values())
    volume.isLeftover &&= placesOf(volume).every((place) => table.placesWithin(place).length === 0);
  return [...volumes.values()];
}

async function addPodMounts(rootDir: string, pods: readonly string[], volumeOf: VolumeOf): Promise<void> {
  const folders = await entriesIn(rootDir, ...pods.map((pod) => `${pod}/volumes/${CSI}`));
  for (const [folder, csi] of await identify(rootDir, folders)) {
    const name = basename(folder);
    const volume = volumeOf(csi, name);
    volume.uses.push({ podUid: podUidOf(folder), name, place: `${folder}/mount` });
    volume.isLeftover = false;
  }
}

async function addStagings(rootDir: string, inPods: readonly CsiVolume[], volumeOf: VolumeOf): Promise<void> {
  const driverFolders = (await entriesIn(rootDir, STAGING)).filter((folder) => folder !== BLOCK);
  const folders = await entriesIn(rootDir, ...driverFolders);
  const staged = new Map(await identify(rootDir, folders));
  // A staging folder whose data file is damaged is still known by its name: today's, or that before Kubernetes 1.24.
  for (const { csi, uses } of inPods.filter(({ csi }) => !csi.isInline)) {
    const hashed = `${csi.driver}/${createHash("sha256").update(csi.handle).digest("hex")}`;
    for (const folder of [hashed, ...uses.map(({ name }) => `pv/${name}`)].map((end) => `${STAGING}/${end}`)) {
      if (folders.includes(folder) && !staged.has(folder)) staged.set(folder, csi);
    }
  }
  for (const [folder, csi] of staged) volumeOf(csi, csi.handle).stagings.push(`${folder}/globalmount`);
}

/** A pod counts if any of three folders names it, as the kubelet may have been stopped between making them. */
async function addBlockVolumes(rootDir: string, pods: readonly string[], volumeOf: VolumeOf): Promise<void> {
  const dataFolders = (await entriesIn(rootDir, BLOCK)).map((folder) => `${folder}/data`);
  const identities = await identify(rootDir, dataFolders);
  if (identities.length === 0) return;
  const links = await entriesIn(rootDir, ...pods.map((pod) => `${pod}/volumeDevices/${CSI}`));
  const stagings = await entriesIn(rootDir, `${BLOCK}/staging`);
  for (const [folder, csi] of identities) {
    const name = folder.split("/").at(-2) ?? "";
    const volume = volumeOf(csi, name);
    const linked = links.filter((link) => basename(link) === name).map(podUidOf);
    const mapped = await entriesIn(rootDir, `${BLOCK}/${name}/dev`, `${BLOCK}/publish/${name}`);
    const podUids = new Set([...linked, ...mapped.map((place) => basename(place))]);
    for (const podUid of podUids)
      volume.uses.push({ podUid, name, place: `${BLOCK}/publish/${name}/${podUid}`, isBlock: true });
    volume.stagings.push(...stagings.filter((staging) => basename(staging) === name));
    volume.blockNames.push(name);
    volume.isLeftover &&= !pods.some((pod) => podUids.has(podUidOf(pod)));
  }
}

function podUidOf(place: string): string {
  return place.split("/")[1] ?? "";
}

async function identify(rootDir: string, folders: readonly string[]): Promise<[string, CsiIdentity][]> {
  const identities = await Promise.all(folders.map((folder) => readIdentity(rootDir, folder)));
  return identities.flatMap((csi, index): [string, CsiIdentity][] => (csi ? [[folders[index] ?? "", csi]] : []));
}
