import { beginReturnAlone } from "../agent/restore.ts";
import { completeReturn } from "../agent/return.ts";
import { systemClock } from "../base/clock.ts";
import { CLAIM_FILE, STATE_DIR } from "../base/paths.ts";
import type { ConfigError } from "../config/errors.ts";
import type { Overrides } from "../config/load.ts";
import { SystemBus } from "../host/bus.ts";
import { claimNode, takeNodeForPod } from "../host/node-claim.ts";
import { ownPod } from "../host/own-pod.ts";
import { Systemd } from "../host/systemd.ts";
import { FileStore } from "../state/store.ts";
import { portsByAnySettings } from "./any-settings.ts";
import type { StartUp } from "./start-up.ts";

/**
 * For an agent that has no good settings, and is about to exit. It may still have a node to return: one that was shut
 * down by a version which kept no settings.
 */
export async function returnBeforeRefusing(
  fault: ConfigError,
  overrides: Overrides,
  {
    log,
    setStatus,
    stop,
    footing,
    hasNode,
  }: Pick<StartUp, "log" | "setStatus" | "stop" | "footing"> & { readonly hasNode: boolean },
): Promise<void> {
  const record = await new FileStore(STATE_DIR).readShutdown().catch(() => undefined);
  if (!record) return;
  if (!hasNode && ownPod()) await takeNodeForPod(new Systemd(new SystemBus(systemClock)), systemClock);
  else if (!hasNode && !claimNode(CLAIM_FILE)) return;
  if (!hasNode) await footing?.listen(stop);
  const ports = await portsByAnySettings(overrides, log);
  if ((await ports.logind.isSystemStopping()) || (await ports.logind.isPreparing())) return;
  const keeper = await beginReturnAlone(ports, stop.signal);
  setStatus({ kind: "unarmed", problem: `${fault.message} (it returns the node to service, and then exits)` });
  await completeReturn(ports, keeper, stop.signal, { forceStart: false, hurried: false });
}
