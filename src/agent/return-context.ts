import type { ShutdownRecord } from "../model/formats.ts";
import type { Ports } from "../model/ports.ts";
import type { Pod } from "../plan/pod.ts";
import type { TaintChange } from "../plan/taints.ts";
import type { ApiWrites } from "../shutdown/api-writes.ts";
import type { PreStopsUnderWay } from "../shutdown/progress.ts";
import type { RecordKeeper } from "../shutdown/record.ts";
import type { Membership } from "./membership.ts";
import type { ReturnTroubles } from "./return-troubles.ts";

export interface ReturnContext {
  readonly ports: Ports;
  readonly keeper: RecordKeeper;
  /** A shutdown or the agent's exit has come in between. Every step ends at once, and drops nothing. */
  readonly cutShort: AbortSignal;
}

export interface BeforeKubeletContext extends ReturnContext {
  /** Of the shutdown or drill to return from. */
  readonly record: ShutdownRecord;
}

export interface ReturnOrder {
  /** Without it, a kubelet that someone else stopped stays stopped. */
  readonly forceStart: boolean;
  /** Someone waits for it, or its process is about to end, so it does not wait for pods. */
  readonly hurried: boolean;
  readonly troubles?: ReturnTroubles;
  /** Absent unless an agent stays in service after it. */
  readonly membership?: Membership | undefined;
  /** Those of a drill outlive it, if a shutdown has taken over. */
  readonly preStops?: PreStopsUnderWay;
}

export interface CompletionContext extends ReturnContext, ReturnOrder {
  readonly writes: ApiWrites;
  saidArmed?: Promise<void> | undefined;
  apiSinceMs?: number;
  isUncordoned?: boolean;
  /** The changes to the taints that the API has refused so far. */
  refusedTaints?: readonly TaintChange[];
  /** Those that are still to be cleared away. */
  deadReplicas?: readonly Pod[];
  /** Why the last of them was not. */
  deleteProblem?: string;
}
