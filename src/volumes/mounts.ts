import { readFile, realpath } from "node:fs/promises";
import type { Volumes } from "../shutdown/ports.ts";

/** Volume plugins whose data lives and dies with this node. */
const NODE_LOCAL =
  /^pods\/[^/]+\/volumes\/kubernetes\.io~(empty-dir|configmap|secret|projected|downward-api|local-volume)\//;
const VOLUME = /^(pods\/[^/]+\/volumes|plugins\/kubernetes\.io)\//;

/** The mount points in `mountinfo` that keep shared storage open: a pod's own, and the node's staging mounts. */
export function sharedVolumeMounts(mountinfo: string, kubeletRootDir: string): string[] {
  const prefix = `${kubeletRootDir.replace(/\/+$/, "")}/`;
  return mountinfo
    .split("\n")
    .map((line) =>
      (line.split(" ")[4] ?? "").replace(/\\([0-7]{3})/g, (_, octal: string) =>
        String.fromCharCode(parseInt(octal, 8)),
      ),
    )
    .filter((path) => {
      const inside = path.slice(prefix.length);
      return path.startsWith(prefix) && VOLUME.test(inside) && !NODE_LOCAL.test(inside);
    });
}

export function hostVolumes(kubeletRootDir: string): Volumes {
  return {
    // The mount table shows real paths, and the kubelet's folder is often a link to a larger disk.
    stillMounted: async () =>
      sharedVolumeMounts(await readFile("/proc/self/mountinfo", "utf8"), await realpath(kubeletRootDir)),
  };
}
