import type { Settings } from "../config/settings.ts";
import { whyDegraded } from "../model/concerns.ts";
import type { ShutdownRecord } from "../model/formats.ts";
import type { Report } from "../model/report.ts";
import type { AgentStatus, StuckReturn } from "../model/status.ts";
import { budgetMs } from "../plan/budget.ts";
import type { Mode } from "../shutdown/mode.ts";
import type { Drill, Rehearsed } from "./drill.ts";

export type AgentState =
  /** It has seen no time without a shutdown, so the record that it found may be that of the present one. */
  | { readonly kind: "starting"; readonly problem?: string }
  /** On its way from one of the others to the next, or beginning a return. */
  | { readonly kind: "between" }
  | { readonly kind: "unarmed"; readonly problem: string }
  | { readonly kind: "armed"; readonly limitMs: number }
  /** From the drill's acceptance until it hands the node to the return, or to a real shutdown. */
  | { readonly kind: "drilling"; readonly drill: Drill; readonly onEnd: (rehearsed: Rehearsed) => void }
  /** `displace` ends a cancelled one at once, for the next, which goes on from the journal. */
  | { readonly kind: "stopping"; readonly record: ShutdownRecord; readonly mode: Mode; displace(): void }
  /** The present shutdown has had its steps. There is no report if an earlier process took them all. */
  | { readonly kind: "done"; readonly report: Report | undefined };

/** Undefined where the last status stands. */
export function statusOf(state: AgentState, settings: Settings, stuckReturn?: StuckReturn): AgentStatus | undefined {
  switch (state.kind) {
    case "between":
      return undefined;
    case "starting":
    case "unarmed":
      return state.problem === undefined ? undefined : { kind: "unarmed", problem: state.problem };
    case "armed":
      return {
        kind: "armed",
        budgetMs: budgetMs(settings),
        limitMs: state.limitMs,
        observeOnly: settings.observeOnly,
        ...(stuckReturn && { stuckReturn }),
      };
    case "drilling":
      return { kind: "drilling" };
    case "stopping":
      return state.mode.touchesNode
        ? { kind: "stopping", windowMs: state.record.deadlineMs - state.record.startMs }
        : undefined;
    case "done":
      return { kind: "released", outcome: state.report?.outcome, why: state.report && whyDegraded(state.report) };
  }
}
