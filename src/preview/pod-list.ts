/** The pods of one node, out of whatever kubectl has printed or someone has written. */
import { type Fields, fieldsOf, isFields, listOf, numberOf, textOf } from "../base/untrusted.ts";
import { type ConfigError, errorAt } from "../config/errors.ts";
import { readLease } from "../kube/leases.ts";
import { boundPod, detachingClaimOf } from "../kube/read-claims.ts";
import { readPod } from "../kube/read-pod.ts";
import type { ClusterPods } from "../model/cluster-pods.ts";
import type { Pod } from "../plan/pod.ts";
import { CRITICAL_PRIORITY } from "../plan/policy.ts";
import { printable } from "../text/printable.ts";
import { counted, someOf } from "../text/words.ts";
import { parseObjects } from "./documents.ts";

export const KUBECTL_ADVICE = "kubectl get pods -A --field-selector spec.nodeName=NODE -o json";
export const CLUSTER_ADVICE = "kubectl get pods,pv,leases -A -o json";

const PHASES = ["Pending", "Running", "Succeeded", "Failed", "Unknown"];
/** What the API server would fill in. */
const DEFAULT_GRACE_SECONDS = 30;
const BUILT_IN_PRIORITIES = [
  ["system-cluster-critical", CRITICAL_PRIORITY],
  ["system-node-critical", CRITICAL_PRIORITY + 1000],
] as const;

export interface PodList {
  /** Undefined if no pod names its node, and none was asked for. */
  readonly node: string | undefined;
  readonly pods: readonly Pod[];
  /** What was assumed or passed over. */
  readonly notes: readonly string[];
}

type Fail = (problem: string) => ConfigError;

/** Throws a ConfigError that names `source`, and quotes nothing from it but the names of nodes. */
export function parsePodList(text: string, source: string, wantedNode: string | undefined): PodList {
  const fail: Fail = (problem) => errorAt(source, undefined, [], problem);
  const objects = checkedObjects(text, source, KUBECTL_ADVICE, fail);
  const all = objects.filter(isPod);
  const node = chooseNode(all, wantedNode, fail);
  const chosen = all.filter((pod) => (nodeOf(pod) === undefined ? isManifest(pod) : nodeOf(pod) === node));
  if (chosen.length === 0) throw fail(`none of its pods is bound to a node; use: ${KUBECTL_ADVICE}`);
  const { found, notes } = admit(objects, chosen, "on another node or on none");
  return { node, pods: found.map(({ pod }) => pod), notes };
}

/** As `parsePodList`, for every node. Volumes and the nodes' Leases among the objects count too. */
export function parseClusterList(text: string, source: string): ClusterPods {
  const fail: Fail = (problem) => errorAt(source, undefined, [], problem);
  const objects = checkedObjects(text, source, CLUSTER_ADVICE, fail);
  const chosen = objects.filter((object) => isPod(object) && nodeOf(object) !== undefined);
  if (chosen.length === 0) throw fail(`none of its pods is bound to a node; use: ${CLUSTER_ADVICE}`);
  const ofKind = (wanted: string): Fields[] => objects.filter(({ kind }) => kind === wanted);
  const others = objects.filter(({ kind }) => kind !== "PersistentVolume" && kind !== "Lease");
  const { found, notes } = admit(others, chosen, "on no node");
  const volumes = ofKind("PersistentVolume");
  const leases = ofKind("Lease").filter((lease) => fieldsOf(lease, "metadata")["namespace"] === "kube-node-lease");
  return {
    pods: found.map(({ pod, object }) => boundPod(pod, object)),
    detaching: volumes.length > 0 ? new Set(volumes.flatMap(detachingClaimOf)) : undefined,
    leases: leases.map((lease) => readLease(lease, 0)),
    webhooks: [],
    notes,
  };
}

/** `command` is the one that gives such a file. */
function checkedObjects(text: string, source: string, command: string, fail: Fail): Fields[] {
  if (text.trim() === "") throw fail(`it is empty; check that this works: ${command}`);
  if (/^\s*(NAMESPACE +)?NAME {2,}[A-Z]|^Name: {2,}/.test(text.slice(0, 1000))) {
    throw fail(`this is kubectl's output for people, which lacks what a plan needs; use: ${command}`);
  }
  const objects = parseObjects(text, source).flatMap((document) => objectsIn(document, command, fail));
  const all = objects.filter(isPod);
  if (all.length === 0) {
    const found = objects.length > 0 ? `, only ${counted(objects.length, "other object")}` : "";
    throw fail(
      `it holds no pods${found}; ${command === KUBECTL_ADVICE ? "check the node's name in" : "use"}: ${command}`,
    );
  }
  all.forEach((pod, index) => checkPod(pod, (problem) => fail(`pod number ${index + 1}: ${problem}`)));
  return objects;
}

/** Reads `chosen`, which are some of the pods among `objects`. `elsewhere` says where the others are. */
function admit(
  objects: readonly Fields[],
  chosen: readonly Fields[],
  elsewhere: string,
): { found: { pod: Pod; object: Fields }[]; notes: string[] } {
  const all = objects.filter(isPod);
  const priorities = priorityClassesIn(objects);
  const pods = chosen.flatMap((object, index) => {
    const pod = readPod(asAdmitted(object, index, priorities));
    return pod ? [{ pod, object }] : [];
  });
  const unique = [...new Map(pods.map((entry) => [entry.pod.uid, entry])).values()];

  const tally: [number, string, string][] = [
    [objects.length - all.length, "object", "Skipped, as they are not pods"],
    [all.length - chosen.length, "pod", `Skipped, as they are ${elsewhere}`],
    [pods.length - unique.length, "pod", "Skipped, as they are listed again later"],
    [chosen.filter(isManifest).length, "pod", "Planned as running, as they have no status"],
    [
      chosen.filter((pod) => priorityOf(pod, priorities) === undefined).length,
      "pod",
      "Planned at priority 0, as their PriorityClass is not in the input",
    ],
  ];
  const notes = tally.filter(([count]) => count > 0).map(([count, noun, what]) => `${what}: ${counted(count, noun)}.`);
  return { found: unique, notes };
}

function objectsIn(document: unknown, command: string, fail: Fail): Fields[] {
  const isList = isFields(document) && "items" in document;
  // kubectl prints the kind after the items, and YAML that is cut off is often still valid.
  if (isList && "apiVersion" in document && !("kind" in document)) {
    throw fail("its list has no kind, so it seems to be cut off; save kubectl's output again");
  }
  const items = isList ? (document["items"] ?? []) : Array.isArray(document) ? document : [document];
  if (Array.isArray(items) && listOf(items).every(isFields)) return listOf(items).filter(isFields);
  throw fail(`this is not a list of pods in JSON or YAML; use: ${command}`);
}

/** The items of the API's own PodList have no kind. */
function isPod(object: Fields): boolean {
  return object["kind"] === undefined ? "containers" in fieldsOf(object, "spec") : object["kind"] === "Pod";
}

function isManifest(pod: Fields): boolean {
  return textOf(fieldsOf(pod, "status")["phase"]) === undefined;
}

function nodeOf(pod: Fields): string | undefined {
  return textOf(fieldsOf(pod, "spec")["nodeName"]);
}

function nameOf(pod: Fields): string | undefined {
  const { name, generateName } = fieldsOf(pod, "metadata");
  return textOf(name) ?? textOf(generateName);
}

/** A value of the wrong type would be read as absent, and the plan would be wrong without a word. */
function checkPod(pod: Fields, fail: Fail): void {
  if (nameOf(pod) === undefined) throw fail("metadata.name is missing, or is not text");
  if (!Array.isArray(fieldsOf(pod, "spec")["containers"])) throw fail("spec.containers is missing; is it cut off?");
  if (!isManifest(pod) && !PHASES.some((phase) => phase === fieldsOf(pod, "status")["phase"])) {
    throw fail(`status.phase must be one of ${PHASES.join(", ")}`);
  }
  for (const key of ["terminationGracePeriodSeconds", "priority"]) {
    if (!Number.isSafeInteger(fieldsOf(pod, "spec")[key] ?? 0)) {
      throw fail(`spec.${key} must be a whole number, with no quotes or unit`);
    }
  }
}

function chooseNode(pods: readonly Fields[], wanted: string | undefined, fail: Fail): string | undefined {
  const nodes = [...new Set(pods.flatMap((pod) => nodeOf(pod) ?? []))].sort();
  const names = someOf(
    nodes.map((name) => printable(name.slice(0, 253))),
    10,
  );
  if (wanted === undefined && nodes.length > 1) {
    throw fail(
      `it holds the pods of ${nodes.length} nodes, and a plan is for one; add --node-name with one of: ${names}; or --cluster for all`,
    );
  }
  if (wanted !== undefined && nodes.length > 0 && !nodes.includes(wanted)) {
    throw fail(`it holds no pod of ${wanted}; give --node-name one of: ${names}`);
  }
  return wanted ?? nodes[0];
}

function priorityClassesIn(objects: readonly Fields[]): Map<unknown, number | undefined> {
  const listed = objects
    .filter(({ kind }) => kind === "PriorityClass")
    .flatMap((object) => {
      const names = object["globalDefault"] === true ? [nameOf(object), undefined] : [nameOf(object)];
      return names.map((name) => [name, numberOf(object["value"])] as const);
    });
  return new Map([[undefined, 0], ...listed, ...BUILT_IN_PRIORITIES]);
}

function priorityOf(pod: Fields, classes: ReadonlyMap<unknown, number | undefined>): number | undefined {
  const { priority, priorityClassName } = fieldsOf(pod, "spec");
  return numberOf(priority) ?? classes.get(textOf(priorityClassName));
}

/** The pod as the API server would have stored it, and running if it has no status. */
function asAdmitted(pod: Fields, index: number, classes: ReadonlyMap<unknown, number | undefined>): Fields {
  const [metadata, spec] = [fieldsOf(pod, "metadata"), fieldsOf(pod, "spec")];
  const identity = `${textOf(metadata["namespace"]) ?? "default"}/${textOf(metadata["name"]) ?? `#${index}`}`;
  return {
    metadata: { ...metadata, name: nameOf(pod), uid: textOf(metadata["uid"]) ?? identity },
    spec: {
      ...spec,
      priority: priorityOf(pod, classes),
      terminationGracePeriodSeconds: spec["terminationGracePeriodSeconds"] ?? DEFAULT_GRACE_SECONDS,
    },
    status: isManifest(pod) ? { phase: "Running" } : pod["status"],
  };
}
