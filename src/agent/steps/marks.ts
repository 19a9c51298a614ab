import { Refusal } from "../../base/errors.ts";
import { backoffMs, type Patience, retry } from "../../base/retry.ts";
import { type Pod, podName } from "../../plan/pod.ts";
import type { TaintChange } from "../../plan/taints.ts";
import type { CompletionContext } from "../return-context.ts";
import { isDeadReplica } from "./dead-replicas.ts";

/** Credentials that may never taint are a supported set-up, so the cordon does not wait for this step for ever. */
const TAINT_TRIES = 5;

/** The taints come first: one that is to keep pods away after the boot must be there before the cordon goes. */
export async function updateTaintsOrPutOff(context: CompletionContext): Promise<void> {
  const { ports, keeper } = context;
  const isAfterShutdown = keeper.current !== keeper.ofThisBoot && !keeper.current?.drill;
  const changes = isAfterShutdown && !keeper.current?.returnTainted ? ports.settings.taintsOnReturn : [];
  if (!(await updateTaints(context, changes, TAINT_TRIES))) context.refusedTaints = changes;
}

export function uncordon(context: CompletionContext): Promise<unknown> {
  return persist(context, "uncordon the node", (signal) => context.ports.nodeApi.uncordon(signal));
}

export function clearShutdownCondition(context: CompletionContext): Promise<unknown> {
  const { nodeApi } = context.ports;
  return persist(context, "clear the node's shutdown condition", (signal) => nodeApi.clearShutdownCondition(signal));
}

/** The API takes other writes by now. If it still refuses, only the agent's own taints, if any, are insisted on. */
export async function updatePutOffTaints(context: CompletionContext): Promise<void> {
  if (context.refusedTaints && !(await updateTaints(context, context.refusedTaints, 1)))
    await updateTaints(context, []);
}

export async function unmarkPods(context: CompletionContext): Promise<void> {
  const { podApi, settings } = context.ports;
  let marked: Pod[] = [];
  await persist(context, "list the node's pods", async (signal) => {
    marked = (await podApi.list(signal)).filter((pod) => pod.mark !== undefined);
  });
  const survivors = marked.filter((pod) => pod.source === "mirror" || !pod.terminal);
  context.deadReplicas = marked.filter((pod) => !settings.keepTerminatedPods && isDeadReplica(pod));
  await Promise.all(
    survivors.map((pod) => persist(context, `unmark ${podName(pod)}`, (signal) => podApi.unmark(pod, signal))),
  );
}

async function updateTaints(
  context: CompletionContext,
  then: readonly TaintChange[],
  tries?: number,
): Promise<boolean> {
  const { ports, keeper } = context;
  const record = keeper.current;
  const done = await persist(
    context,
    "update the node's taints",
    (signal) => ports.nodeApi.removeOwnTaints(then, signal),
    tries,
  );
  // The rest of the return may outlast this process, and by then an admin may have removed such a taint.
  if (done && then.length > 0 && keeper.current?.startedAt === record?.startedAt) keeper.amend({ returnTainted: true });
  return done;
}

/**
 * Even a refusal is tried again: an API server that has only just started refuses what it will soon allow. Says false
 * if it has given up after a refusal.
 */
function persist(
  { ports, keeper, writes, troubles, cutShort }: CompletionContext,
  what: string,
  attempt: (signal: AbortSignal) => Promise<unknown>,
  tries?: number,
): Promise<boolean> {
  const patience: Patience = {
    signal: cutShort,
    pauseMs: (retries) => backoffMs(retries, 250, 30_000),
    tries,
  };
  const watched = (signal: AbortSignal): Promise<unknown> =>
    attempt(signal).catch((error: unknown) => {
      // With no record and no refusal, nothing says that there is anything to undo.
      if (!signal.aborted && (keeper.current || error instanceof Refusal)) troubles?.failed(what, error);
      throw error;
    });
  return retry(ports.clock, patience, async (retries) => {
    const delivery = await writes.send(watched);
    if (delivery.result !== "refused") return true;
    if (retries === 0) ports.log.warn({ error: delivery.problem }, `Could not ${what}`);
    throw new Refusal(delivery.problem);
  })
    .catch(() => false)
    .finally(() => troubles?.ended(what));
}
