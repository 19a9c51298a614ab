/**
 * Which pods restart in place. They get no terminal phase, so the kubelet starts the same pod at boot, and nothing has
 * to be created, admitted or scheduled for that.
 */
import { canTake, type Peer } from "./peers.ts";
import { applies, place } from "./placement.ts";
import { IN_PLACE_ANNOTATION, isOfDaemonSet, type Pod } from "./pod.ts";
import type { Policy, Rule, Site } from "./policy.ts";
import { mayJudge, serves, type Webhook, webhookInOwnWay } from "./webhooks.ts";
import type { WholeCluster } from "./whole-cluster.ts";

/** What the reader role shows, and what has been declared. */
export interface ClusterView {
  readonly webhooks: readonly Webhook[];
  /** Undefined if they are not known, which counts as none. */
  readonly peers?: readonly Peer[] | undefined;
  /** Set in a cluster shutdown. */
  readonly whole?: WholeCluster | undefined;
  /** The only API server stops with this node's kubelet, so no pod can be ended for good, whatever is wished. */
  readonly loneServer?: boolean | undefined;
}

export const NOTHING_SEEN: ClusterView = { webhooks: [] };

export interface InPlace {
  /** Completes a sentence that begins with the pod. */
  readonly reason: string;
  /** Its own webhook would keep it from turning Ready again, so it must go on looking Ready. */
  readonly staysReady?: boolean;
}

export type InPlaceOf = (pod: Pod) => InPlace | undefined;

/** The answer also holds for a pod that arrives after `pods` were listed. */
export function decideInPlace(pods: readonly Pod[], policy: Policy, site: Site, cluster: ClusterView): InPlaceOf {
  const { whole } = cluster;
  // A peer that seems to stay in a cluster shutdown may only be late, so nothing that the way back needs may count on it.
  const usual = inAnyShutdown(pods, policy, site, whole ? { ...cluster, peers: [] } : cluster);
  if (cluster.loneServer)
    return (pod) =>
      usual(pod) ?? (canRestartInPlace(pod) ? { reason: "goes down with the only API server" } : undefined);
  if (!whole?.keepsPods) return usual;
  const mustDetach = new Set(whole.mustDetach);
  const stays = (pod: Pod): boolean => canRestartInPlace(pod) && !mustDetach.has(pod.runtimeUid);
  return (pod) => usual(pod) ?? (stays(pod) ? { reason: "goes down with the whole cluster" } : undefined);
}

function inAnyShutdown(pods: readonly Pod[], policy: Policy, site: Site, cluster: ClusterView): InPlaceOf {
  const backends = backendsAmong(pods, cluster.webhooks);
  const hasBackendThatStays = backends.some((pod) => webhookNeed(pod, backends, cluster));
  const servedHere = cluster.webhooks.filter((webhook) => backends.some((pod) => serves(pod, webhook)));
  return (pod) => {
    if (!canRestartInPlace(pod)) return undefined;
    const wish = wishFor(pod, policy.rules);
    if (wish?.wanted === false) return undefined;
    const need = webhookNeed(pod, backends, cluster);
    if (wish) return { ...need, reason: wish.reason };
    if (need) return need;

    const { tier } = place(pod, policy.rules, site, pods);
    if (tier === "workloads") return undefined;
    if (isOfDaemonSet(pod)) return { reason: `is a DaemonSet's pod in the ${tier} tier` };
    const isJudgedHere = servedHere.some(
      (webhook) => mayJudge(webhook, "creation", pod) || mayJudge(webhook, "binding", pod),
    );
    if (!(hasBackendThatStays || isJudgedHere) || canMove(pod, cluster)) return undefined;
    return { reason: `is a ${tier} pod that a webhook here may need, and no other node is known to take it` };
  };
}

export function backendsAmong(pods: readonly Pod[], webhooks: readonly Webhook[]): Pod[] {
  return pods.filter(
    (pod) => pod.source === "api" && !pod.terminal && webhooks.some((webhook) => serves(pod, webhook)),
  );
}

/** A static pod needs none of this: the kubelet starts it from its file, whatever its mirror says. */
export function canRestartInPlace(pod: Pod): boolean {
  if (pod.source !== "api" || pod.terminal || pod.deleting) return false;
  const mains = pod.containers.filter(({ role }) => role === "main");
  return mains.length > 0 ? mains.every(({ restartPolicy }) => restartPolicy === "Always") : isOfDaemonSet(pod);
}

/** What the operator has asked for. The annotation outranks the rules. */
export function wishFor(pod: Pod, rules: readonly Rule[]): { wanted: boolean; reason: string } | undefined {
  if (pod.restartInPlace !== undefined)
    return { wanted: pod.restartInPlace, reason: `is annotated ${IN_PLACE_ANNOTATION}` };
  const index = rules.findIndex((rule) => rule.restartInPlace !== undefined && applies(rule, pod));
  return index < 0 ? undefined : { wanted: rules[index]?.restartInPlace === true, reason: `matches rules[${index}]` };
}

/** Why ending this pod for good could lock the cluster up, if it could. */
export function webhookNeed(pod: Pod, backends: readonly Pod[], cluster: ClusterView): InPlace | undefined {
  const own = cluster.webhooks.filter((webhook) => serves(pod, webhook));
  // Any other pod gets a new address at boot, and would be locked out without the agent too.
  const ofReadiness = own.find((webhook) => pod.hostNetwork && mayJudge(webhook, "readiness", pod));
  if (ofReadiness)
    return {
      reason: `serves the webhook ${ofReadiness.name}, which could block its own pod from becoming Ready`,
      staysReady: true,
    };

  const ofReplacement = webhookInOwnWay(pod, backends, cluster.webhooks);
  if (ofReplacement) return { reason: `serves the webhook ${ofReplacement.name}, which its replacement may need` };

  const ofNodes = own.find(({ judges }) => judges.includes("node"));
  if (!ofNodes || canMove(pod, cluster)) return undefined;
  return {
    reason: `serves the webhook ${ofNodes.name}, which the uncordon needs, and no other node is known to take it`,
  };
}

function canMove(pod: Pod, { peers = [] }: ClusterView): boolean {
  return peers.some((peer) => canTake(peer, pod));
}
