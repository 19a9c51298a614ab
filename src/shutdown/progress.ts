import type { Pod } from "../plan/pod.ts";
import type { HookResult } from "../report/report.ts";
import type { JournalEntry } from "../state/formats.ts";
import type { Journal, Source } from "./ports.ts";

type TurnEntry = JournalEntry & { kind: "turn" };
type HookEntry = JournalEntry & { kind: "hook" };
type SourcesEntry = JournalEntry & { kind: "sources" };

export const NO_GRACE_YET = 0;

export interface HookOutcome {
  readonly result: HookResult;
  readonly problem?: string;
}

/** By container ID, the hooks that this process has begun since the kubelet stopped. They outlive a displaced drill. */
export type HooksUnderWay = Map<string, Promise<HookOutcome>>;

/** What a shutdown inherits from a cancelled one, or a drill, that the kubelet has not been back since. */
export function stillStanding(entry: JournalEntry): JournalEntry[] {
  // Its turn may come long after the other run let go of it, so it gets a new grace.
  if (entry.kind === "turn") return [{ ...entry, graceEndMs: NO_GRACE_YET }];
  if (entry.kind === "hook" || entry.kind === "sources") return [entry];
  // Once a volume is released, no folder tells that the API has yet to hear of it.
  return entry.kind === "volume" ? [{ ...entry, report: { ...entry.report, endMs: entry.report.endMs && 0 } }] : [];
}

/** What has been done to the pods and their volumes, by this process and those before it. A step is noted before it is taken. */
export class Progress {
  readonly hooksUnderWay: HooksUnderWay;
  readonly #journal: Journal;
  readonly #ended: AbortSignal;
  readonly #turns = new Map<string, TurnEntry>();
  readonly #hooks = new Map<string, HookEntry>();
  readonly #sources = new Map<string, readonly Source[]>();

  constructor(journal: Journal, earlier: readonly JournalEntry[], hooks: HooksUnderWay, ended: AbortSignal) {
    this.hooksUnderWay = hooks;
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

  hookOf(containerId: string): HookEntry | undefined {
    return this.#hooks.get(containerId);
  }

  sourcesOf(volumeId: string): readonly Source[] {
    return this.#sources.get(volumeId) ?? [];
  }

  note(entry: TurnEntry | HookEntry | SourcesEntry): void {
    this.#apply(entry);
    if (!this.#ended.aborted) this.#journal.append(entry);
  }

  #apply(entry: JournalEntry): void {
    if (entry.kind === "turn") this.#turns.set(entry.pod.runtimeUid, entry);
    if (entry.kind === "hook") this.#hooks.set(entry.containerId, entry);
    if (entry.kind === "sources") this.#sources.set(entry.volumeId, entry.sources);
  }
}
