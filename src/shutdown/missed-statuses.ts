/** Final statuses that the API has not acknowledged: kept during the shutdown, delivered or dropped at the return. */
import { isDeepStrictEqual } from "node:util";
import type { MissedStatus } from "../model/formats.ts";
import type { Run } from "./context.ts";

const SAVE_INTERVAL_MS = 1000;

/** What an `earlier` process missed stays missed until this one has had an answer for the same pod. */
export function missedSoFar(run: Run, earlier: readonly MissedStatus[]): MissedStatus[] {
  const own = run.missedStatuses();
  const stillOpen = earlier.filter(
    ({ pod }) => run.recorder.pod(pod)?.api === "unconfirmed" && !own.some((other) => other.pod.uid === pod.uid),
  );
  return [...stillOpen, ...own];
}

/** The power may go, or the agent die, before the release. */
export async function keepMissedSaved(
  run: Run,
  earlier: readonly MissedStatus[],
  save: (missed: MissedStatus[]) => Promise<void>,
): Promise<void> {
  let saved = earlier;
  for (;;) {
    await run.ports.clock.sleep(SAVE_INTERVAL_MS, run.ended);
    if (run.ended.aborted) return;
    const missed = missedSoFar(run, earlier);
    if (!isDeepStrictEqual(missed, saved)) await save(missed);
    saved = missed;
  }
}
