import { formatDuration } from "../base/duration.ts";
import { describeError, warnOf } from "../base/errors.ts";
import type { Ports } from "../model/ports.ts";
import { budgetMs } from "../plan/budget.ts";
import { ApiWrites } from "../shutdown/api-writes.ts";

/** Keeps logind's limit up and the lock held. Every call looks afresh, so that it mends what has changed since. */
export class Arming {
  readonly #ports: Ports;
  /** The limit as it stood after the last try to raise it. Until it moves, another try is pointless. */
  #settledLimitMs: number | undefined;
  #lastLimitMs: number | undefined;

  constructor(ports: Ports) {
    this.#ports = ports;
  }

  /** What `arm` last returned, however long ago. */
  get lastLimitMs(): number | undefined {
    return this.#lastLimitMs;
  }

  /** The budget may have changed. */
  forgetLimit(): void {
    this.#settledLimitMs = undefined;
  }

  /** Returns the limit in force. Throws if the lock is not held. */
  async arm(): Promise<number> {
    await this.#ports.logind.lock();
    return (this.#lastLimitMs = await this.#mendLimit());
  }

  async #mendLimit(): Promise<number> {
    const { logind, log } = this.#ports;
    // Whatever the settings are now, as earlier ones may have had the limit raised.
    const file = await logind.uncoverLimit().catch(warnOf(log, "Could not look for a higher limit in logind's files"));
    if (file) log.info({ file }, "Removed the agent's limit for logind, as that file has a higher one");
    const limitMs = await logind.limitMs();
    if (limitMs === this.#settledLimitMs) return limitMs;
    try {
      return (this.#settledLimitMs = await this.#raise(limitMs));
    } catch (error) {
      log.warn({ error: describeError(error) }, "Could not raise logind's limit; trying again shortly");
      return limitMs;
    }
  }

  async #raise(currentMs: number): Promise<number> {
    const { logind, settings, log } = this.#ports;
    const wantedMs = budgetMs(settings);
    if (currentMs >= wantedMs) return currentMs;

    // Observing leaves the limit alone: a higher one can wake the kubelet's built-in feature.
    const manages = settings.manageLogindLimit && !settings.observeOnly;
    const limitMs = manages ? await logind.raiseLimit(wantedMs) : currentMs;
    const [limit, budget] = [limitMs, wantedMs].map(formatDuration);
    if (limitMs >= wantedMs) {
      log.info({ from: formatDuration(currentMs), to: limit }, "Raised logind's limit");
    } else {
      log.warn(
        {},
        `The shutdown needs ${budget} but logind allows ${limit}, so the pods get less time. ` +
          `Set InhibitDelayMaxSec=${Math.ceil(wantedMs / 1000)} in the last file that sets it ` +
          "(systemd-analyze cat-config systemd/logind.conf), or shorten the grace periods",
      );
    }
    return limitMs;
  }
}

/** Warns now, not in mid-shutdown, if taints are configured that these credentials cannot write. */
export async function checkTaintPermission(
  { settings, nodeApi, clock, log }: Ports,
  until: AbortSignal,
): Promise<void> {
  if (settings.taints.length + settings.taintsOnReturn.length === 0) return;
  const writes = new ApiWrites(clock, until);
  const delivery = await writes.send((signal) => nodeApi.probeTainting(signal));
  await writes.close();
  if (delivery.result !== "refused") return;
  log.warn(
    { error: delivery.problem },
    "These credentials may not taint the node, so taints and taintsOnReturn will have no effect; the shutdown still runs. " +
      "A kubelet's credentials never may: set kubeconfig to an identity that can patch nodes, or remove the two keys",
  );
}
