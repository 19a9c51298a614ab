/** The pods that may be in the wrong tier, and the rule that would move them. */
import { groupBy } from "./group.ts";
import { isDnsLabel } from "./labels.ts";
import { type Plan, stagedPods } from "./plan.ts";
import { type Pod, podName } from "./pod.ts";
import { type Resemblance, resemblanceOf } from "./resemblance.ts";
import { formatSelector, matches, type Selector } from "./selector.ts";
import { stableSelectors } from "./stable-labels.ts";

export interface Hint extends Resemblance {
  /** As namespace/name. */
  readonly pods: readonly string[];
  /** An entry for the configuration's `rules`. Null if no stable label tells the pods from their neighbours. */
  readonly rule: { readonly namespace: string; readonly selector: string; readonly tier: string } | null;
}

interface Suspect extends Resemblance {
  readonly pod: Pod;
}

/** The pods of a namespace that may match a selector from `stableSelectors`, whose every requirement has one value. */
type CandidatesOf = (namespace: string, selector: Selector) => readonly Pod[];

/** One for each owner, or for several that one rule covers, as during a rollout. */
export function hintsFor(plan: Plan): Hint[] {
  const suspects = plan.stages
    .flatMap(({ pods }) => pods)
    .filter(({ placement }) => placement.tier === "workloads" && !placement.isKnown)
    .flatMap(({ pod }): Suspect[] => {
      const resemblance = resemblanceOf(pod);
      return resemblance ? [{ ...resemblance, pod }] : [];
    })
    .sort((a, b) => Number(podName(a.pod) > podName(b.pod)) - Number(podName(a.pod) < podName(b.pod)));
  const tierOf = new Map(suspects.map(({ pod, tier }) => [pod, tier]));
  const everyPod = [...stagedPods(plan), ...plan.unstarted, ...(plan.spared ?? [])];
  const byOwner = groupBy(suspects, ({ pod }) => ownerOf(pod));

  const ruleOf = new Map<Pod, Hint["rule"]>();
  for (const [tier, alike] of groupBy(suspects, (suspect) => suspect.tier)) {
    const outsiders = fileByLabel(everyPod.filter((pod) => tierOf.get(pod) !== tier));
    for (const [owner, own] of groupBy(alike, ({ pod }) => ownerOf(pod))) {
      const replicas = byOwner.get(owner)?.map(({ pod }) => pod) ?? [];
      const selector = selectorFor(own[0].pod, replicas, outsiders);
      for (const { pod } of own) ruleOf.set(pod, selector ? { namespace: pod.namespace, selector, tier } : null);
    }
  }
  const hints = groupBy(suspects, ({ pod, tier }) => JSON.stringify(ruleOf.get(pod) ?? [ownerOf(pod), tier]));
  return [...hints.values()].map((covered) => {
    const [{ pod: first, tier, signs }] = covered;
    return { tier, signs, pods: covered.map(({ pod }) => podName(pod)), rule: ruleOf.get(first) ?? null };
  });
}

/** The Node owns every mirror pod. */
function ownerOf(pod: Pod): string {
  return pod.source === "api" && pod.owner ? `${pod.namespace} ${pod.owner.uid}` : podName(pod);
}

function selectorFor(pod: Pod, replicas: readonly Pod[], outsiders: CandidatesOf): string | undefined {
  if (!isDnsLabel(pod.namespace)) return undefined;
  const takesOthers = (some: Selector): boolean =>
    outsiders(pod.namespace, some).some((other) => matches(some, other.labels) && ownerOf(other) !== ownerOf(pod));
  const selector = stableSelectors(replicas).find((some) => !takesOthers(some));
  return selector && formatSelector(selector);
}

/** A selector is then tried only on the pods with its rarest label, and not on the whole node. */
function fileByLabel(pods: readonly Pod[]): CandidatesOf {
  const placeOf = (...parts: readonly (string | undefined)[]): string => JSON.stringify(parts);
  const entries = pods.flatMap((pod) =>
    Object.entries(pod.labels).map(([key, value]) => ({ pod, place: placeOf(pod.namespace, key, value) })),
  );
  const filed = groupBy(entries, ({ place }) => place);
  const podsAt = new Map([...filed].map(([place, own]) => [place, own.map(({ pod }) => pod)]));
  return (namespace, selector) =>
    selector
      .map(({ key, values }) => podsAt.get(placeOf(namespace, key, values[0])) ?? [])
      .reduce((fewest, some) => (some.length < fewest.length ? some : fewest));
}
