import type { Part } from "./add-ons/entry.ts";
import { findRole } from "./add-ons/matching.ts";
import { type Pod, TIER_ANNOTATION } from "./pod.ts";
import { POD_TIERS, type PodTier, type Rule, type Site } from "./policy.ts";
import { matches } from "./selector.ts";

export type { Part };

export interface Placement {
  readonly tier: PodTier;
  /** Undefined for the tier's main part. */
  readonly part?: Part | undefined;
  /** Other pods' volumes depend on it, whatever its tier. */
  readonly servesDisks?: boolean | undefined;
  /** Not set if nothing but its priority has placed it. */
  readonly isKnown?: boolean | undefined;
  /** Completes a sentence that begins with the pod. */
  readonly reason: string;
}

/**
 * The first that applies: the pod's annotation, the configured rules in order, then what the pod is. `neighbours` are
 * the node's pods, whose volumes it may serve; that list must not be changed afterwards.
 */
export function place(pod: Pod, rules: readonly Rule[], site: Site, neighbours: readonly Pod[] = []): Placement {
  const natural = byNature(pod, site, neighbours);
  const annotated = POD_TIERS.find((tier) => tier === pod.tierAnnotation?.trim());
  if (annotated) return moved(natural, annotated, `is annotated ${TIER_ANNOTATION}`);

  const rule = rules.find((candidate) => candidate.tier && applies(candidate, pod));
  const placement = rule?.tier ? moved(natural, rule.tier, `matches rules[${rules.indexOf(rule)}]`) : natural;
  if (pod.tierAnnotation === undefined) return placement;
  return { ...placement, reason: `${placement.reason}; its ${TIER_ANNOTATION} is none of ${POD_TIERS.join(", ")}` };
}

export function applies(rule: Rule, pod: Pod): boolean {
  return (rule.namespace === undefined || rule.namespace === pod.namespace) && matches(rule.selector, pod.labels);
}

/** A part means nothing outside its own tier. */
function moved(from: Placement, tier: PodTier, reason: string): Placement {
  return {
    tier,
    part: tier === from.tier ? from.part : undefined,
    servesDisks: from.servesDisks,
    isKnown: true,
    reason,
  };
}

function byNature(pod: Pod, site: Site, neighbours: readonly Pod[]): Placement {
  const match = findRole(pod, site, neighbours);
  const listed: Placement = match
    ? { ...match.role.place, isKnown: true, reason: match.role.reason.split("{path}").join(match.path) }
    : { tier: "workloads", reason: `is a workload at priority ${pod.priority}` };
  if (pod.source === "api" || !pod.hostNetwork) return listed;

  const component = pod.labels["component"];
  return (component === undefined ? pod.name.startsWith("etcd-") : component === "etcd")
    ? moved(listed, "etcd", "is the static etcd pod")
    : moved(listed, "static", "is a static pod on the host network");
}
