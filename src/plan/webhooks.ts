/** Which admission webhooks a pod serves, and which stand in its way back. */
import type { Pod } from "./pod.ts";
import { matches, type Selector } from "./selector.ts";

/** "readiness": the writes by which a pod gets back into its Service. */
export const JUDGED = ["creation", "binding", "readiness", "node"] as const;
export type Judged = (typeof JUDGED)[number];

/** The one label that every namespace has. The agent may not read the others. */
const NAMESPACE_NAME = "kubernetes.io/metadata.name";
const LOOPBACK = /^(localhost|127\..*|::1)$/;

/** A webhook that fails closed: while it does not answer, the API refuses all that it judges. */
export interface Webhook {
  readonly name: string;
  readonly judges: readonly Judged[];
  readonly namespaceSelector: Selector;
  readonly objectSelector: Selector;
  /** The pods of its Service, or the address in its URL. */
  readonly backend:
    { readonly namespace: string; readonly selector: Selector } | { readonly host: string; readonly port: number };
}

export function serves(pod: Pod, { backend }: Webhook): boolean {
  if ("namespace" in backend) return pod.namespace === backend.namespace && matches(backend.selector, pod.labels);
  if (!pod.hostNetwork && pod.ip === backend.host) return true;
  const { ip, ports = [] } = pod.onHost ?? {};
  const isThisHost = ip !== undefined && (ip === backend.host || LOOPBACK.test(backend.host));
  return isThisHost && (ports.length === 0 || ports.includes(backend.port));
}

/** What cannot be seen, such as a namespace's labels or a match condition, counts as a match. */
export function mayJudge(webhook: Webhook, what: Exclude<Judged, "node">, pod: Pod): boolean {
  const byName = webhook.namespaceSelector.filter(({ key }) => key === NAMESPACE_NAME);
  // A Binding and an EndpointSlice do not carry the pod's labels.
  const labelSets = { creation: [pod.labels], binding: [{}], readiness: [pod.labels, {}] }[what];
  return (
    webhook.judges.includes(what) &&
    matches(byName, { [NAMESPACE_NAME]: pod.namespace }) &&
    labelSets.some((labels) => matches(webhook.objectSelector, labels))
  );
}

/**
 * A webhook of `pod` without which no replacement of `pod` can be made: it judges that itself, or judges the
 * replacement of a backend among `pods` that does.
 */
export function webhookInOwnWay(pod: Pod, pods: readonly Pod[], webhooks: readonly Webhook[]): Webhook | undefined {
  if (!webhooks.some((webhook) => serves(pod, webhook))) return undefined;
  const needed = new Set([pod]);
  const unmet = new Set(webhooks);
  for (const waiting of needed) {
    for (const webhook of unmet) {
      if (!mayJudge(webhook, "creation", waiting) && !mayJudge(webhook, "binding", waiting)) continue;
      if (serves(pod, webhook)) return webhook;
      unmet.delete(webhook);
      for (const backend of pods) if (serves(backend, webhook)) needed.add(backend);
    }
  }
  return undefined;
}
