import type { ShutdownRecord } from "./formats.ts";
import type { Report } from "./report.ts";

/** Hears of shutdowns and drills, to tell people of them. No call throws or rejects. */
export interface Watcher {
  /** Also from each process that takes the shutdown over. */
  begun(record: ShutdownRecord): void;
  /** Resolves when there is nothing more to hold the host up for. The caller caps its wait. */
  ended(report: Report): Promise<void>;
  /** Nothing is left to undo. That is also so at every ordinary start of the agent. */
  returned(): void;
}
