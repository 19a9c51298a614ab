import type { ShutdownRecord } from "../state/formats.ts";
import { ApiWrites } from "./api-writes.ts";
import { endsWithin } from "./clock.ts";
import { warnOf } from "./errors.ts";
import { holdRecoveryBack } from "./fence.ts";
import { DELIVERY_CAP_MS } from "./missed-statuses.ts";
import type { World } from "./ports.ts";
import { confirmKubeletStopped } from "./record-end.ts";
import { freeButListed } from "./release-volumes.ts";

/**
 * Tells the API of the released volumes that it has not heard of, if the kubelet has not run since. The kubelet would
 * do so some seconds after its start, but a shutdown before then would find no trace of them. Never rejects.
 */
export async function deliverMissedDelistings(world: World, record: ShutdownRecord, until: AbortSignal): Promise<void> {
  const { clock, journal, log, nodeApi, volumes } = world;
  const entries = journal.read().filter((entry) => entry.kind === "volume");
  const reports = [...new Map(entries.map(({ report }) => [report.id, report])).values()];
  if (freeButListed(reports, []).length === 0) return;

  const writes = new ApiWrites(clock, until);
  const deliver = async (): Promise<void> => {
    await holdRecoveryBack(world, DELIVERY_CAP_MS);
    const ids = freeButListed(reports, await volumes.list());
    if (ids.length === 0) return;
    await writes.send(async (signal) => {
      await confirmKubeletStopped(world, record.startMs);
      await nodeApi.delistVolumes(ids, signal);
    });
  };
  await endsWithin(clock, DELIVERY_CAP_MS, deliver().catch(warnOf(log, "Released volumes were not delisted")), until);
  await writes.close();
}
