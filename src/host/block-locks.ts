/** The locks by which other programs have logind refuse root's shutdown, on a systemd that does so. */
import type { Inhibitor, LogindView } from "./logind.ts";
import { someOf } from "../text/words.ts";

const LONGEST_NAME = 60;

/** Root overrules one of the mode block-weak. */
export async function readBlockLocks(logind: Pick<LogindView, "inhibitors">): Promise<Inhibitor[]> {
  return (await logind.inhibitors()).filter(
    ({ what, mode }) => mode === "block" && what.split(":").includes("shutdown"),
  );
}

/** A name is its holder's choice, and systemd-inhibit's default is the whole command, which may hold a password. */
export function describeHolders(locks: readonly Inhibitor[]): string {
  const nameOf = (who: string): string => JSON.stringify(who.replace(/\s[^]*/, "").slice(0, LONGEST_NAME));
  return someOf(locks.map(({ who, pid }) => `${nameOf(who)} (process ${pid})`));
}
