import { type Clock, resultWithin } from "../../base/clock.ts";
import type { Settings } from "../../config/settings.ts";
import { SystemBus } from "../../host/bus.ts";
import { hostProbes } from "../host-probes.ts";
import { batteryMsOf, readChain } from "./chain.ts";

const PATIENCE_MS = 5000;

/** The time that this host's pods have on battery. Undefined without a UPS, or if nothing tells. Never rejects. */
export async function readBatteryMs(settings: Settings, clock: Clock): Promise<number | undefined> {
  const chain = readChain(hostProbes(settings, new SystemBus(clock), clock)).catch(() => undefined);
  return batteryMsOf(await resultWithin(clock, PATIENCE_MS, chain));
}
