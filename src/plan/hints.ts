/** The pods that may be in the wrong tier, and the rule that would move them. */
import { isDnsLabel } from "./labels.ts";
import { type Plan, stagedPods } from "./plan.ts";
import { type Pod, podName } from "./pod.ts";
import { type Resemblance, resemblanceOf } from "./resemblance.ts";
import { formatSelector, matches } from "./selector.ts";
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

  const hints = new Map<string, Hint>();
  for (const { pod, tier, signs } of suspects) {
    const replicas = suspects.map((other) => other.pod).filter((other) => ownerOf(other) === ownerOf(pod));
    const others = everyPod.filter((other) => ownerOf(other) !== ownerOf(pod) && tierOf.get(other) !== tier);
    const selector = selectorFor(replicas, others, pod.namespace);
    const rule = selector === undefined ? null : { namespace: pod.namespace, selector, tier };
    const key = JSON.stringify(rule ?? [ownerOf(pod), tier]);
    const hint = hints.get(key) ?? { tier, signs, pods: [], rule };
    hints.set(key, { ...hint, pods: [...hint.pods, podName(pod)] });
  }
  return [...hints.values()];
}

/** The Node owns every mirror pod. */
function ownerOf(pod: Pod): string {
  return pod.source === "api" && pod.owner ? `${pod.namespace} ${pod.owner.uid}` : podName(pod);
}

function selectorFor(pods: readonly Pod[], others: readonly Pod[], namespace: string): string | undefined {
  if (!isDnsLabel(namespace)) return undefined;
  const neighbours = others.filter((other) => other.namespace === namespace);
  const selector = stableSelectors(pods).find((some) => !neighbours.some(({ labels }) => matches(some, labels)));
  return selector && formatSelector(selector);
}
