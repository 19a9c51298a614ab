/**
 * Where the kubelet keeps its records of volumes. Places are relative to its folder. Nothing here looks at or into a
 * mount point: on dead network storage that would block for good.
 */
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { fieldsOf, textOf } from "../base/untrusted.ts";
import { isWithin } from "../host/mounts.ts";
import type { CsiName } from "../model/volume-id.ts";

export const CSI = "kubernetes.io~csi";
export const STAGING = "plugins/kubernetes.io/csi";
export const BLOCK = `${STAGING}/volumeDevices`;
export const DATA_FILE = "vol_data.json";

export interface CsiIdentity extends CsiName {
  /** Declared in a pod's spec. It is never attached, and many may show one folder of the host. */
  readonly isInline?: boolean;
}

/** One pod's view of a volume. */
export interface Use {
  readonly podUid: string;
  /** Two PersistentVolumes may have one handle, so a volume's uses can differ in this. */
  readonly name: string;
  /** Where the driver publishes it. */
  readonly place: string;
  readonly isBlock?: boolean;
}

export function subPathFolder({ podUid, name }: Use): string {
  return `pods/${podUid}/volume-subpaths/${name}`;
}

/** The kubelet's own bind mount of a raw block device, over which it lays a loop device. */
export function blockMapOf({ podUid, name }: Use): string {
  return `${BLOCK}/${name}/dev/${podUid}`;
}

/** By this link a kubelet that starts finds a raw block volume. */
export function blockLinkOf({ podUid, name }: Use): string {
  return `pods/${podUid}/volumeDevices/${CSI}/${name}`;
}

/** Whether `place` is where the kubelet mounts a CSI volume of that name for some pod. */
export function isPodMountOf(place: string, name: string): boolean {
  const [top, , ...rest] = place.split("/");
  return top === "pods" && isWithin(rest.join("/"), `volumes/${CSI}/${name}`);
}

/** Any failure but absence is thrown: a pod that is overlooked might still use a volume. */
export async function entriesIn(rootDir: string, ...parents: readonly string[]): Promise<string[]> {
  const listings = parents.map(async (parent) => {
    const names = await readdir(join(rootDir, parent)).catch(ignoring("ENOENT", "ENOTDIR"));
    return (names ?? []).map((name) => `${parent}/${name}`);
  });
  return (await Promise.all(listings)).flat();
}

export async function readIdentity(rootDir: string, folder: string): Promise<CsiIdentity | undefined> {
  try {
    const data = fieldsOf(JSON.parse(await readFile(join(rootDir, folder, DATA_FILE), "utf8")));
    const [driver, handle] = [textOf(data["driverName"]), textOf(data["volumeHandle"])];
    const isInline = data["volumeLifecycleMode"] === "Ephemeral";
    return driver === undefined || handle === undefined ? undefined : { driver, handle, isInline };
  } catch {
    return undefined;
  }
}

export function ignoring(...codes: readonly string[]): (error: NodeJS.ErrnoException) => undefined {
  return (error) => {
    if (!codes.includes(error.code ?? "")) throw error;
  };
}
