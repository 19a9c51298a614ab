import { warnOf } from "../../base/errors.ts";
import { keepTrying } from "../../base/retry.ts";
import type { CompletionContext } from "../return-context.ts";

const RETRY_INTERVAL_MS = 1000;

/** Only if an agent stopped it, or an operator has asked for it. */
export async function startKubelet({ ports, keeper, forceStart, cutShort }: CompletionContext): Promise<void> {
  const { clock, kubelet, log } = ports;
  const start = async (): Promise<void> => {
    if (!forceStart && !keeper.ofThisBoot?.stoppedKubelet && !(await kubelet.awaitsComeback())) return;
    await kubelet.start();
    log.info({}, "Started the kubelet again");
  };
  if (cutShort.aborted) return;
  await keepTrying(clock, RETRY_INTERVAL_MS, cutShort, start, warnOf(log, "The kubelet was not started again"));
}
