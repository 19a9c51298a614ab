/**
 * A NoExecute taint has the cluster delete the node's pods, and out-of-service detaches their volumes too. So it
 * waits until only static pods run and nothing is mounted.
 */
import { endsBy } from "../../base/clock.ts";
import { describeError } from "../../base/errors.ts";
import { stagedPods } from "../../plan/plan.ts";
import { type Pod, podName } from "../../plan/pod.ts";
import { formatTaint, isTolerated, type Taint } from "../../plan/taints.ts";
import { quarterOfTightTier } from "../bounds.ts";
import type { PlannedContext, TierContext } from "../planned-context.ts";

/** For when the API goes down with the static pods. If it is too early, there is still the last try. */
export async function addNoExecuteEarly(context: TierContext, untilMs: number): Promise<void> {
  await addIfSafe(context, untilMs, quarterOfTightTier(context));
}

export async function addNoExecuteAtLast(context: PlannedContext, untilMs: number): Promise<void> {
  for (const taint of configured(context)) {
    const pod = wouldEvict(context, taint);
    if (!pod) continue;
    const why = `it would evict ${podName(pod)}, which restarts in place; give that pod a toleration for it`;
    context.recorder.problem("taints", `${formatTaint(taint)} was not set, because ${why}`);
  }
  const obstacle = await addIfSafe(context, untilMs);
  if (obstacle !== undefined)
    context.recorder.problem("taints", `the NoExecute taints were not set, because ${obstacle}`);
}

function configured({ ports }: PlannedContext): Taint[] {
  return ports.settings.taints.filter(({ effect }) => effect === "NoExecute");
}

function wouldEvict({ ports, plan }: PlannedContext, taint: Taint): Pod | undefined {
  return [...stagedPods(plan), ...plan.unstarted]
    .map((pod) => ports.pods.get(pod.uid) ?? pod)
    .find((pod) => plan.inPlaceOf(pod) && !isTolerated(taint, pod.tolerations));
}

/** Returns what stands in the way, if anything. */
async function addIfSafe(context: PlannedContext, untilMs: number, lastWaitMs = Infinity): Promise<string | undefined> {
  const { ports, writes, noExecuteTaints } = context;
  const taints = configured(context).filter((taint) => !wouldEvict(context, taint));
  if (taints.length === 0 || noExecuteTaints.areAdded) return undefined;

  const check = obstacleToEviction(context).catch(describeError);
  const obstacle = (await endsBy(ports.clock, untilMs, check)) ? await check : "the host did not answer in time";
  if (obstacle !== undefined || context.cancelled.aborted) return obstacle;
  noExecuteTaints.areAdded = true;
  const written = writes.write("taints", (signal) => ports.nodeApi.addTaints(taints, signal));
  await writes.brieflyBy(written, lastWaitMs);
  return undefined;
}

async function obstacleToEviction({ ports, plan, recorder }: PlannedContext): Promise<string | undefined> {
  if (!(await ports.kubelet.state()).stopped) return "the kubelet runs again";
  const running = new Set(
    (await ports.runtime.containers()).filter(({ state }) => state === "running").map(({ podUid }) => podUid),
  );
  const planned = stagedPods(plan);
  const unconfirmed = [
    ...planned.filter((pod) => !recorder.hasEnded(pod)),
    ...[...planned, ...ports.pods.all()].filter((pod) => running.has(pod.runtimeUid)),
  ];
  const pod = unconfirmed.find(({ source, uid }) => source === "api" && uid !== ports.site.agentPodUid);
  if (pod) return `pod ${podName(pod)} may still run`;
  const [mount] = await ports.volumes.stillMounted();
  return mount === undefined ? undefined : `${mount} is still mounted`;
}
