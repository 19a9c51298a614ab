import { systemClock as clock } from "../base/clock.ts";
import { describeError } from "../base/errors.ts";
import { VERSION } from "../base/version.ts";
import { ConfigError } from "../config/errors.ts";
import { ClusterNodes } from "../fleet/cluster.ts";
import { clearDeadReplicas, findDeadReplicas } from "../fleet/dead-replicas.ts";
import { judgeNode } from "../fleet/judge.ts";
import type { NodeFacts } from "../fleet/node-facts.ts";
import { type FleetView, renderFleet } from "../fleet/render.ts";
import { repairTaints } from "../fleet/repair.ts";
import { ApiClient, statusCodeOf } from "../kube/client.ts";
import { contextCredentials } from "../kube/context-credentials.ts";
import { findContext, type KubectlContext } from "../kube/kubectl-config.ts";
import { printable } from "../text/printable.ts";
import { type CommonOptions, printJson } from "./options.ts";
import { exitWith, printLines, terminalStyle } from "./terminal.ts";

export interface NodesOptions extends CommonOptions {
  readonly context?: string;
  readonly repair?: boolean;
}

const LIST_ADVICE = new Map([
  [401, "log in again, as you would for kubectl"],
  [403, "use credentials that may list nodes; a kubelet's may not"],
]);

export async function nodes(options: NodesOptions): Promise<never> {
  const context = findContext(options, process.env);
  const credentials = contextCredentials(context, clock);
  // Asked for here, a fault in them is not taken for one of the server.
  await credentials();
  const cluster = new ClusterNodes(new ApiClient(credentials, `kubelet-shutdown-agent/${VERSION}`, clock), clock);
  const listed = await cluster.list().catch((error: unknown) => Promise.reject(listFailure(context, error)));
  // An empty flag, as from a script's unset variable, must not widen a repair to every node.
  const name = process.env["KSA_NODE_NAME"] === "" ? options.nodeName || undefined : options.nodeName;
  const chosen = name === undefined ? listed : [nodeNamed(name, listed, context)];
  const { repair, after } = options.repair
    ? await repairTaints(cluster, listed, clock, chosen)
    : { repair: null, after: chosen };

  const { found, unlisted } = await findDeadReplicas(cluster, after);
  const { pods, left } = options.repair ? await clearDeadReplicas(cluster, found) : { pods: [], left: found };

  const nowMs = clock.wallTime().getTime();
  const view: FleetView = {
    context: context.name,
    nodes: after.map((node) => judgeNode(node, nowMs, left.get(node.name))),
    repair: repair && { ...repair, pods },
    podsUnlisted: unlisted,
  };
  if (options.output === "json") printJson(view);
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

function listFailure({ name, server }: KubectlContext, error: unknown): Error {
  const advice = LIST_ADVICE.get(statusCodeOf(error) ?? 0) ?? "check that kubectl get nodes works with this context";
  // JSON.parse's message quotes the answer.
  const cause = error instanceof SyntaxError ? "the answer is not JSON" : describeError(error);
  return new Error(printable(`the nodes of ${name} at ${new URL(server).origin} were not listed: ${cause}; ${advice}`));
}
