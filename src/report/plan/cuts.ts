/** The graces that a plan cuts, if earlier pods use all their time. */
import type { Plan } from "../../plan/plan.ts";
import { podName } from "../../plan/pod.ts";
import { counted, seconds, someOf } from "../../text/words.ts";

export interface Cut {
  readonly pod: string;
  readonly graceMs: number;
  readonly wantedGraceMs: number;
}

/** The deepest first. */
export function cutsOf({ stages }: Pick<Plan, "stages">): Cut[] {
  return stages
    .flatMap(({ pods }) => pods)
    .map(({ pod, graceMs }) => ({ pod: podName(pod), graceMs, wantedGraceMs: pod.graceMs ?? 0 }))
    .filter(({ graceMs, wantedGraceMs }) => graceMs < wantedGraceMs)
    .sort(deepestFirst);
}

export function deepestFirst(a: Cut, b: Cut): number {
  return b.wantedGraceMs - b.graceMs - (a.wantedGraceMs - a.graceMs);
}

export function nameCut({ pod, graceMs, wantedGraceMs }: Cut): string {
  return `${pod} (${seconds(graceMs)} of ${seconds(wantedGraceMs)})`;
}

export function describeCuts(cuts: readonly Cut[], podCount: number, mostNamed?: number): string {
  const pods = counted(podCount, "pod");
  if (cuts.length === 0) return `Every pod gets the time that it asks for (${pods}).`;
  const names = someOf(cuts.map(nameCut), mostNamed);
  return `${cuts.length} of ${pods} may get less time than asked for: ${names}.`;
}
