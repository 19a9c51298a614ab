/** The port through which the operator's hooks run on the host. */
import type { HookReport } from "./report.ts";

export interface HookRun {
  /** Names one hook in one shutdown. It has only letters, digits and dashes. */
  readonly id: string;
  readonly command: readonly string[];
  readonly input: string;
  readonly environment: Readonly<Record<string, string>>;
  /** The host then kills it, whether or not the agent lives. */
  readonly timeoutMs: number;
}

export interface HookEnd extends Pick<HookReport, "exitCode" | "signal" | "output"> {
  readonly result: "ok" | "failed" | "timeout" | "interrupted";
}

/** A run outlives the process that started it, and its children do not outlive the run. */
export interface Hooks {
  /** Kills any earlier run that is left. It may have started even if this throws. */
  start(run: HookRun): Promise<void>;
  /** A run that the host knows nothing of was interrupted. Undefined if `signal` fires first. */
  awaitEnd(id: string, signal: AbortSignal): Promise<HookEnd | undefined>;
  /** Does not wait for the end. */
  kill(id: string): Promise<void>;
}
