import { createHash } from "node:crypto";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { MountTable } from "../../../src/host/mounts.ts";
import { HostVolumes } from "../../../src/volumes/host-volumes.ts";
import { scratchFolder } from "../support/temporary.ts";

export const { signal } = new AbortController();
export const stagingOf = (handle) =>
  `plugins/kubernetes.io/csi/d/${createHash("sha256").update(handle).digest("hex")}/globalmount`;
export const STAGING = stagingOf("h");
export const ID = "kubernetes.io/csi/d^h";
export const targetOf = (pod, name = "pv") => `pods/${pod}/volumes/kubernetes.io~csi/${name}/mount`;

const escape = (path) => path.replace(/[ \t\n\\]/g, (c) => `\\${c.charCodeAt(0).toString(8).padStart(3, "0")}`);
export const line = (path, { device = "7:0", root = "/", tags = "shared:1 ", source = "/dev/disk" } = {}) =>
  `1 2 ${device} ${escape(root)} ${escape(path)} rw ${tags}- ext4 ${source} rw\n`;

/**
 * A kubelet's folder on disk, with a mount table and a driver that exist only here. A mount that `sticks` survives its
 * unmount, and one that is `seenBy` a process is hidden from PID 1. `beforeStep` may throw, as a crash would.
 */
export function kubeletFolder({ devices = {}, beforeStep = () => {}, afterUnstage = () => {} } = {}) {
  const root = scratchFolder();
  const mounts = new Map([]);
  const calls = [];
  const undo = (what, path) => {
    beforeStep();
    calls.push(`${what} ${path.slice(root.length + 1)}`);
    if (!mounts.get(path)?.sticks) mounts.delete(path);
  };
  const tableOf = (pid) =>
    [["/", { device: "8:1", source: "/dev/root" }], ...mounts]
      .filter(([, options]) => [undefined, pid].includes(options?.seenBy))
      .map((mount) => line(...mount))
      .join("");
  const volumes = new HostVolumes({
    kubeletRootDir: root,
    drivers: {
      async unpublish(_, path) {
        undo("unpublish", path);
        if (path.includes("/publish/") && !mounts.has(path)) rmSync(path, { force: true });
      },
      unstage: async (_, path) => (undo("unstage", path), afterUnstage()),
    },
    devices: {
      detachLoopsOver: async (place) => void (beforeStep(), calls.push(`detach loop ${place}`)),
      namesBehind: async () => [],
      ...devices,
    },
    mountTable: async () => new MountTable(tableOf(undefined), root),
    otherMountTables: async () => [{ pid: 77, mountinfo: tableOf(77) }],
    unmount: async ({ path, seenBy }) => undo(seenBy ? `unmount in ${seenBy}` : "unmount", path),
  });
  const mount = (place, options?) => mounts.set(place.startsWith("/") ? place : join(root, place), options);
  const record = (place, data = JSON.stringify({ driverName: "d", volumeHandle: "h" })) => {
    mkdirSync(join(root, place), { recursive: true });
    writeFileSync(join(root, dirname(place), "vol_data.json"), data);
  };
  const csi = (place, options?) => (record(place), mount(place, options));
  return { root, calls, mounts, volumes, mount, record, csi };
}

export async function release(volume) {
  for (const uid of volume.podUids) await volume.unpublish(uid, signal);
  await volume.unstage(signal);
  await volume.forget();
}
