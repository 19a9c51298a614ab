/** What `report --node-name` gets from the cluster. */
import { fieldsOf, textOf } from "../base/untrusted.ts";
import { printable } from "../text/printable.ts";
import { utcTime } from "../text/words.ts";
import type { PastRun } from "./annotation.ts";
import { onlyNamed } from "./cluster.ts";
import { type Connection, failToList } from "./connect.ts";
import { hasReportedShutdown, isOtherBoot } from "./judge.ts";
import { parseSummary, type ShutdownSummary, SUMMARY_ANNOTATION } from "./last-shutdown.ts";
import { type NodeFacts, readNodeFacts, statusOf } from "./node-facts.ts";
import { nodeNamed } from "./survey.ts";

const ON_THE_NODE = "on the node, run: sudo kubelet-shutdown-agent report";

export async function findSummary({ context, cluster }: Connection, name: string): Promise<ShutdownSummary> {
  const listed = await cluster
    .listAll("/api/v1/nodes", (node) => [{ ...readNodeFacts(node), text: summaryText(node) }], onlyNamed(name))
    .catch(failToList("nodes", context));
  const node = nodeNamed(name, listed, context.name);
  return lastSummaryOf(node, node.text);
}

function summaryText(node: unknown): string | undefined {
  return textOf(fieldsOf(node, "metadata", "annotations")[SUMMARY_ANNOTATION]);
}

/** As on the node, an older shutdown never stands in for one that may have followed it. */
export function lastSummaryOf(node: NodeFacts, text: string | undefined): ShutdownSummary {
  const fail = (problem: string): Error => new Error(printable(`${node.name} ${problem}`));
  const summary = text === undefined ? undefined : parseSummary(text);
  if (summary && node.endedShutdown) return summary;

  const status = statusOf(node);
  if (node.published === undefined) throw fail(`has no agent, or one that only observes; ${ON_THE_NODE}`);
  if (!status || (text !== undefined && !summary)) throw fail(`has a damaged status or summary; ${ON_THE_NODE}`);
  const { lastShutdown, lastDrill, version } = status;
  const silence = whyOutdated(node);
  if (silence) {
    const earlier = lastShutdown ? ` The last shutdown that it told of was ${describeRun(lastShutdown)}.` : "";
    throw fail(`${silence}.${earlier} Ask again when it is back; nodes --wait 10m waits for that`);
  }
  if (!lastShutdown) {
    const drill = lastDrill ? `. Its last drill was ${describeRun(lastDrill)}; to see it, ${ON_THE_NODE}` : "";
    throw fail(`has had no shutdown since its agent was installed${drill}`);
  }
  if (summary?.startedAt === lastShutdown.at) return summary;
  throw fail(
    `tells only that its last shutdown was ${describeRun(lastShutdown)}, as its agent (${version}) publishes no ` +
      `summary. Upgrade the agent, or ${ON_THE_NODE}`,
  );
}

function whyOutdated(node: NodeFacts): string | undefined {
  if (isOtherBoot(node)) return "has booted, and its agent has not reported since";
  if (node.hasShutdownMark && !statusOf(node)?.returning && !hasReportedShutdown(node))
    return "has begun a shutdown or drill, and has not told how that ended";
  return node.ready === "Unknown" ? "is unreachable, and may have gone down without telling the cluster" : undefined;
}

function describeRun({ outcome, reason, at }: PastRun): string {
  return `${outcome}${reason ? ` (${reason})` : ""}, at ${utcTime(Date.parse(at))}`;
}
