import type { Pod } from "../plan/pod.ts";
import type { JournalEntry } from "../state/formats.ts";
import type { Journal, Source } from "./ports.ts";

type TurnEntry = JournalEntry & { kind: "turn" };
type HookEntry = JournalEntry & { kind: "hook" };
type SourcesEntry = JournalEntry & { kind: "sources" };

export function isProgress(entry: JournalEntry): boolean {
  return entry.kind === "turn" || entry.kind === "hook" || entry.kind === "sources";
}

/** What has been done to the pods and their volumes, by this process and those before it. A step is noted before it is taken. */
export class Progress {
  readonly #journal: Journal;
  readonly #ended: AbortSignal;
  readonly #turns = new Map<string, TurnEntry>();
  readonly #hooks = new Map<string, HookEntry>();
  readonly #sources = new Map<string, readonly Source[]>();

  constructor(journal: Journal, earlier: readonly JournalEntry[], ended: AbortSignal) {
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
