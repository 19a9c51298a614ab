import { SHUTDOWN_GAP_MS } from "../base/retry-after.ts";
import { type Bound, endIf, now, runSteps, type Steps, together, wait, when } from "../base/steps.ts";
import type { Ports } from "../model/ports.ts";
import { ApiWrites } from "../shutdown/api-writes.ts";
import type { RecordKeeper } from "../shutdown/record.ts";
import type { BeforeKubeletContext, CompletionContext, ReturnContext, ReturnOrder } from "./return-context.ts";
import { awaitPod, leavesTaintsToThePod, needsThePodsRights } from "./steps/await-pod.ts";
import { finishCutOffPods, removeCutOffContainers } from "./steps/cut-offs.ts";
import { deleteDeadReplicas, warnOfDeadReplicas } from "./steps/dead-replicas.ts";
import { awaitFormerMembers, noteApiIsUp, sayArmed, sayReturning, threeMinutesOfApi } from "./steps/former-members.ts";
import { awaitService, hasReturnHooks, noteUncordoned, runReturnHooks, serviceForHooks } from "./steps/hooks.ts";
import {
  clearShutdownCondition,
  uncordon,
  unmarkPods,
  updatePutOffTaints,
  updateTaintsOrPutOff,
} from "./steps/marks.ts";
import { deliverMissedDelistings, deliverMissedStatuses } from "./steps/missed-writes.ts";
import { awaitReadiness } from "./steps/readiness.ts";
import { clearRecord, markRecordOver, noteKubeletStarted } from "./steps/record.ts";
import { startKubelet } from "./steps/start-kubelet.ts";

const oneSecond: Bound<ReturnContext> = ({ ports }) => ports.clock.nowMs() + 1000;
const fiveSeconds: Bound<ReturnContext> = ({ ports }) => ports.clock.nowMs() + 5000;
const ninetySeconds: Bound<ReturnContext> = ({ ports }) => ports.clock.nowMs() + 90_000;
const theirGrace: Bound<CompletionContext> = (context) =>
  context.hurried
    ? fiveSeconds(context)
    : Math.max(...(context.keeper.current?.cutOff ?? []).map(({ graceEndMs }) => graceEndMs), 0);
/** Nothing waits for such a step, and giving it up would leave the node out of service. */
const untilCutShort: Bound<ReturnContext> = () => Infinity;

/** The kubelet's start waits for these. They run only if there is a shutdown or a drill to return from. */
const BEFORE_THE_KUBELET: Steps<BeforeKubeletContext> = [
  now(markRecordOver),
  together([wait(deliverMissedStatuses, fiveSeconds)], [wait(deliverMissedDelistings, fiveSeconds)]),
  wait(removeCutOffContainers, fiveSeconds),
];

/** The marks say themselves whose they are, so these are safe at every start and need no record. */
const FROM_THE_KUBELET_ON: Steps<CompletionContext> = [
  now((context) => (followsBoot(context) ? sayReturning : sayArmed)(context)),
  when(hasCutOffPods, [wait(finishCutOffPods, theirGrace)]),
  wait(startKubelet, untilCutShort),
  endIf(isCutShort),
  when(mayHaveLeftMarks, [
    now(noteKubeletStarted),
    when(needsThePodsRights, [wait(awaitPod, untilCutShort), endIf(isCutShort)]),
    together(
      [
        wait(updateTaintsOrPutOff, untilCutShort),
        when(followsBoot, [
          now(noteApiIsUp),
          wait(awaitReadiness, ninetySeconds),
          now(sayArmed),
          when(followsClusterShutdown, [wait(awaitFormerMembers, threeMinutesOfApi)]),
        ]),
        wait(uncordon, untilCutShort),
        wait(clearShutdownCondition, untilCutShort),
        now(noteUncordoned),
        together([wait(updatePutOffTaints, untilCutShort)], [when(followsBoot, [wait(runReturnHooks, untilCutShort)])]),
      ],
      [wait(unmarkPods, untilCutShort), wait(deleteDeadReplicas, ninetySeconds)],
      // No boot has started again what a hook has stopped, and the way to the API may be among that.
      [when(hasHooksWithoutBoot, [wait(awaitService, serviceForHooks), wait(runReturnHooks, untilCutShort)])],
    ),
    // What refused them may have started since.
    wait(deleteDeadReplicas, ninetySeconds),
    endIf(isCutShort),
    wait(warnOfDeadReplicas, oneSecond),
    endIf(leavesTaintsToThePod),
    wait(clearRecord, oneSecond),
  ]),
];

function isCutShort({ cutShort }: ReturnContext): boolean {
  return cutShort.aborted;
}

function hasCutOffPods({ keeper }: ReturnContext): boolean {
  return Boolean(keeper.ofThisBoot?.cutOff?.length);
}

function followsBoot({ keeper, hurried }: CompletionContext): boolean {
  return keeper.current !== keeper.ofThisBoot && !hurried;
}

function hasHooksWithoutBoot(context: CompletionContext): boolean {
  return hasReturnHooks(context) && !followsBoot(context);
}

function followsClusterShutdown({ keeper }: ReturnContext): boolean {
  return keeper.current?.declared?.cluster === true;
}

/** An observer writes nothing to the API, unless it has a record from before it was one, or is asked to. */
function mayHaveLeftMarks({ ports, keeper, forceStart }: CompletionContext): boolean {
  return !ports.settings.observeOnly || keeper.current !== undefined || forceStart;
}

/** Never rejects. */
export async function beginReturn(ports: Ports, keeper: RecordKeeper, cutShort: AbortSignal): Promise<void> {
  if (keeper.current) await runSteps(BEFORE_THE_KUBELET, { ports, keeper, cutShort, record: keeper.current });
}

/** Keeps trying until `cutShort` fires, and says whether it got through. */
export function completeReturn(
  ports: Ports,
  keeper: RecordKeeper,
  cutShort: AbortSignal,
  order: ReturnOrder,
): Promise<boolean> {
  // One in a hurry has only seconds, so like a shutdown it cannot wait out a long Retry-After.
  const writes = new ApiWrites(ports.clock, cutShort, order.hurried ? { scoutGapMs: SHUTDOWN_GAP_MS } : {});
  return runSteps(FROM_THE_KUBELET_ON, { ports, keeper, cutShort, writes, ...order }).finally(() => writes.close());
}
