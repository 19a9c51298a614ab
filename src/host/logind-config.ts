/** What logind would take as its limit if it read its files now. */
import { basename } from "node:path";
import { type HostFiles, SYSTEMD_FOLDERS } from "./files.ts";

/** The agent's own. Drop-ins apply in the order of their names, and Ubuntu's own begins with a "u". */
export const LIMIT_DROP_IN = "/run/systemd/logind.conf.d/zz-kubelet-shutdown-agent.conf";
/** logind gives "infinity" as the largest number that it has, which is above this. */
export const ENDLESS_MS = 1e16;
/** What the agent sets in place of an endless limit that logind cannot use. */
export const LONGEST_LIMIT_MS = 86_400_000;
const ENDLESS_WORKS_SINCE = 257;

export const ADMIN_FOLDER = "/etc/systemd/logind.conf.d";
export const DEFAULT_LIMIT_MS = 5000;
/** From this version on, logind.conf itself may also be in /run or /usr. */
const MAIN_FILE_ANYWHERE = 256;

const DAY_MS = 86_400_000;
const UNITS: readonly (readonly [RegExp, number])[] = [
  [/^(usec|[u\u00b5\u03bc]s)$/, 0.001],
  [/^(msec|ms)$/, 1],
  [/^(seconds?|sec|s|)$/, 1000],
  [/^(minutes?|min|m)$/, 60_000],
  [/^(hours?|hr|h)$/, 3_600_000],
  [/^(days?|d)$/, DAY_MS],
  [/^(weeks?|w)$/, 7 * DAY_MS],
  [/^(months?|M)$/, 30.4375 * DAY_MS],
  [/^(years?|y)$/, 365.25 * DAY_MS],
];

export type ConfigFiles = Pick<HostFiles, "read" | "list">;

export interface LimitSetting {
  readonly file: string;
  readonly line: number;
  readonly ms: number;
}

export interface LogindConfig {
  readonly systemdVersion: number;
  /** In the order in which they apply, without those that a file of the same name masks. */
  readonly dropIns: readonly string[];
  /** What the agent's drop-in sets, unless that is masked. */
  readonly own: LimitSetting | undefined;
  /** The assignment that would win without that file. Undefined if logind's default would apply. */
  readonly others: LimitSetting | undefined;
}

/** systemd's grammar, as in "90", "1min 30s" or "infinity". Undefined if the text is not one. */
export function parseTimeSpanMs(text: string): number | undefined {
  if (text === "infinity") return Infinity;
  const term = /(\+?\d+(?:\.\d+)?|\.\d+)(?![.+\d])\s*(\p{L}*)\s*/uy;
  let totalMs = 0;
  do {
    const [, amount, unit] = term.exec(text) ?? [];
    const unitMs = unit === undefined ? undefined : UNITS.find(([names]) => names.test(unit))?.[1];
    if (unitMs === undefined) return undefined;
    totalMs += Number(amount) * unitMs;
  } while (term.lastIndex < text.length);
  return totalMs * 1000 < 2 ** 64 ? Math.floor(totalMs + 1e-6) : undefined;
}

/** The last valid assignment in the [Login] section. logind passes over one that it cannot read. */
export function limitIn(text: string): Omit<LimitSetting, "file"> | undefined {
  let section = "";
  let begun = "";
  let found: Omit<LimitSetting, "file"> | undefined;
  for (const [index, physical] of `${text}\n`.split(/\r?\n/).entries()) {
    if (/^\s*[#;]/.test(physical)) continue;
    if (physical.endsWith("\\")) {
      begun += `${physical.slice(0, -1)} `;
      continue;
    }
    const line = (begun + physical).trim();
    begun = "";
    if (line.startsWith("[")) section = line;
    const ms = parseTimeSpanMs(/^InhibitDelayMaxSec\s*=\s*(.*)$/.exec(line)?.[1] ?? "");
    if (section === "[Login]" && ms !== undefined) found = { line: index + 1, ms };
  }
  return found;
}

export async function readLogindConfig(files: ConfigFiles, systemdVersion: number): Promise<LogindConfig> {
  const byName = new Map<string, string>();
  for (const folder of SYSTEMD_FOLDERS.map((top) => `${top}/logind.conf.d`)) {
    for (const name of await files.list(folder)) {
      if (/^[^.].*\.conf$/.test(name) && !byName.has(name)) byName.set(name, `${folder}/${name}`);
    }
  }
  const dropIns = [...byName].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, path]) => path);

  const limitOf = async (file: string): Promise<LimitSetting | undefined> => {
    const limit = limitIn((await files.read(file)) ?? "");
    return limit && { file, ...limit };
  };
  const own = dropIns.includes(LIMIT_DROP_IN) ? await limitOf(LIMIT_DROP_IN) : undefined;

  // A link to /dev/null reads as empty, and has taken its name by now.
  for (const file of dropIns.toReversed().filter((path) => path !== LIMIT_DROP_IN)) {
    const others = await limitOf(file);
    if (others) return { systemdVersion, dropIns, own, others };
  }
  for (const folder of SYSTEMD_FOLDERS.slice(0, systemdVersion >= MAIN_FILE_ANYWHERE ? undefined : 1)) {
    const file = `${folder}/logind.conf`;
    const text = await files.read(file);
    if (text === undefined) continue;
    const limit = limitIn(text);
    return { systemdVersion, dropIns, own, others: limit && { file, ...limit } };
  }
  return { systemdVersion, dropIns, own, others: undefined };
}

/** Whether the agent's drop-in has the last word, or would if it were written. */
export function outranksAll({ dropIns, others }: LogindConfig): boolean {
  const ownName = basename(LIMIT_DROP_IN);
  if (dropIns.includes(`${ADMIN_FOLDER}/${ownName}`)) return false;
  return !others || !dropIns.includes(others.file) || basename(others.file) <= ownName;
}

/** The assignment that wins. Undefined if logind's default applies. */
export function winningLimit(config: LogindConfig): LimitSetting | undefined {
  return outranksAll(config) ? (config.own ?? config.others) : config.others;
}

/** An older logind's timer overflows: with a delay lock held, it announces a shutdown and then fails to carry it out. */
export function isUnusable(limitMs: number, systemdVersion: number): boolean {
  return limitMs >= ENDLESS_MS && systemdVersion < ENDLESS_WORKS_SINCE;
}

/** A higher limit that only the agent's drop-in keeps from applying. */
export function hiddenLimit(config: LogindConfig): LimitSetting | undefined {
  const { own, others, systemdVersion } = config;
  if (!own || !others || !outranksAll(config)) return undefined;
  return (isUnusable(others.ms, systemdVersion) ? LONGEST_LIMIT_MS : others.ms) > own.ms ? others : undefined;
}
