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
  #isUnusable = false;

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
    const { logind } = this.#ports;
    const wasUnusable = this.#isUnusable;
    if (!wasUnusable) await logind.lock();
    const limitMs = await this.#mendLimit();
    this.#isUnusable = !(await logind.canUse(limitMs));
    if (this.#isUnusable) {
      await logind.unlock();
      throw new Error(
        "logind's InhibitDelayMaxSec is infinity, with which a lock would make this systemd fail its shutdowns. Set it to 1d; kubelet-shutdown-agent doctor says where",
      );
    }
    if (wasUnusable) await logind.lock();
    return (this.#lastLimitMs = limitMs);
  }

  async #mendLimit(): Promise<number> {
    const { logind, log } = this.#ports;
    if (!this.#isUnusable) await this.#uncover();
    const limitMs = await logind.limitMs();
    if (limitMs === this.#settledLimitMs) return limitMs;
    try {
      return (this.#settledLimitMs = await this.#raise(limitMs));
    } catch (error) {
      log.warn({ error: describeError(error) }, "Could not raise logind's limit; trying again shortly");
      return limitMs;
    }
  }

  /** Whatever the settings are now, as earlier ones may have had the limit raised. */
  async #uncover(): Promise<void> {
    const { logind, log } = this.#ports;
    const file = await logind.uncoverLimit().catch(warnOf(log, "Could not look for a higher limit in logind's files"));
    if (file) log.info({ file }, "Removed the agent's limit for logind, as that file has a higher one");
  }

  async #raise(currentMs: number): Promise<number> {
    const { logind, settings, log } = this.#ports;
    const wantedMs = budgetMs(settings);
    if (currentMs >= wantedMs && (await logind.canUse(currentMs))) return currentMs;

    // Observing leaves the limit alone: a higher one can wake the kubelet's built-in feature.
    const manages = settings.manageLogindLimit && !settings.observeOnly;
    const limitMs = manages ? await logind.raiseLimit(wantedMs) : currentMs;
    if (!(await logind.canUse(limitMs))) return limitMs;
    const [limit, budget] = [limitMs, wantedMs].map(formatDuration);
    if (limitMs < currentMs && limitMs >= wantedMs) {
      log.info({ to: limit }, "Replaced logind's endless limit, which this systemd cannot use");
    } else if (limitMs >= wantedMs) {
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
