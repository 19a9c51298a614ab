import type { Ports } from "../model/ports.ts";
import { backendsAmong, type ClusterView } from "../plan/in-place.ts";
import type { Pod } from "../plan/pod.ts";

export interface Outlook {
  /** What is known by now. Until the API has answered, that is the webhooks as last read. */
  view(): ClusterView;
  /** Never rejects. */
  readonly settled: Promise<void>;
}

/** Reads what decides which of `pods` restart in place. The other nodes matter only if a webhook is served from this one. */
export function lookAround(
  { clusterApi, webhooks }: Pick<Ports, "clusterApi" | "webhooks">,
  pods: Promise<readonly Pod[]>,
  signal: AbortSignal,
): Outlook {
  let peers: ClusterView["peers"];
  const read = async (): Promise<void> => {
    const fresh = await clusterApi.webhooks(signal).catch(() => undefined);
    if (fresh) webhooks.replaceAll(fresh);
    if (backendsAmong(await pods, webhooks.all()).length > 0) peers = await clusterApi.peers(signal);
  };
  return { view: () => ({ webhooks: webhooks.all(), peers }), settled: read().catch(() => undefined) };
}
