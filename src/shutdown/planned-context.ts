import { type Plan, type Stage, stagedPods } from "../plan/plan.ts";
import { type Timetable, timetableOf } from "./bounds.ts";
import type { ShutdownContext } from "./context.ts";
import { Detaches } from "./detaches.ts";
import { Rejector } from "./rejector.ts";
import { VolumeRelease } from "./release-volumes.ts";

/** What the steps share once the kubelet is stopped and there is a plan. */
export interface PlannedContext extends ShutdownContext {
  readonly plan: Plan;
  /** A wait for peers may spend the spare time, which moves the origin. */
  readonly times: Timetable & { originMs: number; spareMs: number };
  readonly rejector: Rejector;
  readonly volumes: VolumeRelease;
  readonly detaches: Detaches;
  /** The turns that have begun, and the end of the last tier that had any. */
  readonly turns: { readonly begun: Promise<void>[]; tierEndMs: number };
  readonly noExecuteTaints: { areAdded: boolean };
  readonly notReady: { isMarked: boolean };
}

export interface TierContext extends PlannedContext {
  readonly stage: Stage;
}

export function thePlan(context: ShutdownContext): PlannedContext {
  const { plan, ports } = context;
  if (!plan) throw new Error("a step that needs the plan came before it was made");
  const staged = stagedPods(plan);
  const notToReject = [...staged, ...(plan.spared ?? [])].map(({ uid }) => uid);
  return {
    ...context,
    plan,
    times: { ...timetableOf(context, plan), spareMs: plan.spareMs },
    rejector: new Rejector(context, plan, [...notToReject, ports.site.agentPodUid ?? ""]),
    volumes: new VolumeRelease(context, staged, [...plan.unstarted, ...plan.finished]),
    detaches: new Detaches(context, staged),
    turns: { begun: [], tierEndMs: 0 },
    noExecuteTaints: { areAdded: false },
    notReady: { isMarked: false },
  };
}

/** Each priority group of the workloads, and each part of a tier, counts as a tier of its own. */
export function tier(context: PlannedContext): TierContext[] {
  return context.plan.stages.map((stage) => ({ ...context, stage }));
}
