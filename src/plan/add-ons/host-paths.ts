import { posix } from "node:path";
import type { Pod } from "../pod.ts";
import type { Site } from "../policy.ts";
import type { MountMode } from "../traits.ts";
import { KUBELET } from "./entry.ts";

export interface HostMount {
  /** As the pod spells it. */
  readonly path: string;
  /** As the catalogue spells it. */
  readonly canonical: string;
  readonly mode: MountMode;
}

export function hostMountsOf({ hostPaths, traits }: Pod, { kubeletRootDir }: Site): HostMount[] {
  if (hostPaths.length === 0) return [];
  const root = plain(kubeletRootDir);
  return hostPaths.map((path) => {
    const spelled = plain(path);
    return {
      path,
      canonical: isWithin(spelled, root) ? KUBELET + spelled.slice(root.length) : spelled,
      mode: traits?.mounts?.find((mount) => mount.path === path)?.mode ?? "writes",
    };
  });
}

/** `pattern` is one of `Sign.mounts`. */
export function fitsPattern(canonical: string, pattern: string): boolean {
  if (pattern.startsWith("**/")) return canonical.endsWith(pattern.slice(2));
  return pattern.endsWith("/**") ? isWithin(canonical, pattern.slice(0, -3)) : canonical === pattern;
}

/** `/var/run` is a link to `/run`, and a runtime may report either. */
function plain(path: string): string {
  return posix.normalize(path).replace(/^\/var(?=\/run\/)|\/$/g, "");
}

function isWithin(path: string, folder: string): boolean {
  return path.startsWith(folder) && (path.length === folder.length || path[folder.length] === "/");
}
