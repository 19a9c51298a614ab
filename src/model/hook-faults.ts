/** What it means for a report that one of the operator's hooks went wrong. */
import { seconds } from "../text/words.ts";
import type { HookReport, Problem, Report } from "./report.ts";

const LONGEST_QUOTE = 200;

export function failedHooks({ hooks = [] }: Pick<Report, "hooks">): HookReport[] {
  return hooks.filter((hook) => problemOfHook(hook) !== undefined);
}

export function problemOfHook(hook: HookReport): Problem | undefined {
  const fault = faultOf(hook);
  return fault === undefined ? undefined : { step: "host-hook", message: `the hook ${hook.name} ${fault}` };
}

/** Adds the hooks of the return, in place of what the report has of them. */
export function withLaterHooks(report: Report, hooks: readonly HookReport[]): Report {
  const later = hooks.filter(({ when }) => when === "after-return");
  if (later.length === 0) return report;
  const isNew = ({ message }: Problem): boolean => !report.problems.some((had) => had.message === message);
  const problems = later.flatMap((hook) => problemOfHook(hook) ?? []).filter(isNew);
  return {
    ...report,
    outcome: report.outcome === "clean" && problems.length > 0 ? "degraded" : report.outcome,
    problems: [...report.problems, ...problems],
    hooks: [...(report.hooks ?? []).filter(({ when }) => when !== "after-return"), ...later],
  };
}

function faultOf({ result, timeoutMs, exitCode, signal, output = "" }: HookReport): string | undefined {
  const lastLine = output.trim().split("\n").at(-1)?.slice(0, LONGEST_QUOTE).trim();
  const quote = lastLine ? `: ${lastLine}` : "";
  switch (result) {
    case "failed":
      if (exitCode !== undefined) return `failed with exit code ${exitCode}${quote}`;
      return signal === undefined ? `could not be started${quote}` : `was killed by ${signal}${quote}`;
    case "timeout":
      return `was killed, as it had not ended after ${seconds(timeoutMs)}; find out what it waited for, or raise its timeout`;
    case "skipped":
      return "was not run, as the shutdown had no time left for it";
    case "interrupted":
      return "was interrupted, and is not run again; check by hand whether it did its work";
    case "waiting":
    case "running":
    case "ok":
      return undefined;
  }
}
