/** The operator's hooks in a plan. */
import { join } from "shlex";
import type { HookMoment } from "../../plan/hooks.ts";
import type { Schedule } from "../../plan/schedule.ts";
import type { Style } from "../../text/style.ts";
import { formatTable } from "../../text/table.ts";
import { seconds, wrap } from "../../text/words.ts";

export interface HookView {
  readonly name: string;
  readonly when: HookMoment;
  readonly command: readonly string[];
  readonly timeoutMs: number;
  /** What it gets in this plan. */
  readonly allowedMs: number;
  /** Null for a hook of the return. */
  readonly latestStartMs: number | null;
}

export function viewOfHooks({ hooks, returnHooks }: Schedule): HookView[] {
  const all = [...hooks, ...returnHooks.map((hook) => ({ ...hook, allowedMs: hook.timeoutMs, latestStartMs: null }))];
  return all.map(({ name, when, command, timeoutMs, allowedMs, latestStartMs }) => {
    return { name, when, command, timeoutMs, allowedMs, latestStartMs };
  });
}

export function renderHooks(hooks: readonly HookView[], style: Style): string[] {
  if (hooks.length === 0) return [];
  const isCut = ({ allowedMs, timeoutMs }: HookView): boolean => allowedMs < timeoutMs;
  const rows = hooks.map((hook) => [
    hook.name,
    hook.when,
    hook.latestStartMs === null ? "-" : seconds(hook.latestStartMs),
    isCut(hook)
      ? { text: `${seconds(hook.allowedMs)} of ${seconds(hook.timeoutMs)}`, tone: "warn" as const }
      : seconds(hook.timeoutMs),
    join([...hook.command]),
  ]);
  const columns = [
    "HOOK",
    "WHEN",
    { title: "START", alignRight: true },
    { title: "TIMEOUT", alignRight: true },
    "COMMAND",
  ];
  const cut = "This shutdown is too short for the whole timeouts, so a slow hook is killed sooner.";
  return [
    ...formatTable(columns, rows, style).map((line) => `  ${line}`),
    ...(hooks.some(isCut) ? wrap(cut, style.columns) : []),
  ];
}
