import { warnOf } from "../../base/errors.ts";
import { keepTrying } from "../../base/retry.ts";
import type { CompletionContext } from "../return-context.ts";
import { START_KUBELET } from "../return-troubles.ts";

const RETRY_INTERVAL_MS = 1000;

/** Only if an agent stopped it, or an operator has asked for it. */
export async function startKubelet({
  ports,
  keeper,
  forceStart,
  troubles,
  cutShort,
}: CompletionContext): Promise<void> {
  const { clock, kubelet, log } = ports;
  const start = async (): Promise<void> => {
    if (!forceStart && !keeper.ofThisBoot?.stoppedKubelet && !(await kubelet.awaitsComeback())) return;
    await kubelet.start();
    log.info({}, "Started the kubelet again");
  };
  if (cutShort.aborted) return;
  await keepTrying(clock, RETRY_INTERVAL_MS, cutShort, start, (error) => {
    warnOf(log, "The kubelet was not started again")(error);
    troubles?.failed(START_KUBELET, error);
  });
  troubles?.ended(START_KUBELET);
}
