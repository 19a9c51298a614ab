import pLimit from "p-limit";
import type { Clock } from "../base/clock.ts";
import { describeError } from "../base/errors.ts";
import { retry } from "../base/retry.ts";
import { againAfter, statusCodeOf } from "../kube/client.ts";
import { swapTaintPatch } from "../kube/node-patches.ts";
import { formatTaint, NOT_READY_TAINT, UNREACHABLE_TAINT } from "../plan/taints.ts";
import type { ClusterNodes } from "./cluster.ts";
import { isWhollyDown, overdueTaint } from "./judge.ts";
import { type NodeFacts, readNodeFacts } from "./node-facts.ts";

const CONCURRENCY = 4;
const CONFLICT_RETRIES = 5;
const NO_READY_CONDITION = "it has no Ready condition, so nothing says that it is down; look at its kubelet";
const AWAITED = "its pods wait for its return; to have them evicted all the same, name it in --node-name";
const ALL_DOWN =
  "every node is down, so the fault may be the control plane's, and evicted pods would have nowhere to go; " +
  "bring a node back first";

export interface NodeRepair {
  readonly node: string;
  readonly result: "tainted" | "skipped" | "failed";
  /** The taint that was added, or why none was. */
  readonly detail: string;
}

export interface Repair {
  /** Why nothing was tried. */
  readonly refused: string | null;
  readonly nodes: readonly NodeRepair[];
}

interface Attempt extends Omit<NodeRepair, "node"> {
  /** Undefined if the node is gone. */
  readonly after: NodeFacts | undefined;
}

/**
 * Adds the overdue taints of `nodes`, which are some or all of `all`, but for those that `isAwaited`. Never rejects.
 * `after` is `nodes`, with each that was read again as it was last seen.
 */
export async function repairTaints(
  cluster: ClusterNodes,
  all: readonly NodeFacts[],
  clock: Clock,
  nodes = all,
  isAwaited: (node: NodeFacts) => boolean = () => false,
): Promise<{ repair: Repair; after: readonly NodeFacts[] }> {
  if (all.length > 0 && isWhollyDown(all)) return { repair: { refused: ALL_DOWN, nodes: [] }, after: nodes };
  const nowMs = clock.wallTime().getTime();
  const due = nodes.filter((node) => node.ready === undefined || overdueTaint(node, nowMs));
  const attempt = async (node: NodeFacts): Promise<Attempt> =>
    isAwaited(node) ? { result: "skipped", detail: AWAITED, after: node } : repairNode(cluster, node, clock);
  const attempts = new Map(await pLimit(CONCURRENCY).map(due, async (node) => [node, await attempt(node)] as const));
  return {
    repair: {
      refused: null,
      nodes: [...attempts].map(([{ name }, { result, detail }]) => ({ node: name, result, detail })),
    },
    after: nodes.flatMap((node) => (attempts.has(node) ? (attempts.get(node)?.after ?? []) : node)),
  };
}

/** Judges the node afresh before each write, and the write fails if the node has changed since. */
async function repairNode(cluster: ClusterNodes, listed: NodeFacts, clock: Clock): Promise<Attempt> {
  if (listed.ready === undefined) return { result: "skipped", detail: NO_READY_CONDITION, after: listed };
  try {
    return await retry(clock, againAfter([409], CONFLICT_RETRIES), async (): Promise<Attempt> => {
      const stored = await cluster.get(listed.name);
      const [node, now] = [readNodeFacts(stored), clock.wallTime()];
      const taint = overdueTaint(node, now.getTime());
      if (!taint) return { result: "skipped", detail: whyNoTaint(node), after: node };
      const opposite = taint === NOT_READY_TAINT ? UNREACHABLE_TAINT : NOT_READY_TAINT;
      const written = await cluster.patch(listed.name, stored, swapTaintPatch(stored, taint, opposite, now));
      return { result: "tainted", detail: formatTaint(taint), after: readNodeFacts(written) };
    });
  } catch (error) {
    const code = statusCodeOf(error);
    if (code === 404) return { result: "skipped", detail: "it has been deleted", after: undefined };
    const advice = code === 403 ? "; --repair needs the rights to get and patch nodes" : "";
    return { result: "failed", detail: describeError(error) + advice, after: listed };
  }
}

function whyNoTaint({ ready, lackedTaint }: NodeFacts): string {
  if (ready === undefined) return NO_READY_CONDITION;
  if (ready === "True") return "it has turned Ready";
  return lackedTaint
    ? "it has only just gone down, and Kubernetes should taint it; look again in a minute"
    : "Kubernetes has added the taint meanwhile";
}
