/** Patches for the node, each made from the node as stored. Undefined means that there is nothing to write. */
import { type Fields, fieldsOf, listOf, objectsOf, textOf } from "../base/untrusted.ts";
import { concerns, formatTaint, type Taint, type TaintChange } from "../plan/taints.ts";
import { FIELD_MANAGER } from "./client.ts";
import { apiTime, type Condition, conditionOf, deleteCondition, setCondition } from "./conditions.ts";

export const CORDON_ANNOTATION = "kubelet-shutdown-agent/cordoned";
export const TAINTS_ANNOTATION = "kubelet-shutdown-agent/taints";

export const NOT_READY: Condition = {
  type: "Ready",
  status: "False",
  reason: "KubeletNotReady",
  message: "node is shutting down",
};

export const SHUTTING_DOWN: Condition = {
  type: "GracefulNodeShutdownInProgress",
  status: "True",
  reason: "NodeShutdown",
  message: "kubelet-shutdown-agent is stopping this node's pods",
};

export interface NodePatch {
  readonly metadata?: Fields;
  readonly spec?: Fields;
  readonly status?: Fields;
}

function annotationOf(node: unknown, name: string): string | undefined {
  return textOf(fieldsOf(node, "metadata", "annotations")[name]);
}

/** If someone has lifted the agent's cordon and set their own, the API lists them as the field's only manager. */
export function hasOwnCordon(node: unknown): boolean {
  const managers = objectsOf(fieldsOf(node, "metadata")["managedFields"])
    .filter((entry) => "f:unschedulable" in fieldsOf(entry, "fieldsV1", "f:spec"))
    .map(({ manager }) => manager);
  return annotationOf(node, CORDON_ANNOTATION) !== undefined && managers.every((manager) => manager === FIELD_MANAGER);
}

export function cordonPatch(node: unknown, now: Date): NodePatch | undefined {
  if (fieldsOf(node, "spec")["unschedulable"] === true && !hasOwnCordon(node)) return undefined;
  return { metadata: { annotations: { [CORDON_ANNOTATION]: apiTime(now) } }, spec: { unschedulable: true } };
}

export function uncordonPatch(node: unknown): NodePatch | undefined {
  if (annotationOf(node, CORDON_ANNOTATION) === undefined) return undefined;
  return {
    metadata: { annotations: { [CORDON_ANNOTATION]: null } },
    ...(hasOwnCordon(node) && { spec: { unschedulable: null } }),
  };
}

export function conditionPatch(node: unknown, condition: Condition, now: Date): NodePatch {
  return { status: { conditions: [{ ...setCondition(node, condition, now), lastHeartbeatTime: apiTime(now) }] } };
}

/** The condition's type is shared with admins and other tools; one of theirs is neither overwritten nor removed. */
export function shutdownConditionPatch(node: unknown, now: Date): NodePatch | undefined {
  const existing = conditionOf(node, SHUTTING_DOWN.type);
  return existing?.["status"] === "True" ? undefined : conditionPatch(node, SHUTTING_DOWN, now);
}

export function clearShutdownConditionPatch(node: unknown): NodePatch | undefined {
  const isOwn = conditionOf(node, SHUTTING_DOWN.type)?.["message"] === SHUTTING_DOWN.message;
  return isOwn ? { status: { conditions: [deleteCondition(SHUTTING_DOWN.type)] } } : undefined;
}

export function delistVolumesPatch(node: unknown, ids: readonly string[]): NodePatch | undefined {
  const listed = listOf(fieldsOf(node, "status")["volumesInUse"]);
  const kept = listed.filter((id) => !ids.includes(id as string));
  return kept.length === listed.length ? undefined : { status: { volumesInUse: kept.length > 0 ? kept : null } };
}

export function taintsOf(node: unknown): Fields[] {
  return objectsOf(fieldsOf(node, "spec")["taints"]);
}

function ownTaintsOf(node: unknown): string[] {
  return annotationOf(node, TAINTS_ANNOTATION)?.split(",") ?? [];
}

function toStored({ key, value, effect }: Taint, now: Date): Fields {
  return { key, ...(value && { value }), effect, ...(effect === "NoExecute" && { timeAdded: apiTime(now) }) };
}

/** Notes in the same write which taints are the agent's. One that the node already has stays its owner's. */
export function addTaintsPatch(node: unknown, taints: readonly Taint[], now: Date): NodePatch | undefined {
  const existing = taintsOf(node);
  const added = taints.filter((taint) => !existing.some((other) => concerns(taint, other)));
  if (added.length === 0) return undefined;
  const own = new Set([...ownTaintsOf(node), ...added.map(formatTaint)]);
  return {
    metadata: { annotations: { [TAINTS_ANNOTATION]: [...own].join() } },
    spec: { taints: [...existing, ...added.map((taint) => toStored(taint, now))] },
  };
}

export function removeOwnTaintsPatch(node: unknown, changes: readonly TaintChange[], now: Date): NodePatch | undefined {
  const own = ownTaintsOf(node);
  const existing = taintsOf(node);
  const kept = existing.filter(
    (taint) =>
      !own.includes(formatTaint(taint as unknown as Taint)) &&
      !changes.some((change) => change.action === "remove" && concerns(change, taint)),
  );
  const added = changes.flatMap((change) =>
    change.action === "add" && !kept.some((taint) => concerns(change, taint)) ? [toStored(change, now)] : [],
  );
  if (own.length === 0 && added.length === 0 && kept.length === existing.length) return undefined;
  return { metadata: { annotations: { [TAINTS_ANNOTATION]: null } }, spec: { taints: [...kept, ...added] } };
}

/** Puts `wanted` in place of `opposite`, and keeps every other taint. It is not noted as the agent's. */
export function swapTaintPatch(node: unknown, wanted: Taint, opposite: Taint, now: Date): NodePatch {
  const kept = taintsOf(node).filter((taint) => !concerns(wanted, taint) && !concerns(opposite, taint));
  return { spec: { taints: [...kept, toStored(wanted, now)] } };
}
