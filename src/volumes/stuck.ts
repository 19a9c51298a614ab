/** What a shutdown would not release, as far as that can be known beforehand. */
import { type KubeletHeld, type Pod, podName } from "../plan/pod.ts";
import { type FoundVolume, whyInTreeStays } from "./find-volumes.ts";

export interface Stuck {
  readonly kind: "volume" | "device";
  /** Its name, its pods and the reason. */
  readonly description: string;
}

/** `volumes` are those on the node, and alone show what is behind a claim. */
export function findStuck(pods: readonly Pod[], volumes: readonly FoundVolume[]): Stuck[] {
  const unreleasable = volumes.filter((volume) => volume.kind === "unreleasable");
  const mounted = unreleasable.map(({ name, uses, why }): Stuck => {
    const users = pods.filter(({ runtimeUid }) => uses.some(({ podUid }) => podUid === runtimeUid)).map(podName);
    return { kind: "volume", description: `${name}${users.length > 0 ? ` of ${users.join(" and ")}` : ""} (${why})` };
  });
  const isMounted = (pod: Pod, held: KubeletHeld): boolean =>
    held.kind !== "resourceClaim" &&
    unreleasable.some(({ uses }) => uses.some(({ podUid, name }) => podUid === pod.runtimeUid && name === held.name));
  const declared = pods
    .filter(({ terminal }) => !terminal)
    .flatMap((pod) =>
      (pod.kubeletHeld ?? []).filter((held) => !isMounted(pod, held)).map((held) => describe(pod, held)),
    );
  return [...mounted, ...declared];
}

function describe(pod: Pod, { kind, name }: KubeletHeld): Stuck {
  const isDevice = kind === "resourceClaim";
  const why = isDevice ? "it is a resource claim, whose devices only the kubelet can unprepare" : whyInTreeStays(kind);
  return { kind: isDevice ? "device" : "volume", description: `${name} of ${podName(pod)} (${why})` };
}
