import type { Pod } from "../plan/pod.ts";
import type { JournalEntry } from "../state/formats.ts";
import type { Journal } from "./ports.ts";

type TurnEntry = JournalEntry & { kind: "turn" };
type HookEntry = JournalEntry & { kind: "hook" };

/** What has been done to the pods, by this process and those before it. A step is noted before it is taken. */
export class Progress {
  readonly #journal: Journal;
  readonly #ended: AbortSignal;
  readonly #turns = new Map<string, TurnEntry>();
  readonly #hooks = new Map<string, HookEntry>();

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

  note(entry: TurnEntry | HookEntry): void {
    this.#apply(entry);
    if (!this.#ended.aborted) this.#journal.append(entry);
  }

  #apply(entry: JournalEntry): void {
    if (entry.kind === "turn") this.#turns.set(entry.pod.runtimeUid, entry);
    if (entry.kind === "hook") this.#hooks.set(entry.containerId, entry);
  }
}
