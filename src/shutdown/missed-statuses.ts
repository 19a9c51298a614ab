/** Final statuses that the API has not acknowledged: kept during the shutdown, delivered or dropped at the return. */
import { isDeepStrictEqual } from "node:util";
import type { MissedStatus, ShutdownRecord } from "../state/formats.ts";
import { ApiWrites } from "./api-writes.ts";
import { endsWithin } from "./clock.ts";
import { warnOf } from "./errors.ts";
import { holdRecoveryBack } from "./fence.ts";
import type { World } from "./ports.ts";
import { recordEnd } from "./record-end.ts";
import type { Run } from "./run.ts";

const SAVE_INTERVAL_MS = 1000;
/** The longest that the kubelet's start waits for them. */
export const DELIVERY_CAP_MS = 5000;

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
    await run.world.clock.sleep(SAVE_INTERVAL_MS, run.ended);
    if (run.ended.aborted) return;
    const missed = missedSoFar(run, earlier);
    if (!isDeepStrictEqual(missed, saved)) await save(missed);
    saved = missed;
  }
}

/**
 * Delivers the final statuses that the API missed, but only if the kubelet has not run since, and drops the rest:
 * once it has, a pod may be healthy again, and a late Failed would kill it. Never rejects.
 */
export async function deliverMissedStatuses(world: World, record: ShutdownRecord, until: AbortSignal): Promise<void> {
  const { clock, kubelet, log, site } = world;
  const writes = new ApiWrites(clock, until);
  let delivered = 0;
  const deliver = async (): Promise<void> => {
    await holdRecoveryBack(world, DELIVERY_CAP_MS);
    const { lastStartMs } = await kubelet.state();
    if (lastStartMs !== undefined && (record.bootId !== site.bootId || lastStartMs > record.startMs)) return;
    await Promise.all(
      record.missed.map(async ({ pod, end }) => {
        const delivery = await writes.send((signal) => recordEnd(world, pod, end, signal));
        if (!("problem" in delivery)) delivered++;
      }),
    );
  };
  await endsWithin(clock, DELIVERY_CAP_MS, deliver().catch(warnOf(log, "Handling missed statuses failed")), until);
  await writes.close();
  if (until.aborted) return;
  log.info({ delivered, dropped: record.missed.length - delivered }, "Handled the statuses that the API had missed");
}
