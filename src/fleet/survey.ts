/** One look at the cluster's nodes, and the wait for all of them to be in service. */
import { type Clock, resultWithin } from "../base/clock.ts";
import { Refusal } from "../base/errors.ts";
import { askedPauseMs } from "../base/retry-after.ts";
import { ConfigError } from "../config/errors.ts";
import type { PeerLease } from "../model/leases.ts";
import { printable } from "../text/printable.ts";
import { type Connection, failToList, whyUnlisted } from "./connect.ts";
import { judgeNode } from "./judge.ts";
import type { NodeFacts } from "./node-facts.ts";
import { describeAbsences } from "./tally.ts";

const PAUSE_MS = 2000;
/** A large cluster is not kept busy with listing: the pause is at least this many times as long as the look. */
const PAUSES_PER_LOOK = 3;
const LONGEST_PAUSE_MS = 30_000;
/** The look that begins at the deadline gets this long. */
const LAST_LOOK_MS = 5000;
/** A kubelet tells of a new boot within this time of reaching the API. */
const KUBELET_BEAT_MS = 10_000;

export interface Survey {
  readonly connection: Connection;
  /** All of the cluster's, unless the question was `narrow`. */
  readonly listed: readonly NodeFacts[];
  readonly chosen: readonly NodeFacts[];
  /** By the node's name. */
  readonly leases: ReadonlyMap<string, PeerLease>;
  readonly leasesUnlisted: string | null;
}

export interface Question {
  readonly name: string | undefined;
  /** No other node than the named one matters. */
  readonly narrow: boolean;
  /** Leases that cannot be listed just now are a failure. */
  readonly strict: boolean;
}

export async function survey(connection: Connection, { name, narrow, strict }: Question): Promise<Survey> {
  const { context, cluster } = connection;
  const only = narrow ? name : undefined;
  const listed = await cluster.list(only).catch(failToList("nodes", context));
  const chosen = name === undefined ? listed : [nodeNamed(name, listed, context.name)];
  const found = { connection, listed, chosen };
  try {
    const leases = new Map((await cluster.allLeases(only)).map((lease) => [lease.node, lease]));
    return { ...found, leases, leasesUnlisted: null };
  } catch (error) {
    // The right to list them is optional. Any other failure would let a node that is off pass for one that is up.
    if (strict && !(error instanceof Refusal)) failToList("leases", context)(error);
    return { ...found, leases: new Map(), leasesUnlisted: whyUnlisted(error) };
  }
}

export function nodeNamed<T extends NodeFacts>(name: string, listed: readonly T[], context: string): T {
  const node = listed.find((candidate) => candidate.name === name);
  if (node) return node;
  throw new ConfigError(
    printable(`--node-name or KSA_NODE_NAME: ${context} has no node "${name}"; kubectl get nodes shows the names`),
  );
}

/**
 * Looks until every chosen node is in service or `waitMs` is over, and gives the last look, or throws its failure. Only
 * a ConfigError ends it early: an API server that is starting also refuses what it will soon allow. `tell` hears what
 * is waited for, when that changes.
 */
export async function awaitService(
  look: () => Promise<Survey>,
  waitMs: number,
  clock: Clock,
  tell: (awaited: string) => void,
): Promise<Survey> {
  const untilMs = clock.nowMs() + waitMs;
  const attempt = (): Promise<Survey | Error> =>
    look().catch((error: Error) => (error instanceof ConfigError ? Promise.reject(error) : error));
  let last: Survey | Error = new Error("the API did not answer in time; check that kubectl get nodes works");
  let told = "";
  let failedAtMs = -Infinity;
  for (;;) {
    const startMs = clock.nowMs();
    const seen = await resultWithin(clock, Math.max(untilMs - startMs, LAST_LOOK_MS), attempt());
    if (seen instanceof Error) [last, failedAtMs] = [seen, clock.nowMs()];
    else if (seen) {
      const awayAtMs = Math.max(failedAtMs, seen.connection.cluster.lastAwayMs);
      last = trustingLeasesFor(startMs - awayAtMs - KUBELET_BEAT_MS, seen);
    }
    const awaited = last instanceof Error ? `the API: ${printable(last.message)}` : awaitedIn(last, clock);
    if (awaited === undefined || clock.nowMs() >= untilMs) break;
    if (awaited !== told) tell((told = awaited));
    const busyMs = last instanceof Error ? askedPauseMs(last) : PAUSES_PER_LOOK * (clock.nowMs() - startMs);
    await clock.sleep(Math.min(Math.max(PAUSE_MS, busyMs), LONGEST_PAUSE_MS, untilMs - clock.nowMs()));
  }
  if (last instanceof Error) throw last;
  return last;
}

/** After an outage, even a short one, the API has only what was true before it. A node must have been heard from since. */
function trustingLeasesFor(ms: number, seen: Survey): Survey {
  const shortened = [...seen.leases].map(
    ([name, lease]) => [name, { ...lease, durationMs: Math.min(lease.durationMs, ms) }] as const,
  );
  return { ...seen, leases: new Map(shortened) };
}

function awaitedIn({ chosen, leases }: Survey, clock: Clock): string | undefined {
  if (chosen.length === 0) return "a first node: the cluster has none";
  const nowMs = clock.wallTime().getTime();
  const absences = describeAbsences(chosen.map((node) => judgeNode(node, nowMs, { lease: leases.get(node.name) })));
  return absences.length > 0 ? absences.join("; ") : undefined;
}
