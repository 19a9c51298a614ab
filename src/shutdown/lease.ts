import { describeError } from "../base/errors.ts";
import type { Ports } from "../model/ports.ts";

const LEASE_INTERVAL_MS = 10_000;

/** Without a heartbeat the controller would declare the node unreachable while its pods are still stopping. */
export async function keepLease(ports: Ports, ended: AbortSignal): Promise<void> {
  while (!ended.aborted) {
    await ports.nodeApi.renewLease(ended).catch((error: unknown) => {
      if (!ended.aborted) ports.log.warn({ error: describeError(error) }, "The node's lease was not renewed");
    });
    await ports.clock.sleep(LEASE_INTERVAL_MS, ended);
  }
}
