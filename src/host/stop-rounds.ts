/** The retrying and confirming that every way to stop a kubelet shares. */
import { type Clock, poll } from "../base/clock.ts";
import { retry } from "../base/retry.ts";

const STOP_PATIENCE_MS = 2000;
const ROUNDS = 4;

export interface Round {
  /** 0 in the first. */
  readonly retries: number;
  /** A rejection handler. It keeps the failure as the cause, in case the stop is never confirmed. */
  readonly failed: (error: unknown) => undefined;
  readonly unconfirmed: () => Error;
}

export interface WayToStop {
  /** Once a round, before the wait. */
  act(round: Round): Promise<void>;
  /** Asked until it holds or the round's patience is over. To throw ends the round at once. */
  isStopped(round: Round): Promise<boolean>;
  unconfirmed(cause: unknown): Error;
  /** After a wait in vain: an error that says more than `unconfirmed`, if there is one. */
  diagnose?(): Promise<Error | undefined>;
  /** Can shorten the first round, but not lengthen it. */
  readonly firstPatienceMs?: number | undefined;
}

/**
 * Resolves only once the stop is confirmed, and begins no round after `ended`. A call that fails is tried again: giving
 * up here would cost every pod its shutdown.
 */
export async function stopInRounds(clock: Clock, ended: AbortSignal, way: WayToStop): Promise<void> {
  let cause: unknown;
  const failed = (error: unknown): undefined => void (cause = error);
  const unconfirmed = (): Error => way.unconfirmed(cause);
  if (ended.aborted) throw unconfirmed();
  await retry(clock, { signal: ended, tries: ROUNDS }, async (retries) => {
    const round = { retries, failed, unconfirmed };
    await way.act(round);
    const patienceMs = retries === 0 ? Math.min(way.firstPatienceMs ?? Infinity, STOP_PATIENCE_MS) : STOP_PATIENCE_MS;
    if (!(await poll(clock, patienceMs, () => way.isStopped(round)))) throw (await way.diagnose?.()) ?? unconfirmed();
  });
}
