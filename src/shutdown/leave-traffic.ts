/** What a pod waits for between its withdrawal and its stop. */
import type { Container } from "../model/ports.ts";
import type { Pod } from "../plan/pod.ts";
import { shortCapMs } from "./api-writes.ts";
import type { ShutdownContext } from "./context.ts";
import { latestBeginMs, type Turn } from "./turn.ts";
import type { Withdrawal } from "./withdraw.ts";

/** However much time a tier has to spare, a slow API or controller gets no more of it. */
const LONGEST_WAIT_MS = 10_000;

/**
 * Any pod waits the short cap for the API's answer. A ready one also waits, in time that its grace does not need, for the
 * withdrawals ahead of it and for the proxies. Resolves with the time of the answer, or at which the wait for it ran out.
 */
export async function leaveTraffic(
  context: ShutdownContext,
  pod: Pod,
  running: readonly Container[],
  withdrawal: Withdrawal,
  turn: Turn,
): Promise<number> {
  const { ports, record, writes, ended } = context;
  const { clock } = ports;
  const spareEndMs = Math.min(latestBeginMs(pod, turn), turn.lastWithdrawalMs, clock.nowMs() + LONGEST_WAIT_MS);
  const isServing = pod.ready && running.length > 0;
  if (isServing) await writes.whileAnswering(withdrawal.begun, spareEndMs - shortCapMs(record), ended);

  let isConfirmed = false;
  await writes.brieflyBy(
    withdrawal.confirmed.then((confirmed) => (isConfirmed = confirmed)),
    turn.lastWithdrawalMs,
  );
  const answeredAtMs = clock.nowMs();
  if (isServing && isConfirmed && answeredAtMs < spareEndMs)
    await turn.traffic?.drained(pod, Math.min(...running.map(sleepMsOf)), spareEndMs);
  return answeredAtMs;
}

function sleepMsOf({ preStop }: Container): number {
  return preStop?.kind === "sleep" ? preStop.ms : 0;
}
