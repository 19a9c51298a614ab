import { systemClock as clock, resultWithin } from "../base/clock.ts";
import { connect, type Connection } from "../fleet/connect.ts";
import { clearDeadReplicas, findDeadReplicas } from "../fleet/dead-replicas.ts";
import { isAwaitedBack, judgeNode } from "../fleet/judge.ts";
import type { NodeFacts } from "../fleet/node-facts.ts";
import { type FleetView, renderFleet } from "../fleet/render.ts";
import { repairTaints } from "../fleet/repair.ts";
import { awaitService, survey, type Survey } from "../fleet/survey.ts";
import { areAllInService, countNodes } from "../fleet/tally.ts";
import { seconds } from "../text/words.ts";
import { type CommonOptions, failAsData, printData } from "./options.ts";
import { exitWith, printLines, terminalStyle } from "./terminal.ts";

/** What the result may take once a wait is over. */
const AFTER_WAIT_MS = 5000;

export interface NodesOptions extends CommonOptions {
  readonly context?: string;
  readonly repair?: boolean;
  readonly strict?: boolean;
  /** In milliseconds. */
  readonly wait?: number;
}

export async function nodes(options: NodesOptions): Promise<never> {
  // An empty flag, as from a script's unset variable, must not widen a repair to every node.
  const name = process.env["KSA_NODE_NAME"] === "" ? options.nodeName || undefined : options.nodeName;
  const surveying = surveyAsAsked(options, name);
  const { connection, listed, chosen, leases, leasesUnlisted } = await (options.strict
    ? surveying.catch(failAsData(options, { allInService: false }))
    : surveying);
  const { context, cluster } = connection;
  const isAwaited = (node: NodeFacts): boolean => name === undefined && isAwaitedBack(node, leases.get(node.name));
  const { repair, after } = options.repair
    ? await repairTaints(cluster, listed, clock, chosen, isAwaited)
    : { repair: null, after: chosen };

  const finding = findDeadReplicas(cluster, after);
  const inTime = await (options.wait === undefined ? finding : resultWithin(clock, AFTER_WAIT_MS, finding));
  const { found, unlisted } = inTime ?? { found: new Map<string, never>(), unlisted: "the API did not answer in time" };
  const { pods, left } = options.repair ? await clearDeadReplicas(cluster, found) : { pods: [], left: found };

  const nowMs = clock.wallTime().getTime();
  const judged = after.map((node) =>
    judgeNode(node, nowMs, { terminating: left.get(node.name), lease: leases.get(node.name), context: context.name }),
  );
  const view: FleetView = {
    context: context.name,
    nodes: judged,
    counts: countNodes(judged),
    allInService: areAllInService(judged),
    repair: repair && { ...repair, pods },
    podsUnlisted: unlisted,
    leasesUnlisted,
  };
  if (options.output !== "text") printData(options.output, view);
  else printLines(renderFleet(view, nowMs, terminalStyle()));
  if (repair?.refused) throw new Error(`--repair is refused: ${repair.refused}`);
  const hasFailed = [...(repair?.nodes ?? []), ...pods].some(({ result }) => result === "failed");
  const isWell = options.strict ? view.allInService : view.counts.withProblems === 0;
  return exitWith(isWell && !hasFailed ? 0 : 1);
}

function surveyAsAsked(options: NodesOptions, name: string | undefined): Promise<Survey> {
  const { wait, strict = false, repair = false } = options;
  let connection: Connection | undefined;
  // The login may be down along with the cluster, so it is waited for too.
  const look = async (): Promise<Survey> =>
    survey((connection ??= await connect(options, process.env, clock)), { name, strict, narrow: !repair });
  if (wait === undefined) return look();
  const untilMs = clock.nowMs() + wait;
  return awaitService(look, wait, clock, (awaited) => {
    const left = seconds(Math.ceil((untilMs - clock.nowMs()) / 1000) * 1000);
    printLines([`Waiting up to ${left} for ${awaited}`], process.stderr);
  });
}
