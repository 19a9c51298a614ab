import type { JournalEntry } from "../model/formats.ts";
import type { Journal, Source } from "../model/ports.ts";
import type { PreStopResult } from "../model/report.ts";
import type { Pod } from "../plan/pod.ts";

export type TurnEntry = JournalEntry & { kind: "turn" };
type PreStopEntry = JournalEntry & { kind: "hook" };
type SignalEntry = JournalEntry & { kind: "signal" };
type SourcesEntry = JournalEntry & { kind: "sources" };

export const NO_GRACE_YET = 0;

export interface PreStopOutcome {
  readonly result: PreStopResult;
  readonly problem?: string;
}

export type PreStopUnderWay = Promise<PreStopOutcome> & { readonly cutOff: AbortController };

/** By container ID, the hooks that this process has begun since the kubelet stopped. They outlive a displaced drill. */
export type PreStopsUnderWay = Map<string, PreStopUnderWay>;

/** What a shutdown inherits from a cancelled one, or a drill, that the kubelet has not been back since. */
export function stillStanding(entry: JournalEntry): JournalEntry[] {
  // Its turn may come long after the other run let go of it, so it gets a new grace.
  if (entry.kind === "turn") return [{ ...entry, graceEndMs: NO_GRACE_YET }];
  if (entry.kind === "hook" || entry.kind === "signal" || entry.kind === "sources") return [entry];
  // Once a volume is released, no folder tells that the API has yet to hear of it.
  if (entry.kind !== "volume") return [];
  return [{ ...entry, report: { ...entry.report, endMs: entry.report.endMs && 0, detachedMs: undefined } }];
}

/** One of the operator's, for a record that counts its times from later. */
export function finishedHook(entry: JournalEntry): JournalEntry[] {
  if (entry.kind !== "host-hook" || entry.report.endMs === undefined) return [];
  return [{ ...entry, report: { ...entry.report, startMs: 0, endMs: 0 } }];
}

/** What has been done to the pods and their volumes, by this process and those before it. A step is noted before it is taken. */
export class Progress {
  readonly preStopsUnderWay: PreStopsUnderWay;
  readonly #journal: Journal;
  readonly #ended: AbortSignal;
  readonly #turns = new Map<string, TurnEntry>();
  readonly #preStops = new Map<string, PreStopEntry>();
  readonly #signalled = new Set<string>();
  readonly #sources = new Map<string, readonly Source[]>();

  constructor(journal: Journal, earlier: readonly JournalEntry[], preStops: PreStopsUnderWay, ended: AbortSignal) {
    this.preStopsUnderWay = preStops;
    this.#journal = journal;
    this.#ended = ended;
    for (const entry of earlier) this.#apply(entry);
  }

  /** The pods whose turn has begun, as they then were. */
  pods(): Pod[] {
    return [...this.#turns.values()].map(({ pod }) => pod);
  }

  turnOf({ runtimeUid }: Pod): TurnEntry | undefined {
    return this.#turns.get(runtimeUid);
  }

  preStopOf(containerId: string): PreStopEntry | undefined {
    return this.#preStops.get(containerId);
  }

  /** Whether it may have had its stop signal from a runtime that no longer knows of that. */
  mayHaveSignal(containerId: string): boolean {
    return this.#signalled.has(containerId);
  }

  sourcesOf(volumeId: string): readonly Source[] | undefined {
    return this.#sources.get(volumeId);
  }

  note(entry: TurnEntry | PreStopEntry | SignalEntry | SourcesEntry): void {
    this.#apply(entry);
    if (!this.#ended.aborted) this.#journal.append(entry);
  }

  #apply(entry: JournalEntry): void {
    if (entry.kind === "turn") this.#turns.set(entry.pod.runtimeUid, entry);
    if (entry.kind === "hook") this.#preStops.set(entry.containerId, entry);
    if (entry.kind === "signal") this.#signalled.add(entry.containerId);
    if (entry.kind === "sources") this.#sources.set(entry.volumeId, entry.sources);
  }
}
