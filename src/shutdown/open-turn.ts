/** What a pod's turn begins with: what runs of it, and what an earlier process has done to it. */
import { retryUntil } from "../base/retry.ts";
import type { NaturalPhase } from "../model/pod-end.ts";
import type { Container, Runtime } from "../model/ports.ts";
import type { PlannedPod } from "../plan/plan.ts";
import type { Pod } from "../plan/pod.ts";
import { phaseReached } from "./exits.ts";
import type { PlannedContext } from "./planned-context.ts";
import { NO_GRACE_YET, type TurnEntry } from "./progress.ts";
import type { Turn } from "./turn.ts";

export interface Opening {
  /** As it is now in the journal. */
  readonly entry: TurnEntry;
  readonly found: readonly Container[];
  /** Those of `found` that have not exited. */
  readonly unended: Container[];
  readonly foundAtMs: number;
  /** Set if the pod has ended by itself. */
  readonly phase: NaturalPhase | undefined;
  readonly byDelete: boolean;
  /** An earlier process has started the pod's grace. */
  readonly hasBegun: boolean;
}

/** Throws if the runtime cannot speak for the pod. */
export async function openTurn(context: PlannedContext, planned: PlannedPod, turn: Turn): Promise<Opening> {
  const { ports, plan, progress } = context;
  const { clock, runtime } = ports;
  const { pod } = planned;
  const begun = progress.turnOf(pod);
  // A runtime that hangs or restarts for a while must not cost the pod its turn.
  const insist = <T>(ask: () => Promise<T>): Promise<T> => retryUntil(clock, turn.stageEndMs, turn.calledOff, ask);
  const found = await insist(() => runtime.containers(pod.runtimeUid));
  const foundAtMs = clock.nowMs();
  if (pod.started && found.length === 0 && !(await insist(() => vouchesFor(runtime, pod)))) {
    throw new Error(
      "the runtime does not know this pod, so it cannot confirm that it has stopped; check runtimeEndpoint",
    );
  }

  // Without a journal, a mark means that an earlier process may have signalled the pod.
  const signalled = begun?.signalled ?? pod.mark !== undefined;
  const phase = signalled ? undefined : await insist(() => phaseReached(ports, pod, found));
  const isOwnDelete = pod.mark === "deleted" || begun?.pod.mark === "deleted";
  const byDelete = !plan.inPlaceOf(pod) && ((planned.withdrawal === "delete" && !pod.deleting) || isOwnDelete);
  const unended = found.filter(({ state }) => state !== "exited");
  const entry: TurnEntry = {
    kind: "turn",
    // A delete leaves no mark on the pod, so only the journal tells a successor whose it was.
    pod: byDelete ? { ...pod, mark: "deleted" } : pod,
    graceEndMs: begun?.graceEndMs ?? NO_GRACE_YET,
    containerIds: [...new Set([...(begun?.containerIds ?? []), ...unended.map(({ id }) => id)])],
    signalled,
  };
  progress.note(entry);
  const hasBegun = entry.graceEndMs !== NO_GRACE_YET || begun?.signalled === true;
  return { entry, found, unended, foundAtMs, phase, byDelete, hasBegun };
}

/** A runtime that is not the kubelet's would say of any pod that nothing of it runs. */
async function vouchesFor(runtime: Runtime, { runtimeUid, mayBeForgotten }: Pod): Promise<boolean> {
  if ((await runtime.sandboxes(runtimeUid)).length > 0) return true;
  return mayBeForgotten === true && (await runtime.forgetsAtBoot()) && (await runtime.sandboxes()).length > 0;
}
