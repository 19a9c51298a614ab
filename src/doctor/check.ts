import { type Clock, endsWithin } from "../base/clock.ts";
import type { Finding } from "../model/finding.ts";

export type Verdict = Omit<Finding, "id">;

/** A fix is a list of lines. Those that begin with this are commands or lines of a file, and are never wrapped. */
export const PASTE_INDENT = "  ";

export function toPaste(...lines: readonly string[]): string {
  return lines.map((line) => PASTE_INDENT + line).join("\n");
}

export const pass = (message: string): Verdict => ({ result: "pass", message });
export const skip = (message: string): Verdict => ({ result: "skip", message });
export const warn = (message: string, ...fix: string[]): Verdict => ({ result: "warn", message, fix: fix.join("\n") });
export const fail = (message: string, ...fix: string[]): Verdict => ({ result: "fail", message, fix: fix.join("\n") });

/** What a check needs is missing, and another check reports that. */
export class Skipped extends Error {
  override name = "Skipped";
}

/** Skips the calling check if `work` fails, since that is for check `id` to report. */
export function needs<T>(id: string, work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    throw error instanceof Skipped ? error : new Skipped(`Not checked: fix "${id}" first.`);
  });
}

/** For the check that reports a failure of `work`. */
export function orError<T>(work: Promise<T>): Promise<T | Error> {
  return work.catch((error: Error) => {
    if (error instanceof Skipped) throw error;
    return error;
  });
}

/** The work took too long, which says nothing of what it would have found. */
export class Unanswered extends Error {}

export async function within<T>(clock: Clock, ms: number, work: Promise<T>): Promise<T> {
  if (await endsWithin(clock, ms, work)) return work;
  throw new Unanswered(`no answer within ${ms / 1000}s`);
}
