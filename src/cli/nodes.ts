import { systemClock as clock } from "../base/clock.ts";
import { ConfigError } from "../config/errors.ts";
import { connect, failToList } from "../fleet/connect.ts";
import { clearDeadReplicas, findDeadReplicas } from "../fleet/dead-replicas.ts";
import { isAwaitedBack, judgeNode } from "../fleet/judge.ts";
import { findLeases } from "../fleet/leases.ts";
import type { NodeFacts } from "../fleet/node-facts.ts";
import { type FleetView, renderFleet } from "../fleet/render.ts";
import { repairTaints } from "../fleet/repair.ts";
import type { KubectlContext } from "../kube/kubectl-config.ts";
import { printable } from "../text/printable.ts";
import { type CommonOptions, printData } from "./options.ts";
import { exitWith, printLines, terminalStyle } from "./terminal.ts";

export interface NodesOptions extends CommonOptions {
  readonly context?: string;
  readonly repair?: boolean;
}

export async function nodes(options: NodesOptions): Promise<never> {
  const { context, cluster } = await connect(options, process.env, clock);
  const listed = await cluster.list().catch(failToList("nodes", context));
  // An empty flag, as from a script's unset variable, must not widen a repair to every node.
  const name = process.env["KSA_NODE_NAME"] === "" ? options.nodeName || undefined : options.nodeName;
  const chosen = name === undefined ? listed : [nodeNamed(name, listed, context)];
  const { leases, leasesUnlisted } = await findLeases(cluster, chosen);
  const isAwaited = (node: NodeFacts): boolean => name === undefined && isAwaitedBack(node, leases.get(node.name));
  const { repair, after } = options.repair
    ? await repairTaints(cluster, listed, clock, chosen, isAwaited)
    : { repair: null, after: chosen };

  const { found, unlisted } = await findDeadReplicas(cluster, after);
  const { pods, left } = options.repair ? await clearDeadReplicas(cluster, found) : { pods: [], left: found };

  const nowMs = clock.wallTime().getTime();
  const view: FleetView = {
    context: context.name,
    nodes: after.map((node) =>
      judgeNode(node, nowMs, { terminating: left.get(node.name), lease: leases.get(node.name), context: context.name }),
    ),
    repair: repair && { ...repair, pods },
    podsUnlisted: unlisted,
    leasesUnlisted,
  };
  if (options.output !== "text") printData(options.output, view);
  else printLines(renderFleet(view, nowMs, terminalStyle()));
  if (repair?.refused) throw new Error(`--repair is refused: ${repair.refused}`);
  const hasFailed = pods.some(({ result }) => result === "failed");
  return exitWith(hasFailed || view.nodes.some(({ problems }) => problems.length > 0) ? 1 : 0);
}

function nodeNamed(name: string, listed: readonly NodeFacts[], context: KubectlContext): NodeFacts {
  const node = listed.find((candidate) => candidate.name === name);
  if (node) return node;
  throw new ConfigError(
    printable(`--node-name or KSA_NODE_NAME: ${context.name} has no node "${name}"; without it, all are listed`),
  );
}
