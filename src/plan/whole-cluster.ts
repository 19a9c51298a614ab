/** What sets the plan of a declared cluster shutdown apart. */

/** NUT starts its hosts' shutdowns up to 15 s apart. */
const LONGEST_JOIN_MS = 20_000;
/** The most of the window that the join takes. */
export const JOIN_SHARE = 1 / 4;

export interface WholeCluster {
  /** No peer stays in service, so every pod that can restarts in place. */
  readonly keepsPods: boolean;
  /** The pods, as the runtime knows them, with a volume that has to be detached. They end as in any shutdown. */
  readonly mustDetach: readonly string[];
  /** How long after the first of its peers this node began. Undefined if it could not see them. */
  readonly lagMs?: number | undefined;
}

export const ALL_AT_ONCE: WholeCluster = { keepsPods: true, mustDetach: [], lagMs: 0 };

/** How long a node waits for its peers to begin. */
export function joinMs(windowMs: number): number {
  return Math.floor(Math.min(LONGEST_JOIN_MS, windowMs * JOIN_SHARE));
}
