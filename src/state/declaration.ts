/** The file by which a shutdown is declared, just before it begins. The poweroff command writes it, and so may a person. */
import { rm, stat } from "node:fs/promises";
import { stringify } from "yaml";
import type { Clock } from "../base/clock.ts";
import { formatDuration, parseDurationMs } from "../base/duration.ts";
import { describeError } from "../base/errors.ts";
import { isFields } from "../base/untrusted.ts";
import { parseDocuments } from "../config/documents.ts";
import { decodeText, readConfigBytes } from "../config/text.ts";
import type { Declarations, FoundDeclaration } from "../model/ports.ts";
import type { Declaration } from "../model/report.ts";
import { printable } from "../text/printable.ts";

/** One whose shutdown never came must not turn a later reboot of one node into the cluster's. */
export const DECLARATION_LIFE_MS = 120_000;
const LONGEST_REASON = 200;
const KEYS = ["cluster", "within", "reason"];

export function formatDeclaration({ cluster, withinMs, reason }: Declaration): string {
  return stringify({ cluster, within: withinMs === undefined ? undefined : formatDuration(withinMs), reason });
}

/** Never throws: the shutdown goes on with the keys that are right, and `faults` tells of the others. */
export function parseDeclaration(bytes: Buffer, file: string): { declared?: Declaration; faults: string[] } {
  let content: unknown;
  try {
    content = parseDocuments(decodeText(bytes), file)[0]?.value ?? {};
  } catch (error) {
    return { faults: [describeError(error)] };
  }
  if (!isFields(content)) return { faults: [`${file}: write a key on each line, as in 'cluster: true'`] };

  const { cluster, within, reason } = content;
  const wordOf = (value: unknown): string => (typeof value === "object" ? "" : `${value as string}`);
  const isCluster = /^(true|yes|on)$/i.test(wordOf(cluster));
  const parsedMs = parseDurationMs(wordOf(within)) ?? 0;
  const withinMs = parsedMs > 0 && Number.isSafeInteger(parsedMs) ? parsedMs : undefined;
  const faults = [
    cluster !== undefined && !isCluster && !/^(false|no|off)$/i.test(wordOf(cluster)) && "cluster takes true or false",
    within !== undefined && withinMs === undefined && "within takes a duration with its unit, such as 60s",
    ...Object.keys(content)
      .filter((key) => !KEYS.includes(key))
      .slice(0, 3)
      .map((key) => `'${printable(key.slice(0, 40))}' is no key; the keys are cluster, within and reason`),
  ];
  const why = reason === undefined ? "" : wordOf(reason).slice(0, LONGEST_REASON);
  return {
    declared: { cluster: isCluster, ...(withinMs && { withinMs }), ...(why !== "" && { reason: why }) },
    faults: faults.filter((fault) => fault !== false).map((fault) => `${file}: ${fault}`),
  };
}

export class DeclarationFile implements Declarations {
  readonly #path: string;
  readonly #clock: Clock;

  constructor(path: string, clock: Clock) {
    this.#path = path;
    this.#clock = clock;
  }

  async take(): Promise<FoundDeclaration | undefined> {
    const stats = await stat(this.#path).catch(() => undefined);
    if (!stats) return undefined;
    const ageMs = Math.round(this.#clock.wallTime().getTime() - stats.mtimeMs);
    const ignored = (why: string): FoundDeclaration => ({ ageMs: 0, faults: [`${this.#path} was ignored: ${why}`] });
    try {
      // Reading a pipe would never end.
      if (!stats.isFile()) return ignored("it is not a plain file");
      if (Math.abs(ageMs) > DECLARATION_LIFE_MS)
        return ignored("it was not written in the last two minutes; write it just before the power-off");
      return { ...parseDeclaration(readConfigBytes(this.#path), this.#path), ageMs: Math.max(0, ageMs) };
    } catch (error) {
      return ignored(describeError(error));
    } finally {
      await rm(this.#path).catch(() => undefined);
    }
  }
}
