/** What the drill command and the running agent say to each other. */
import type { DrillStep } from "../agent/drill.ts";
import type { Report } from "../model/report.ts";
import type { DrillOrder } from "../plan/drill.ts";
import type { PlanView } from "../report/plan/view.ts";
import type { Guard } from "./guards.ts";
import type { Verdict } from "./verdict.ts";

const TOLD_STEPS = ["stage", "pod", "volume", "host-hook", "problem", "hold"] as const;

export interface DrillRequest {
  readonly order: DrillOrder;
  /** The node's name. Without it nothing is begun. */
  readonly confirm?: string | undefined;
  /** How long a shutdown may take on battery, for the suggested budget. */
  readonly batteryMs?: number | undefined;
}

export interface Preview {
  readonly node: string;
  readonly order: DrillOrder;
  readonly plan: PlanView;
  readonly guards: readonly Guard[];
}

export type DrillProgress =
  | { readonly kind: "begun"; readonly id: string; readonly preview: Preview }
  | Extract<DrillStep, { kind: (typeof TOLD_STEPS)[number] }>
  | { readonly kind: "return" };

export type DrillAnswer =
  | (Preview & { readonly started: false })
  | (Preview & { readonly started: true; readonly id: string; readonly report: Report; readonly verdict: Verdict });

export function isProgress(step: DrillStep): step is DrillStep & DrillProgress {
  return TOLD_STEPS.some((kind) => kind === step.kind);
}
