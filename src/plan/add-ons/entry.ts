/** The form of the catalogue's data. `docs/add-ons.md` is generated from it. */
import type { PodTier } from "../policy.ts";
import type { MountMode } from "../traits.ts";

/** Some of a tier's pods, which stop before the rest of it if `order` is negative, and else after. */
export interface Part {
  readonly name: string;
  readonly order: number;
}

/** Begins a path that is within the kubelet's root folder, wherever that is. */
export const KUBELET = "<kubelet>";

/** One way to know a pod. Every field that is set must hold, and a list holds if any of its items does. */
export interface Sign {
  /** A selector, as `kubectl get -l` takes it. */
  readonly labels?: string;
  readonly namespace?: string;
  /** Phrases, all of whose words are among those of its name, its namespace and its labels for app and component. */
  readonly words?: readonly string[];
  /** The kind of its controller. */
  readonly owner?: string;
  /** Names of main containers or sidecars. */
  readonly containers?: readonly string[];
  /** As `Traits.images` has them. */
  readonly images?: readonly string[];
  /** The same, of the first container only: for a program that is also other pods' sidecar. */
  readonly firstImage?: readonly string[];
  readonly ports?: readonly number[];
  /** A privileged pod has them all. */
  readonly capability?: string;
  /** Never holds for a pod that only the runtime knows. */
  readonly hostNetwork?: true;
  /** Host paths. A leading `**` stands for any folder, and a trailing one also takes in what is below. */
  readonly mounts?: readonly string[];
  /** The ways in which that path may be mounted. */
  readonly modes?: readonly MountMode[];
  /** Host paths that it must not mount. */
  readonly without?: readonly string[];
  /** Another pod of the node has an inline volume that names it as the server. */
  readonly servesNeighbour?: true;
}

export interface Place {
  readonly tier: PodTier;
  readonly part?: Part;
  /** Other pods' volumes depend on it. */
  readonly servesDisks?: true;
}

/** One kind of an add-on's pods. */
export interface Role {
  readonly pods: string;
  /** Any one is enough. At least one should need no traits, which a pod that only the runtime knows lacks. */
  readonly signs: readonly Sign[];
  readonly place: Place;
  /** Completes a sentence that begins with the pod. `{path}` stands for the host path that matched. */
  readonly reason: string;
  /** A Job's pod often has the image or labels of the daemon that it sets up, so it stays a workload without this. */
  readonly alsoJobs?: true;
}

export interface AddOn {
  readonly name: string;
  /** Why its pods stop where they do, if their reasons do not say it all. */
  readonly note?: string;
  readonly roles: readonly Role[];
  /** Its CSI driver, if its volumes have to be detached before it stops, even when the whole cluster goes down. */
  readonly detachingDriver?: string;
  /** The paths that were read, by GitHub repository. One on another branch than the default begins `branch:`. */
  readonly sources: Readonly<Record<string, readonly string[]>>;
  /** The add-on itself, and not a pod shaped like it, has been through a shutdown. */
  readonly runForReal: boolean;
}
