import type { PeerLease } from "../model/leases.ts";
import type { ScheduledShutdown } from "../model/status.ts";
import { isStanding } from "../plan/node-steps.ts";
import { podName, type PodRef } from "../plan/pod.ts";
import type { Taint } from "../plan/taints.ts";
import { HEARTBEAT_MS, type PastRun, type PublishedStatus } from "./annotation.ts";
import { type NodeFacts, statusOf } from "./node-facts.ts";
import { type OutOfService, outOfServiceCommands } from "./out-of-service.ts";
import type { ProblemId } from "./problems.ts";
import { hasLapsed, whyNotInService } from "./service.ts";

const OVERDUE_MS = 1.5 * HEARTBEAT_MS;
/** The controller looks every 5 s, and taints one node of a zone every 10 s. */
const CONTROLLER_ALLOWANCE_MS = 20_000;
/** The outcome stays until the next shutdown, which may be months away. A flag that nobody can clear gets ignored. */
const UNCLEAN_FLAGGED_MS = 7 * 24 * 3_600_000;
/** A shutdown cordons as soon as the kubelet has stopped. */
const CORDON_ALLOWANCE_MS = 10_000;

export const STILL_CORDONED = "back, still cordoned";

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
  /** Null unless the node is unreachable or has that taint. */
  readonly outOfService: OutOfService | null;
  /** Ready, and not known to have gone silent. */
  readonly up: boolean;
  /** Up, armed, and with nothing left of a shutdown or drill. */
  readonly inService: boolean;
  readonly whyNotInService: string | null;
  readonly cordon: NonNullable<NodeFacts["cordon"]> | null;
  /** As the kubelet last told it. */
  readonly bootId: string | null;
  /** The boot in which the agent wrote its status. */
  readonly statusBootId: string | null;
  readonly scheduledShutdown: ScheduledShutdown | null;
}

/** What is known beside the Node object. */
export interface Surroundings {
  readonly terminating?: readonly PodRef[] | undefined;
  readonly lease?: PeerLease | undefined;
  /** The kubeconfig's. */
  readonly context?: string | undefined;
}

interface AgentVerdict {
  readonly agent: NodeView["agent"];
  readonly problem?: ProblemId;
  readonly note?: string | undefined;
}

export function judgeNode(node: NodeFacts, nowMs: number, surroundings: Surroundings = {}): NodeView {
  const { terminating = [], lease, context } = surroundings;
  const isAwaited = isAwaitedBack(node, lease);
  const status = statusOf(node);
  const { agent, problem, note } = judgeAgent(node, status, nowMs);
  const last = node.endedShutdown ?? status?.lastShutdown;
  const isRecent = status?.state === "armed" && Math.abs(nowMs - Date.parse(status.writtenAt)) <= OVERDUE_MS;
  const { stuckReturn = null, configFault = null } = isRecent ? status : {};
  const flags: (ProblemId | false | undefined)[] = [
    node.ready === "Unknown" && !node.hasShutdownMark && "down-without-notice",
    isAwaited && "not-back",
    !isAwaited && overdueTaint(node, nowMs) && "taint-missing",
    node.ready === undefined && "no-ready-condition",
    last?.outcome === "unclean" && nowMs - Date.parse(last.at) < UNCLEAN_FLAGGED_MS && "unclean-shutdown",
    stuckReturn !== null && "return-stuck",
    configFault !== null && "config-wrong",
    problem,
  ];
  const problems = flags.filter((id) => typeof id === "string");
  const absence = whyNotInService(node, problems, lease);
  return {
    name: node.name,
    ready: node.ready ?? null,
    agent,
    version: status?.version ?? null,
    writtenAt: status?.writtenAt ?? null,
    lastShutdown: last ?? null,
    lastDrill: status?.lastDrill ?? null,
    problems,
    note: note ?? null,
    stuckReturn,
    configFault,
    terminatingPods: terminating.map(podName),
    // A node that is merely not Ready still has a kubelet or an agent that renews its Lease.
    outOfService:
      node.isOutOfService || (node.ready === "Unknown" && node.isLinuxHost)
        ? outOfServiceCommands(node.name, node.isOutOfService, context)
        : null,
    up: node.ready === "True" && !hasLapsed(lease),
    inService: absence === undefined,
    whyNotInService: absence ?? null,
    cordon: node.cordon ?? null,
    bootId: node.bootId ?? null,
    statusBootId: status?.bootId ?? null,
    scheduledShutdown: (mayStillBeDue(node) && status?.scheduledShutdown) || null,
  };
}

/** It went down in a cluster shutdown, and nobody has given it up. Its Lease keeps the last step until it is back. */
export function isAwaitedBack(node: NodeFacts, lease: PeerLease | undefined): boolean {
  const wentWithCluster = lease?.step !== undefined && !isStanding(lease.step) && lease.note.cluster === true;
  return wentWithCluster && isOff(node) && !node.isOutOfService;
}

/** The agent writes nothing once a shutdown has begun, so its last word on the schedule stays behind. */
function mayStillBeDue(node: NodeFacts): boolean {
  const hasBegun = node.hasShutdownMark && !statusOf(node)?.returning;
  return node.ready !== "Unknown" && !isOtherBoot(node) && !node.endedShutdown && !hasBegun;
}

export function isOtherBoot({ published, bootId }: NodeFacts): boolean {
  return typeof published === "object" && bootId !== undefined && published.bootId !== bootId;
}

/** A node that reports another boot is up again, and an agent that ran would have said so. */
function isOff(node: NodeFacts): boolean {
  return node.ready === "Unknown" || (node.ready === "False" && !isOtherBoot(node) && !hasReportedShutdown(node));
}

/** The shutdown that cordoned it is in its status, which happens only after the boot. */
export function hasReportedShutdown(node: NodeFacts): boolean {
  const last = statusOf(node)?.lastShutdown;
  return last !== undefined && Math.abs((node.cordonedAtMs ?? NaN) - Date.parse(last.at)) < CORDON_ALLOWANCE_MS;
}

function judgeAgent(node: NodeFacts, status: PublishedStatus | undefined, nowMs: number): AgentVerdict {
  const silent = node.published === undefined ? "absent" : "stale";
  if (node.hasShutdownMark && isOff(node)) return { agent: silent, note: "shut down" };
  if (node.published === undefined) {
    return node.isLinuxHost ? { agent: "absent", problem: "agent-absent" } : { agent: "absent", note: "no Linux host" };
  }
  const stale = (problem: ProblemId, note?: string): AgentVerdict => ({ agent: "stale", problem, note });
  if (!status) return stale("agent-unreadable");
  if (isOtherBoot(node)) return stale("agent-other-boot");
  if (status.state === "stopped") return stale("agent-stopped");
  if (status.state !== "armed") return stale("agent-unarmed", status.problem ?? status.state);
  if (node.ready === "Unknown") return { agent: "stale" };
  if (Math.abs(nowMs - Date.parse(status.writtenAt)) > OVERDUE_MS) return stale("agent-overdue");
  return { agent: "armed", note: hasReportedShutdown(node) && !status.stuckReturn ? STILL_CORDONED : undefined };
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
