/** The steps by which nodes that go down together keep in order. Their names go between agents of different versions. */
import { API_ADDRESS, DISK_SERVERS, FRONT_ENDS, GATEWAYS, MONITORS } from "./add-ons/places.ts";
import type { Stage } from "./schedule.ts";

/** "returning": it has booted after a shutdown, and is not ready for pods yet. */
const STANDING_STEPS = ["returning", "armed"] as const;
export const STORAGE_STEPS = ["front-ends", "gateways", "disk-servers", "monitors", "storage"] as const;
/** A node that is at one has finished all before it. "closing": it is not cordoned yet, or runs its first hooks. */
export const STOPPING_STEPS = [
  "closing",
  "workloads",
  ...STORAGE_STEPS,
  "network",
  "api-address",
  "static",
  "done",
] as const;
export const NODE_STEPS = [...STANDING_STEPS, ...STOPPING_STEPS] as const;

export type StoppingStep = (typeof STOPPING_STEPS)[number];
export type NodeStep = (typeof NODE_STEPS)[number];

const STEPS_OF_PARTS = new Map<string | undefined, StoppingStep>([
  [FRONT_ENDS.part?.name, "front-ends"],
  [GATEWAYS.part?.name, "gateways"],
  [DISK_SERVERS.part?.name, "disk-servers"],
  [MONITORS.part?.name, "monitors"],
  [API_ADDRESS.part?.name, "api-address"],
]);

const WORK: Readonly<Record<NodeStep, string>> = {
  returning: "returning to service",
  armed: "in service",
  closing: "beginning its shutdown",
  workloads: "stopping its workloads and releasing their volumes",
  "front-ends": "stopping its storage front ends",
  gateways: "stopping its storage gateways",
  "disk-servers": "stopping its disk servers",
  monitors: "stopping its storage monitors",
  storage: "stopping its storage pods",
  network: "stopping its network pods",
  "api-address": "stopping the pods that carry the API's address",
  static: "stopping its static pods",
  done: "done",
};

/** Once the static pods stop the API may be gone, so etcd has no step of its own. */
export function stepOf({ tier, part }: Pick<Stage, "tier" | "part">): StoppingStep {
  if (tier === "workloads" || tier === "volumes") return "workloads";
  if (tier === "static" || tier === "etcd") return "static";
  return STEPS_OF_PARTS.get(part) ?? tier;
}

export function isBefore(step: NodeStep, other: NodeStep): boolean {
  return NODE_STEPS.indexOf(step) < NODE_STEPS.indexOf(other);
}

export function isStanding(step: NodeStep): boolean {
  return isBefore(step, "closing");
}

/** Completes "the node is ...". */
export function describeStep(step: NodeStep): string {
  return WORK[step];
}
