import { podName, type PodRef } from "../plan/pod.ts";
import type { Taint } from "../plan/taints.ts";
import { HEARTBEAT_MS, type PastRun, type PublishedStatus } from "./annotation.ts";
import type { NodeFacts } from "./node-facts.ts";
import type { ProblemId } from "./problems.ts";

const OVERDUE_MS = 1.5 * HEARTBEAT_MS;
/** The controller looks every 5 s, and taints one node of a zone every 10 s. */
const CONTROLLER_ALLOWANCE_MS = 20_000;
/** The outcome stays until the next shutdown, which may be months away. A flag that nobody can clear gets ignored. */
const UNCLEAN_FLAGGED_MS = 7 * 24 * 3_600_000;

/** One node, as `nodes -o json` prints it. */
export interface NodeView {
  readonly name: string;
  readonly ready: NonNullable<NodeFacts["ready"]> | null;
  readonly agent: "armed" | "stale" | "absent";
  readonly version: string | null;
  readonly writtenAt: string | null;
  readonly lastShutdown: PastRun | null;
  readonly lastDrill: PastRun | null;
  readonly problems: readonly ProblemId[];
  /** For people: why the agent is unarmed, or why its silence is no problem. */
  readonly note: string | null;
  /** In the agent's words. */
  readonly stuckReturn: string | null;
  readonly configFault: string | null;
  /** The dead replicas that stay Terminating while the node is off, as namespace/name. */
  readonly terminatingPods: readonly string[];
}

interface AgentVerdict {
  readonly agent: NodeView["agent"];
  readonly problem?: ProblemId;
  readonly note?: string | undefined;
}

export function judgeNode(node: NodeFacts, nowMs: number, terminating: readonly PodRef[] = []): NodeView {
  const status = typeof node.published === "object" ? node.published : undefined;
  const { agent, problem, note } = judgeAgent(node, status, nowMs);
  const last = status?.lastShutdown;
  const isRecent = status?.state === "armed" && Math.abs(nowMs - Date.parse(status.writtenAt)) <= OVERDUE_MS;
  const { stuckReturn = null, configFault = null } = isRecent ? status : {};
  const problems: (ProblemId | false | undefined)[] = [
    node.ready === "Unknown" && !node.hasShutdownMark && "down-without-notice",
    overdueTaint(node, nowMs) && "taint-missing",
    node.ready === undefined && "no-ready-condition",
    last?.outcome === "unclean" && nowMs - Date.parse(last.at) < UNCLEAN_FLAGGED_MS && "unclean-shutdown",
    stuckReturn !== null && "return-stuck",
    configFault !== null && "config-wrong",
    problem,
  ];
  return {
    name: node.name,
    ready: node.ready ?? null,
    agent,
    version: status?.version ?? null,
    writtenAt: status?.writtenAt ?? null,
    lastShutdown: last ?? null,
    lastDrill: status?.lastDrill ?? null,
    problems: problems.filter((id) => typeof id === "string"),
    note: note ?? null,
    stuckReturn,
    configFault,
    terminatingPods: terminating.map(podName),
  };
}

function judgeAgent(node: NodeFacts, status: PublishedStatus | undefined, nowMs: number): AgentVerdict {
  const silent = node.published === undefined ? "absent" : "stale";
  const isOtherBoot = status !== undefined && node.bootId !== undefined && status.bootId !== node.bootId;
  // A node that reports another boot is up again, and an agent that ran would have removed its marks.
  const isOff = node.ready === "Unknown" || (node.ready === "False" && !isOtherBoot);
  if (node.hasShutdownMark && isOff) return { agent: silent, note: "shut down" };
  if (node.published === undefined) {
    return node.isLinuxHost ? { agent: "absent", problem: "agent-absent" } : { agent: "absent", note: "no Linux host" };
  }
  const stale = (problem: ProblemId, note?: string): AgentVerdict => ({ agent: "stale", problem, note });
  if (!status) return stale("agent-unreadable");
  if (isOtherBoot) return stale("agent-other-boot");
  if (status.state === "stopped") return stale("agent-stopped");
  if (status.state !== "armed") return stale("agent-unarmed", status.problem ?? status.state);
  if (node.ready === "Unknown") return { agent: "stale" };
  return Math.abs(nowMs - Date.parse(status.writtenAt)) > OVERDUE_MS ? stale("agent-overdue") : { agent: "armed" };
}

/** The taint that the controller should have added by now. A time far ahead is a wrong clock, and excuses nothing. */
export function overdueTaint({ lackedTaint, readySinceMs = 0 }: NodeFacts, nowMs: number): Taint | undefined {
  return Math.abs(nowMs - readySinceMs) < CONTROLLER_ALLOWANCE_MS ? undefined : lackedTaint;
}

/** The controller then withholds the taints on purpose: the fault is more likely the control plane's, and no pod could move. */
export function isWhollyDown(nodes: readonly NodeFacts[]): boolean {
  const counted = nodes.filter(({ countsForOutage }) => countsForOutage);
  return !(counted.length > 0 ? counted : nodes).some(({ ready }) => ready === "True");
}
