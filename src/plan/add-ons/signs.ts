/** Whether a pod shows a sign. */
import { matches, type Selector } from "../selector.ts";
import type { Sign } from "./entry.ts";
import { fitsPattern, type HostMount } from "./host-paths.ts";
import { servesNeighbour } from "./served-volumes.ts";
import type { Subject } from "./subject.ts";

/** `selector` is the sign's `labels`, parsed. */
export function shows(subject: Subject, sign: Sign, selector: Selector): boolean {
  const { pod } = subject;
  return (
    (!sign.owner || sign.owner === subject.owner) &&
    (!sign.namespace || sign.namespace === pod.namespace) &&
    (!sign.hostNetwork || pod.hostNetwork) &&
    (!sign.labels || matches(selector, pod.labels)) &&
    (!sign.words || sign.words.some((phrase) => phrase.split(" ").every((word) => subject.words.has(word)))) &&
    (!sign.containers || overlap(sign.containers, subject.containers)) &&
    (!sign.images || overlap(sign.images, subject.images)) &&
    (!sign.firstImage || overlap(sign.firstImage, subject.firstImage)) &&
    (!sign.ports || overlap(sign.ports, pod.traits?.ports)) &&
    (!sign.capability || pod.traits?.privileged || overlap([sign.capability, "ALL"], pod.traits?.capabilities)) &&
    (!sign.mounts || findMount(subject, sign.mounts, sign.modes) !== undefined) &&
    (!sign.without || findMount(subject, sign.without) === undefined) &&
    (!sign.servesNeighbour || servesNeighbour(pod, subject.neighbours))
  );
}

export function findMount(
  { mounts }: Subject,
  patterns: readonly string[],
  modes?: Sign["modes"],
): HostMount | undefined {
  return mounts.find(
    ({ canonical, mode }) =>
      (modes?.includes(mode) ?? true) && patterns.some((pattern) => fitsPattern(canonical, pattern)),
  );
}

function overlap<T>(wanted: readonly T[], actual: readonly T[] | undefined): boolean {
  return actual?.some((item) => wanted.includes(item)) ?? false;
}
