import { formatDuration } from "../../base/duration.ts";
import { seconds } from "../../text/words.ts";
import { pass, toPaste, type Verdict, warn } from "../check.ts";
import type { Check } from "../evidence.ts";
import { AGENT } from "../remedies.ts";
import { type Chain, HALT_MS, roomMs } from "../ups/chain.ts";
import { apcupsdScript, commandFor, RESTART_UPSMON, upsmonLine } from "../ups/lines.ts";
import { APCUPSD_FILE } from "../ups/setup.ts";

/** Less than this is no time worth proposing. */
const SHORTEST_WINDOW_MS = 10_000;

export const checkBattery: Check = async (evidence) => {
  const { chain, windowMs } = await evidence.powerCut();
  const neededMs = chain.leadMs + windowMs + HALT_MS;
  const lead = chain.leadMs > 0 ? `${seconds(chain.leadMs)} for upsmon's delays, ` : "";
  const need = `${seconds(neededMs)}: ${lead}${seconds(windowMs)} for the pods and ${seconds(HALT_MS)} for the rest of the host`;

  const doubt = findDoubt(chain, neededMs);
  if (doubt) return doubt;
  if (chain.reserveMs === undefined) {
    return warn(
      `doctor cannot find out how long the battery lasts once it is low. A shutdown takes up to ${need}.`,
      "Measure that once, with the mains off. If the UPS reports its runtime, you can instead set when it counts as low.",
      ...startEarlier(chain, neededMs),
    );
  }
  const reserve = `The battery holds ${seconds(chain.reserveMs)} once it is low`;
  if (chain.reserveMs >= neededMs) return pass(`${reserve}, and a shutdown takes up to ${need}.`);
  return warn(
    `${reserve}, but a shutdown takes up to ${need}.`,
    ...startEarlier(chain, neededMs),
    ...shorten(chain, evidence.probes.pod === undefined),
  );
};

function findDoubt(chain: Chain, neededMs: number): Verdict | undefined {
  if (chain.daemon !== "NUT") return undefined;
  for (const { line, readings } of chain.supplies) {
    const ups = `The UPS at ${chain.setup.file}:${line}`;
    if (readings instanceof Error) {
      return warn(
        `${ups} cannot be read: ${readings.message}. If upsmon cannot read it either, a low battery starts no shutdown.`,
        "Ask the UPS yourself, with the name from that line:",
        toPaste("upsc UPS@HOST"),
      );
    }
    if (readings.hasIdleOverride)
      return warn(
        `${ups} has an override of its low-battery level in ups.conf, which does nothing without ignorelb.`,
        ...startEarlier(chain, neededMs),
      );
  }
  return undefined;
}

function startEarlier({ daemon }: Chain, neededMs: number): string[] {
  const minutes = Math.ceil(neededMs / 60_000);
  if (daemon === "apcupsd")
    return [
      `To begin the shutdown earlier, set this in ${APCUPSD_FILE} and restart apcupsd:`,
      toPaste(`MINUTES ${minutes}`),
    ];
  return [
    "To begin the shutdown earlier, add this to the UPS's section of ups.conf on its server, and restart its driver. A full battery must last longer than these seconds:",
    toPaste("ignorelb", `override.battery.runtime.low = ${minutes * 60}`),
  ];
}

function shorten(chain: Chain, hasProgram: boolean): string[] {
  const withinMs = roomMs(chain) ?? 0;
  if (withinMs < SHORTEST_WINDOW_MS) return [];
  const command = commandFor({ cluster: chain.declared?.cluster === true, withinMs }, hasProgram);
  const preview = `${AGENT} plan --within ${formatDuration(withinMs)} shows which pods lose time`;
  if (chain.daemon === "apcupsd")
    return [`Or give the pods less time (${preview}). In ${chain.setup.scriptFile}:`, apcupsdScript(command)];
  return [`Or give the pods less time (${preview}). In ${chain.setup.file}:`, upsmonLine(command), RESTART_UPSMON];
}
