import type { ShutdownRecord } from "../model/formats.ts";
import type { Ports } from "../model/ports.ts";
import type { TaintChange } from "../plan/taints.ts";
import type { ApiWrites } from "../shutdown/api-writes.ts";
import type { RecordKeeper } from "../shutdown/record.ts";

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

export interface CompletionContext extends ReturnContext {
  /** Without it, a kubelet that someone else stopped stays stopped. */
  readonly forceStart: boolean;
  readonly writes: ApiWrites;
  /** The changes to the taints that the API has refused so far. */
  refusedTaints?: readonly TaintChange[];
}
