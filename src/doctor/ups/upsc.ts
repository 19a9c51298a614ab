/** Asks NUT's server through its own client, which knows the port, TLS and every version. It needs no login. */
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { join } from "shlex";
import { describeError } from "../../base/errors.ts";
import type { HostScripts } from "../../host/host-scripts.ts";

const PATIENCE_MS = 3000;

/** Gives what upsc prints. Its errors may repeat the arguments. */
export type Upsc = (...args: string[]) => Promise<string>;

/** A pod has no upsc, and runs the host's. */
export function hostUpsc(scripts: Pick<HostScripts, "run"> | undefined): Upsc {
  if (scripts) return (...args) => scripts.run("ask the UPS", join(["upsc", ...args]));
  const options = { timeout: PATIENCE_MS, killSignal: "SIGKILL" as const };
  return async (...args) => (await promisify(execFile)("upsc", args, options)).stdout;
}

export interface Readings {
  /** What the battery holds once the UPS calls it low. Undefined if the UPS does not tell. */
  readonly reserveMs: number | undefined;
  /** The low mark is overridden in ups.conf, but the UPS goes by its own. */
  readonly hasIdleOverride: boolean;
  /** From the primary's last word to the cut. */
  readonly offDelayMs: number | undefined;
}

/** Throws only this file's own words. */
export async function askUps(upsc: Upsc, name: string): Promise<Readings> {
  if (!/^\w[\w.-]*(@[\w.:[\]-]+)?$/.test(name)) throw new Error("its name is not of the form ups@host");
  const text = await upsc(name).catch((error: unknown) => Promise.reject(new Error(inOwnWords(describeError(error)))));
  return parseReadings(text);
}

function inOwnWords(message: string): string {
  if (/ENOENT|upsc: (command )?not found/.test(message)) return "upsc is not installed";
  const known =
    /Unknown UPS|Driver not connected|Data stale|Connection refused|No such host|Unknown host|Access denied/i;
  return known.exec(message)?.[0].toLowerCase() ?? "its server does not answer";
}

export function parseReadings(text: string): Readings {
  const values = new Map([...text.matchAll(/^([\w.]+): (.*)$/gm)].map(([, key = "", value = ""]) => [key, value]));
  const numberOf = (key: string): number | undefined => {
    const value = parseFloat(values.get(key) ?? "");
    return value >= 0 && value < 2 ** 32 ? value : undefined;
  };
  const [runtime, low, charge, chargeLow] = ["runtime", "runtime.low", "charge", "charge.low"].map((key) =>
    numberOf(`battery.${key}`),
  );
  const byCharge = runtime && charge && chargeLow ? (runtime * chargeLow) / charge : undefined;
  const driverDecides = values.has("driver.flag.ignorelb");
  // The driver calls the battery low at whichever mark comes first. Left to itself, a UPS is taken to go by the time.
  const marks = [low || undefined, byCharge].filter((mark) => mark !== undefined);
  const reserve = marks.length === 0 ? undefined : driverDecides ? Math.max(...marks) : marks[0];
  const offDelay = numberOf("ups.delay.shutdown") ?? numberOf("driver.parameter.offdelay");
  return {
    reserveMs: reserve === undefined ? undefined : Math.floor(Math.min(reserve, runtime || Infinity)) * 1000,
    hasIdleOverride:
      !driverDecides && [...values.keys()].some((key) => /^driver\.parameter\.override\.battery\.\w+\.low$/.test(key)),
    offDelayMs: offDelay === undefined ? undefined : offDelay * 1000,
  };
}
