/** Strategic merge patches for a pod's status subresource, each made from the pod as stored. */
import { type Fields, fieldsOf, numberOf, objectsOf, textOf } from "../base/untrusted.ts";
import { type ContainerEnd, type PodEnd, REASONS } from "../model/pod-end.ts";
import type { PodMark } from "../plan/pod.ts";
import { apiTime, conditionOf, deleteCondition, setCondition } from "./conditions.ts";
import { MARK_ANNOTATION, STATUS_LISTS } from "./read-pod.ts";

export interface PodPatch {
  readonly metadata?: Fields;
  readonly status?: Fields;
}

const DISRUPTION = { type: "DisruptionTarget", status: "True", reason: "TerminationByKubelet" } as const;

function markOf(stored: unknown): unknown {
  return fieldsOf(stored, "metadata", "annotations")[MARK_ANNOTATION];
}

/** Needs no stored pod, so that the first write of a shutdown does not wait for a read. */
export function unreadyPatch(message: string, now: Date): PodPatch {
  const conditions = [
    setCondition(undefined, { ...DISRUPTION, message }, now),
    setCondition(undefined, { type: "Ready", status: "False", reason: REASONS.rejected, message }, now),
  ];
  return { metadata: { annotations: { [MARK_ANNOTATION]: "stopped" satisfies PodMark } }, status: { conditions } };
}

export function unmarkPatch(stored: unknown): PodPatch {
  const conditions = withoutDisruption(stored);
  return {
    metadata: { annotations: { [MARK_ANNOTATION]: null } },
    ...(conditions.length > 0 && { status: { conditions } }),
  };
}

function withoutDisruption(stored: unknown): Fields[] {
  const isOwn = markOf(stored) !== undefined && conditionOf(stored, DISRUPTION.type)?.["reason"] === DISRUPTION.reason;
  return isOwn ? [deleteCondition(DISRUPTION.type)] : [];
}

/** All that `finalPatch` reads of a pod, and its version. The rest is most of it, and includes the environment. */
export function basisOfFinalPatch(stored: unknown): Fields {
  const { resourceVersion, deletionTimestamp } = fieldsOf(stored, "metadata");
  const containerLists = Object.values(STATUS_LISTS).map((list): [string, Fields[]] => [
    list,
    objectsOf(fieldsOf(stored, "spec")[list]).map(({ name, image }) => ({ name, image })),
  ]);
  return {
    metadata: { resourceVersion, deletionTimestamp, annotations: { [MARK_ANNOTATION]: markOf(stored) } },
    spec: Object.fromEntries(containerLists),
    status: fieldsOf(stored, "status"),
  };
}

/** A pod that was to restart in place ends for good after all if someone has deleted it since. */
export function finalPatch(stored: unknown, end: PodEnd, now: Date): PodPatch {
  const isDeleting = Boolean(fieldsOf(stored, "metadata")["deletionTimestamp"]);
  const staysAlive = end.kind === "terminated" && end.inPlace && !isDeleting;
  // This mark tells the agent's own delete from one that it has to finish.
  const isOwnDelete = markOf(stored) === "deleted" || (end.deletedByAgent === true && isDeleting);
  const phase = end.kind === "finished" ? end.phase : "Failed";
  const reason = staysAlive ? REASONS.rejected : phase === "Succeeded" ? "PodCompleted" : "PodFailed";
  const conditions = ["Ready", "ContainersReady"].map((type) =>
    setCondition(stored, { type, status: "False", reason }, now),
  );
  if (conditionOf(stored, "PodReadyToStartContainers")) {
    conditions.push(setCondition(stored, { type: "PodReadyToStartContainers", status: "False" }, now));
  }
  const status = { ...(!staysAlive && { phase }), ...containerStatuses(stored, end) };
  if (end.kind === "finished") {
    const mark = isOwnDelete ? "deleted" : null;
    return {
      ...((isOwnDelete || markOf(stored) === "stopped") && { metadata: { annotations: { [MARK_ANNOTATION]: mark } } }),
      status: { ...status, conditions: [...conditions, ...withoutDisruption(stored)] },
    };
  }

  const { message } = end;
  const mark = isOwnDelete ? "deleted" : end.kind === "rejected" ? "rejected" : "stopped";
  conditions.push(setCondition(stored, { ...DISRUPTION, message }, now));
  return {
    metadata: { annotations: { [MARK_ANNOTATION]: mark } },
    // The kubelet keeps a reason while the phase stays, so a pod that runs again would go on showing it.
    status: { ...status, ...(!staysAlive && { reason: REASONS[end.kind], message }), conditions },
  };
}

/** The API replaces these lists whole, so each entry is the stored one with only its state changed. */
function containerStatuses(stored: unknown, end: PodEnd): Fields {
  const lists = Object.entries(STATUS_LISTS).flatMap(([list, specList]): [string, Fields[] | null][] => {
    const known = objectsOf(fieldsOf(stored, "status")[list]);
    // kubectl shows a container's reason in place of the pod's, so a rejected pod has no container statuses.
    if (end.kind === "rejected") return known.length > 0 ? [[list, null]] : [];

    const unreported = objectsOf(fieldsOf(stored, "spec")[specList])
      .filter(({ name }) => !known.some((entry) => entry["name"] === name))
      .map(({ name, image }): Fields => ({ name, image, imageID: "", restartCount: 0 }));
    const entries = [...known, ...unreported].map((entry) => finalEntry(entry, end, specList === "containers"));
    return entries.length > 0 ? [[list, entries]] : [];
  });
  return Object.fromEntries(lists);
}

function finalEntry(entry: Fields, end: Exclude<PodEnd, { kind: "rejected" }>, isMain: boolean): Fields {
  const exit = end.containers.find(({ name }) => name === entry["name"]);
  const stopped = { ...entry, ready: !isMain && !exit?.stoppedByAgent && entry["ready"] === true, started: false };
  const interrupted = end.kind === "terminated";
  if (exit) return { ...stopped, ...exitFields(entry, exit, interrupted && (isMain || exit.stoppedByAgent)) };
  // It never ran, so there is no exit code to give.
  if (fieldsOf(entry, "state")["terminated"]) return stopped;
  return {
    ...stopped,
    ready: false,
    state: { waiting: { reason: interrupted ? REASONS.terminated : "PodInitializing" } },
  };
}

function exitFields(entry: Fields, exit: ContainerEnd, interrupted: boolean): Fields {
  const storedId = textOf(entry["containerID"]);
  const storedExit = fieldsOf(entry, "state", "terminated");
  const containerID = storedId?.endsWith(exit.id) ? storedId : `${storedId?.split("://")[0] ?? "cri"}://${exit.id}`;
  const ownReason = exit.reason || (exit.code === 0 ? "Completed" : "Error");
  return {
    containerID,
    restartCount: Math.max(exit.attempt, numberOf(entry["restartCount"]) ?? 0),
    state: {
      terminated: {
        ...(storedId === containerID && storedExit),
        ...(interrupted &&
          !exit.stoppedByAgent && { message: storedExit["message"] ?? `Had ended before: ${ownReason}` }),
        containerID,
        exitCode: exit.code,
        reason: interrupted ? REASONS.terminated : ownReason,
        startedAt: exit.startedAt && apiTime(exit.startedAt),
        finishedAt: exit.finishedAt && apiTime(exit.finishedAt),
      },
    },
  };
}
