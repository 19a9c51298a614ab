import { childAbort } from "../base/abort.ts";
import type { Ports } from "../model/ports.ts";
import { canRestartInPlace } from "../plan/in-place.ts";

export const INTERVAL_MS = 15 * 60_000;
const SHORTEST_GAP_MS = 60_000;
/** An installer creates a webhook's configuration just after its backend. */
const SETTLE_MS = 5000;

/**
 * Keeps the webhooks read, for a shutdown without the API: now and then, and soon after a pod has arrived that could
 * serve one. A shutdown with the API reads them afresh.
 */
export async function keepWebhooksRead({ clock, clusterApi, webhooks, pods }: Ports, stop: AbortSignal): Promise<void> {
  let wasForbidden = false;
  while (!stop.aborted) {
    const known = new Set(pods.all().map(({ uid }) => uid));
    const due = childAbort(stop);
    const unsubscribe = pods.onChange((pod) => {
      if (!known.has(pod.uid) && canRestartInPlace(pod))
        void clock.sleep(SETTLE_MS, due.signal).then(() => due.abort());
      known.add(pod.uid);
    });
    try {
      const fresh = await clusterApi.webhooks(stop);
      // An API server that has only just started forbids what it will soon allow, so it takes two refusals to forget.
      if (fresh || wasForbidden) webhooks.replaceAll(fresh ?? []);
      else if (webhooks.all().length > 0) due.abort();
      wasForbidden = !fresh;
    } catch {
      due.abort();
    }
    await Promise.all([clock.sleep(SHORTEST_GAP_MS, stop), clock.sleep(INTERVAL_MS, due.signal)]);
    unsubscribe();
    due.abort();
  }
}
