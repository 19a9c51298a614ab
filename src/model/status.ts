import { formatDuration } from "../base/duration.ts";
import type { Outcome } from "./report.ts";

export type AgentStatus =
  | { readonly kind: "unarmed"; readonly problem: string }
  | { readonly kind: "armed"; readonly budgetMs: number; readonly limitMs: number; readonly observeOnly: boolean }
  | { readonly kind: "stopping"; readonly windowMs: number }
  | { readonly kind: "drilling" }
  /** With no outcome if an earlier process did the work. */
  | { readonly kind: "released"; readonly outcome: Outcome | undefined };

export function holdsLock(status: AgentStatus): boolean {
  return status.kind === "armed" || status.kind === "stopping" || status.kind === "drilling";
}

/** The sentence that `systemctl status` shows. */
export function describeStatus(status: AgentStatus): string {
  switch (status.kind) {
    case "unarmed":
      return `Not armed: ${status.problem}`;
    case "armed": {
      const [budget, limit] = [status.budgetMs, status.limitMs].map(formatDuration);
      if (status.observeOnly) return "Observing only: a shutdown is planned and reported, but no pod is stopped";
      if (status.limitMs >= status.budgetMs) return `Armed: a shutdown waits up to ${budget} for the pods`;
      return `Armed, but logind allows only ${limit} of the ${budget} budget: the plan is scaled to fit`;
    }
    case "stopping":
      return `Shutting down: stopping the pods within ${formatDuration(status.windowMs)}`;
    case "drilling":
      return "Drill under way: the kubelet is stopped until it ends; the restore command ends it now";
    case "released":
      return `Done${status.outcome ? ` (${status.outcome})` : ""}: the host may go down`;
  }
}
