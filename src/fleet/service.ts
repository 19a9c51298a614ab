/** What `nodes --strict` asks of a node: that it is up, armed and back in service. */
import type { PeerLease } from "../model/leases.ts";
import { isStanding } from "../plan/node-steps.ts";
import { type NodeFacts, statusOf } from "./node-facts.ts";
import type { ProblemId } from "./problems.ts";

/** The problems that keep a node from being armed, each to follow the node's name. */
const UNARMED: Partial<Record<ProblemId, string>> = {
  "agent-absent": "it has no agent, or one that only observes",
  "agent-stopped": "its agent was stopped",
  "agent-unarmed": "its agent is not armed",
  "agent-other-boot": "its agent has not reported since the boot",
  "agent-overdue": "its agent's hourly status is overdue",
  "agent-unreadable": "its agent's status cannot be read",
};

/**
 * The Node object stays Ready until the controller has missed the kubelet for a while, and that clock starts anew with
 * the controller. So after a power cut, a node that is still off looks well, and only its Lease shows the truth.
 */
export function hasLapsed(lease: PeerLease | undefined): boolean {
  return lease !== undefined && lease.renewed.agoMs > lease.durationMs;
}

/** The first thing that is missing, in the order of a boot. Undefined if nothing is. */
export function whyNotInService(
  node: NodeFacts,
  problems: readonly ProblemId[],
  lease: PeerLease | undefined,
): string | undefined {
  const status = statusOf(node);
  const unarmed = problems.map((id) => UNARMED[id]).find(Boolean);
  if (node.ready === "Unknown") return node.hasShutdownMark ? "it was shut down, and is not back" : "it is unreachable";
  if (node.ready !== "True") return node.hasShutdownMark ? "it is not Ready since its shutdown" : "it is not Ready";
  if (hasLapsed(lease)) return "it shows as Ready, but that may be old news: its kubelet has not been heard from";
  if (unarmed) return unarmed;
  if (node.endedShutdown) return "it was shut down, and is not back";
  if (problems.includes("return-stuck")) return "its return to service is stuck";
  if (node.cordon === "agent") return "it still has the agent's cordon";
  if (node.hasAgentTaints) return "it still has the agent's taints";
  if (node.hasShutdownMark) return "it is still marked as shutting down";
  if (lease?.step && !isStanding(lease.step)) return "it is shutting down, or in a drill";
  if (status?.returning) return "its agent is still returning it to service";
  return node.isOutOfService ? "it has the out-of-service taint" : undefined;
}
