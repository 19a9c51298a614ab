import { endsWithin } from "../base/clock.ts";
import { warnOf } from "../base/errors.ts";
import type { ShutdownRecord } from "../model/formats.ts";
import type { Ports } from "../model/ports.ts";
import { ApiWrites } from "../shutdown/api-writes.ts";
import { holdRecoveryBack } from "../shutdown/fence.ts";
import { confirmKubeletStopped, recordEnd } from "../shutdown/final-status.ts";
import { freeButListed } from "../shutdown/release-volumes.ts";

/** The longest that the kubelet's start waits for them. */
export const DELIVERY_CAP_MS = 5000;

/**
 * Tells the API of the released volumes that it has not heard of, if the kubelet has not run since. The kubelet would
 * do so some seconds after its start, but a shutdown before then would find no trace of them. Never rejects.
 */
export async function deliverMissedDelistings(ports: Ports, record: ShutdownRecord, until: AbortSignal): Promise<void> {
  const { clock, journal, log, nodeApi, volumes } = ports;
  const entries = journal.read().filter((entry) => entry.kind === "volume");
  const reports = [...new Map(entries.map(({ report }) => [report.id, report])).values()];
  if (freeButListed(reports, []).length === 0) return;

  const writes = new ApiWrites(clock, until);
  const deliver = async (): Promise<void> => {
    await holdRecoveryBack(ports, DELIVERY_CAP_MS);
    const ids = freeButListed(reports, await volumes.list());
    if (ids.length === 0) return;
    await writes.send(async (signal) => {
      await confirmKubeletStopped(ports, record.startMs);
      await nodeApi.delistVolumes(ids, signal);
    });
  };
  await endsWithin(clock, DELIVERY_CAP_MS, deliver().catch(warnOf(log, "Released volumes were not delisted")), until);
  await writes.close();
}

/**
 * Delivers the final statuses that the API missed, but only if the kubelet has not run since, and drops the rest:
 * once it has, a pod may be healthy again, and a late Failed would kill it. Never rejects.
 */
export async function deliverMissedStatuses(ports: Ports, record: ShutdownRecord, until: AbortSignal): Promise<void> {
  const { clock, kubelet, log, site } = ports;
  const writes = new ApiWrites(clock, until);
  let delivered = 0;
  const deliver = async (): Promise<void> => {
    await holdRecoveryBack(ports, DELIVERY_CAP_MS);
    const { lastStartMs } = await kubelet.state();
    if (lastStartMs !== undefined && (record.bootId !== site.bootId || lastStartMs > record.startMs)) return;
    await Promise.all(
      record.missed.map(async ({ pod, end }) => {
        const delivery = await writes.send((signal) => recordEnd(ports, pod, end, signal));
        if (!("problem" in delivery)) delivered++;
      }),
    );
  };
  await endsWithin(clock, DELIVERY_CAP_MS, deliver().catch(warnOf(log, "Handling missed statuses failed")), until);
  await writes.close();
  if (until.aborted) return;
  log.info({ delivered, dropped: record.missed.length - delivered }, "Handled the statuses that the API had missed");
}
