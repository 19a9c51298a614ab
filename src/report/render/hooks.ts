/** The operator's hooks in a report, in words. */
import type { HookReport, Report } from "../../model/report.ts";
import { printable } from "../../text/printable.ts";
import { seconds } from "../../text/words.ts";
import type { Phrase, Verdict } from "./parts.ts";

export interface HookView {
  /** May hold anything. */
  readonly name: string;
  readonly when: string;
  readonly result: Phrase;
  /** The end of what it wrote, as lines that are safe to print. */
  readonly output: readonly string[];
}

const SHOWN_LINES = 10;

export function hookViews({ hooks = [], observeOnly }: Report): HookView[] {
  return hooks.map((hook) => ({
    name: hook.name,
    when: hook.when,
    result: observeOnly ? { text: "not run, as the agent only observed" } : resultOfHook(hook),
    output: hook.output?.trim() ? hook.output.trimEnd().split(/\r?\n/).slice(-SHOWN_LINES).map(plainLine) : [],
  }));
}

function plainLine(line: string): string {
  return printable(line.replaceAll("\t", "  "));
}

export function resultOfHook(hook: HookReport): Phrase {
  return { text: wordsFor(hook), tone: toneOfHook(hook) };
}

export function toneOfHook({ result }: HookReport): Verdict | undefined {
  return result === "ok" ? undefined : "warn";
}

function wordsFor({ result, startMs = 0, endMs = startMs, exitCode }: HookReport): string {
  const took = seconds(Math.max(0, endMs - startMs));
  switch (result) {
    case "ok":
      return `ok after ${took}`;
    case "failed":
      return `failed after ${took}${exitCode === undefined ? "" : `, exit code ${exitCode}`}`;
    case "timeout":
      return `killed at its timeout, after ${took}`;
    case "interrupted":
      return "interrupted";
    case "running":
      return "started, but its end was not seen";
    case "skipped":
      return "not run, as no time was left";
    case "waiting":
      return "not run, as the shutdown ended first";
  }
}
