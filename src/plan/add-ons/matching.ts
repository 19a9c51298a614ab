/**
 * Finds a pod's role in the catalogue. This runs for every pod before the first SIGTERM, so each sign is filed under
 * clues, one of which a pod must have to show it, and only the signs under a pod's own clues are tried.
 */
import type { Pod } from "../pod.ts";
import type { Site } from "../policy.ts";
import { parseSelector, type Selector } from "../selector.ts";
import { CATALOGUE } from "./catalogue.ts";
import type { Role, Sign } from "./entry.ts";
import { findMount, shows } from "./signs.ts";
import { type Subject, subjectOf } from "./subject.ts";

export interface Match {
  readonly role: Role;
  /** The host path that its sign asked for, as the pod spells it. */
  readonly path: string | undefined;
}

interface Candidate {
  /** Its position in the catalogue. */
  readonly rank: number;
  readonly role: Role;
  readonly sign: Sign;
  readonly selector: Selector;
}

/** A label's value, a word, or the name of a container, image or kind of owner. Clues of different sorts may collide. */
type Clue = string | typeof ANY_POD | typeof ANY_MOUNT;

const ANY_POD = Symbol("any pod");
const ANY_MOUNT = Symbol("any pod with a host path");

const CANDIDATES_BY_CLUE = fileByClue();

/** The first role that fits. */
export function findRole(pod: Pod, site: Site, neighbours: readonly Pod[]): Match | undefined {
  const subject = subjectOf(pod, site, neighbours);
  let first: Candidate | undefined;
  for (const clue of cluesOfPod(subject)) {
    const candidates = CANDIDATES_BY_CLUE.get(clue);
    first = candidates?.find((next) => next.rank < (first?.rank ?? Infinity) && fits(subject, next)) ?? first;
  }
  if (!first) return undefined;
  const { role, sign } = first;
  return { role, path: sign.mounts && findMount(subject, sign.mounts, sign.modes)?.path };
}

function fits(subject: Subject, { role, sign, selector }: Candidate): boolean {
  const mayTakeIt = subject.owner !== "Job" || role.place.tier === "workloads" || role.alsoJobs === true;
  return mayTakeIt && shows(subject, sign, selector);
}

function fileByClue(): ReadonlyMap<Clue, readonly Candidate[]> {
  const filed = new Map<Clue, Candidate[]>();
  const signs = CATALOGUE.flatMap(({ roles }) => roles).flatMap((role) => role.signs.map((sign) => ({ role, sign })));
  for (const [rank, { role, sign }] of signs.entries()) {
    const candidate = { rank, role, sign, selector: parseSelector(sign.labels ?? "") };
    for (const clue of cluesOfSign(candidate)) filed.set(clue, [...(filed.get(clue) ?? []), candidate]);
  }
  return filed;
}

function cluesOfSign({ sign, selector }: Candidate): readonly Clue[] {
  const values = selector.find(({ operator }) => operator === "In")?.values;
  const names =
    values ??
    sign.containers ??
    sign.images ??
    sign.firstImage ??
    sign.words?.map((phrase) => phrase.replace(/ .*/, ""));
  return names ?? [sign.mounts ? ANY_MOUNT : (sign.owner ?? ANY_POD)];
}

function cluesOfPod({ pod, owner, words, containers, images, mounts }: Subject): Clue[] {
  const clues: Clue[] = [...Object.values(pod.labels), ...words, ...containers, ...images, ANY_POD];
  if (owner !== undefined) clues.push(owner);
  if (mounts.length > 0) clues.push(ANY_MOUNT);
  return clues;
}
