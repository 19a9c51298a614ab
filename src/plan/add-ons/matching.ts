/** Finds a pod's role in the catalogue. */
import { isOfDaemonSet, type Pod } from "../pod.ts";
import type { Site } from "../policy.ts";
import { matches, parseSelector } from "../selector.ts";
import { CATALOGUE } from "./catalogue.ts";
import type { Role, Sign } from "./entry.ts";
import { type HostMount, hostMountsOf, pathTest } from "./host-paths.ts";
import { servesNeighbour } from "./served-volumes.ts";

export interface Match {
  readonly role: Role;
  readonly sign: Sign;
  /** The host path that the sign asked for, as the pod spells it. */
  readonly path: string | undefined;
}

/** What the signs ask about, worked out once for all of them. */
interface Subject {
  readonly pod: Pod;
  readonly owner: string | undefined;
  readonly containers: readonly string[];
  /** For each image, the names by which the catalogue may know it. */
  readonly images: readonly (readonly string[])[];
  readonly mounts: readonly HostMount[];
  readonly neighbours: readonly Pod[];
}

type Test = (subject: Subject) => boolean;

interface Matcher {
  readonly role: Role;
  readonly sign: Sign;
  readonly holds: Test;
  readonly findMount: (subject: Subject) => HostMount | undefined;
}

let matchers: readonly Matcher[] | undefined;

/** The first role that fits. */
export function findRole(pod: Pod, site: Site, neighbours: readonly Pod[]): Match | undefined {
  const subject = subjectOf(pod, site, neighbours);
  const found = allMatchers().find(({ holds }) => holds(subject));
  return found && { role: found.role, sign: found.sign, path: found.findMount(subject)?.path };
}

function allMatchers(): readonly Matcher[] {
  matchers ??= CATALOGUE.flatMap(({ roles }) => roles).flatMap((role) => role.signs.map((sign) => compile(role, sign)));
  return matchers;
}

function compile(role: Role, sign: Sign): Matcher {
  const { labels, namespace, owner, containers, images, firstImage, ports, capability, mounts, without } = sign;
  const selector = parseSelector(labels ?? "");
  const [findMount, findUnwanted] = [mountFinder(mounts, sign.modes), mountFinder(without, undefined)];
  const tests: Test[] = [];
  if (owner) tests.push((subject) => subject.owner === owner);
  if (namespace) tests.push(({ pod }) => pod.namespace === namespace);
  if (sign.hostNetwork) tests.push(({ pod }) => pod.hostNetwork);
  if (labels) tests.push(({ pod }) => matches(selector, pod.labels));
  if (containers) tests.push((subject) => overlap(containers, subject.containers));
  if (images) tests.push((subject) => subject.images.some((names) => overlap(images, names)));
  if (firstImage) tests.push((subject) => overlap(firstImage, subject.images[0]));
  if (ports) tests.push(({ pod }) => overlap(ports, pod.traits?.ports));
  if (capability)
    tests.push(
      ({ pod: { traits } }) => traits?.privileged === true || overlap([capability, "ALL"], traits?.capabilities),
    );
  if (mounts) tests.push((subject) => findMount(subject) !== undefined);
  if (without) tests.push((subject) => findUnwanted(subject) === undefined);
  if (sign.servesNeighbour) tests.push(({ pod, neighbours }) => servesNeighbour(pod, neighbours));
  if (role.place.tier !== "workloads" && !role.alsoJobs) tests.push((subject) => subject.owner !== "Job");
  return { role, sign, findMount, holds: tests.reduce((all, test) => (subject) => all(subject) && test(subject)) };
}

function mountFinder(patterns: readonly string[] = [], modes: Sign["modes"]): Matcher["findMount"] {
  const tests = patterns.map(pathTest);
  return ({ mounts }) =>
    mounts.find(({ canonical, mode }) => (modes?.includes(mode) ?? true) && tests.some((test) => test(canonical)));
}

function overlap<T>(wanted: readonly T[], actual: readonly T[] | undefined): boolean {
  return actual?.some((item) => wanted.includes(item)) ?? false;
}

function subjectOf(pod: Pod, site: Site, neighbours: readonly Pod[]): Subject {
  return {
    pod,
    owner: ownerKind(pod),
    containers: pod.containers.filter(({ role }) => role !== "init").map(({ name }) => name),
    images: pod.traits?.images?.map(namesOfImage) ?? [],
    mounts: hostMountsOf(pod, site),
    neighbours,
  };
}

/** The runtime knows no owners, but DaemonSets and Jobs label their pods. */
function ownerKind(pod: Pod): string | undefined {
  if (pod.owner) return pod.owner.kind;
  if (isOfDaemonSet(pod)) return "DaemonSet";
  return pod.containers.length === 0 && "job-name" in pod.labels ? "Job" : undefined;
}

/** Some images end in their processor's name. Rancher's copies are named `mirrored-<organisation>-<image>`. */
function namesOfImage(image: string): string[] {
  const name = image.replace(/-(amd64|arm64)$/, "");
  if (!name.startsWith("mirrored-")) return [name];
  return name.split("-").map((_, index, words) => words.slice(index).join("-"));
}
