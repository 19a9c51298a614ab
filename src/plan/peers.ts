import { isOfDaemonSet, type Pod } from "./pod.ts";
import { matches } from "./selector.ts";
import { isTolerated, type Taint } from "./taints.ts";

/** Stands for a node's name among its labels. No label can have this key. */
export const NODE_NAME = "(name)";
const ALIKE_ON_MOST_NODES = /^(beta\.)?kubernetes\.io\/(os|arch)$/;

/** Another node that is in service. */
export interface Peer {
  readonly name: string;
  /** Undefined if its Node may not be read. A cordon counts as a taint. */
  readonly node?: { readonly labels: Readonly<Record<string, string>>; readonly taints: readonly Taint[] } | undefined;
}

/** Whether the pod's replacement could be scheduled there. A peer that cannot be read is taken to have no special label. */
export function canTake({ name, node }: Peer, pod: Pod): boolean {
  if (isOfDaemonSet(pod) || pod.owner === undefined) return false;
  const labels = { ...(node?.labels ?? { "kubernetes.io/hostname": name }), [NODE_NAME]: name };
  const terms = (pod.nodeTerms ?? [[]]).map((term) => term.filter(({ key }) => node || !ALIKE_ON_MOST_NODES.test(key)));
  const barriers = (node?.taints ?? []).filter(({ effect }) => effect !== "PreferNoSchedule");
  return terms.some((term) => matches(term, labels)) && barriers.every((taint) => isTolerated(taint, pod.tolerations));
}
