/** What the plan of a node and that of a cluster have in common. */
import { printable } from "../text/printable.ts";
import type { Style } from "../text/style.ts";
import { counted, wrap } from "../text/words.ts";
import type { CommonOptions } from "./options.ts";
import { exitWith } from "./terminal.ts";

export interface PlanOptions extends CommonOptions {
  readonly pods?: string;
  readonly example?: boolean;
  readonly cluster?: boolean;
  readonly context?: string;
  readonly limit?: number;
  readonly within?: number;
  readonly strict?: boolean;
}

export function headLines(title: string, notes: readonly string[], style: Style): string[] {
  return [
    style.paint("bold", printable(title)),
    ...notes.flatMap((note) => wrap(printable(note), style.columns).map((line) => style.paint("warn", line))),
    "",
  ];
}

export function endPlan({ strict }: PlanOptions, cutPods: number): Promise<never> {
  if (strict && cutPods > 0) throw new Error(`--strict: ${counted(cutPods, "pod")} may get less time than asked for`);
  return exitWith(0);
}
