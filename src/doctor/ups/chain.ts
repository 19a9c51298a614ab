/** From a low battery to the host's halt: who gives the word, how late, and with how much time left. */
import type { Declaration } from "../../model/report.ts";
import type { Probes } from "../probes.ts";
import { shutdownCommandsIn } from "../readers/shutdown-commands.ts";
import { type ApcupsdSetup, type MonitoredUps, type NutSetup, readApcupsdSetup, readNutSetups } from "./setup.ts";
import { askUps, type Readings } from "./upsc.ts";

/** Allowed for the rest of a host's shutdown, once the agent has let go. */
export const HALT_MS = 20_000;
export const APCUPSD_UNIT = "apcupsd.service";

export interface Supply extends MonitoredUps {
  readonly readings: Readings | Error;
}

export type Chain = {
  /** What the daemon's command tells the agent. */
  readonly declared: Declaration | undefined;
  /** The longest time from a low battery to that command. */
  readonly leadMs: number;
  /** What the battery holds when it is low. Undefined if that is not known. */
  readonly reserveMs: number | undefined;
} & (
  | { readonly daemon: "NUT"; readonly setup: NutSetup; readonly supplies: readonly Supply[] }
  | { readonly daemon: "apcupsd"; readonly setup: ApcupsdSetup }
);

type Sources = Pick<Probes, "files" | "shell" | "upsc" | "systemd">;

/** Undefined if no daemon watches a UPS for this host. */
export async function readChain({ files, shell, upsc, systemd }: Sources): Promise<Chain | undefined> {
  const nut = (await readNutSetups({ files, shell })).find(({ supplies }) => supplies.length > 0);
  if (nut) {
    const ask = async (ups: MonitoredUps): Promise<Supply> => ({
      ...ups,
      readings: await askUps(upsc, ups.name).catch((error: Error) => error),
    });
    const supplies = await Promise.all(nut.supplies.map(ask));
    const reservesMs = supplies.flatMap(({ readings }) =>
      readings instanceof Error ? [] : (readings.reserveMs ?? []),
    );
    return {
      daemon: "NUT",
      setup: nut,
      supplies,
      declared: declaredBy(nut.command?.script ?? ""),
      // The primary waits up to HOSTSYNC for its secondaries, and each of those as long for the primary's word.
      leadMs: nut.pollMs + nut.hostSyncMs + nut.finalDelayMs,
      reserveMs: reservesMs.length > 0 ? Math.min(...reservesMs) : undefined,
    };
  }
  const setup = await readApcupsdSetup(files);
  if (!setup || (await systemd.isDown(APCUPSD_UNIT))) return undefined;
  return { daemon: "apcupsd", setup, declared: declaredBy(setup.script), leadMs: 0, reserveMs: setup.reserveMs };
}

function declaredBy(script: string): Declaration | undefined {
  return shutdownCommandsIn(script, Infinity).find(({ declared }) => declared)?.declared;
}

/** What the reserve leaves for the pods. */
export function roomMs({ reserveMs, leadMs }: Chain): number | undefined {
  return reserveMs === undefined ? undefined : Math.max(0, reserveMs - leadMs - HALT_MS);
}

/** The time that the pods have on battery: the declared one, or what the reserve leaves if that is less. */
export function batteryMsOf(chain: Chain | undefined): number | undefined {
  const ms = chain ? Math.min(chain.declared?.withinMs ?? Infinity, roomMs(chain) || Infinity) : Infinity;
  return Number.isFinite(ms) ? ms : undefined;
}
