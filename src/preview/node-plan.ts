import type { Settings } from "../config/settings.ts";
import type { ClusterView } from "../plan/in-place.ts";
import { planShutdown } from "../plan/plan.ts";
import type { Pod } from "../plan/pod.ts";
import type { Site } from "../plan/policy.ts";
import { type Knowledge, recommend, type Recommendation } from "../report/plan/recommendation.ts";
import { type PlanView, viewOfPlan } from "../report/plan/view.ts";

/** What shortens a shutdown beside its budget. */
export interface Bounds {
  /** logind's. */
  readonly limitMs?: number | undefined;
  readonly withinMs?: number | undefined;
}

export interface NodeSubject extends Bounds, Partial<Knowledge> {
  readonly pods: readonly Pod[];
  readonly site: Site;
  readonly cluster?: ClusterView;
}

export function lowerOf({ limitMs = Infinity, withinMs = Infinity }: Bounds): number {
  return Math.min(limitMs, withinMs);
}

/** The plan of a node that goes down alone, and the suggested budget if there is anything to say for one. Pure. */
export function previewNode(
  subject: NodeSubject,
  settings: Settings,
): { view: PlanView; remedy: Recommendation | null } {
  const { pods, site, cluster, limitMs, withinMs, reports = [], batteryMs } = subject;
  const view = viewOfPlan(planShutdown(pods, settings, site, lowerOf(subject), cluster), limitMs, withinMs);
  const remedy = recommend(pods, settings, site, { reports, batteryMs: withinMs ?? batteryMs });
  const isCalledFor = view.cutPods > 0 || remedy.isShortOfMeasured || Object.keys(remedy.settings).length > 0;
  return { view, remedy: isCalledFor ? remedy : null };
}
