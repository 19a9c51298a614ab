import { type Fields, fieldsOf, listOf, numberOf, objectsOf, stringsOf, textOf } from "../base/untrusted.ts";
import {
  type ContainerSpec,
  IN_PLACE_ANNOTATION,
  IN_TREE_DISKS,
  KEEP_ANNOTATION,
  type KubeletHeld,
  type Pod,
  type RestartPolicy,
  type RestartRule,
  TIER_ANNOTATION,
} from "../plan/pod.ts";
import { conditionOf } from "./conditions.ts";
import { apiServerIdleAfterMs } from "./read-api-server.ts";
import { readScheduling } from "./read-scheduling.ts";
import { readTraits } from "./read-traits.ts";

export const MARK_ANNOTATION = "kubelet-shutdown-agent/mark";

/** Every other kind of volume, known today or not, is taken to reach beyond the node. */
const NODE_LOCAL_VOLUMES = [
  "emptyDir",
  "configMap",
  "secret",
  "projected",
  "downwardAPI",
  "image",
  "gitRepo",
  "hostPath",
];

export const STATUS_LISTS = {
  initContainerStatuses: "initContainers",
  containerStatuses: "containers",
  ephemeralContainerStatuses: "ephemeralContainers",
} as const;

/** Undefined only for an object without a name or UID; if such a pod runs, the runtime's inventory still finds it. */
export function readPod(object: unknown): Pod | undefined {
  const [metadata, spec, status] = [fieldsOf(object, "metadata"), fieldsOf(object, "spec"), fieldsOf(object, "status")];
  const [name, uid] = [textOf(metadata["name"]), textOf(metadata["uid"])];
  if (name === undefined || uid === undefined) return undefined;

  const annotations = stringsOf(metadata["annotations"]);
  const staticUid = textOf(annotations["kubernetes.io/config.mirror"]);
  const owner = objectsOf(metadata["ownerReferences"]).find(({ controller }) => controller === true);
  const volumes = objectsOf(spec["volumes"]);
  const emptyDirs = volumes.filter(({ emptyDir }) => emptyDir).flatMap((volume) => textOf(volume["name"]) ?? []);
  const ownGraceSeconds = numberOf(spec["terminationGracePeriodSeconds"]);
  const graceSeconds = numberOf(metadata["deletionGracePeriodSeconds"]) || ownGraceSeconds;
  const graceMs = graceSeconds === undefined ? undefined : Math.max(0, graceSeconds) * 1000;
  const idleMs = staticUid === undefined ? undefined : apiServerIdleAfterMs(spec);
  return {
    namespace: textOf(metadata["namespace"]) ?? "default",
    name,
    uid,
    runtimeUid: staticUid ?? uid,
    source: staticUid === undefined ? "api" : "mirror",
    labels: stringsOf(metadata["labels"]),
    owner: owner && {
      kind: textOf(owner["kind"]) ?? "",
      uid: textOf(owner["uid"]) ?? uid,
      name: textOf(owner["name"]),
    },
    priority: numberOf(spec["priority"]) ?? 0,
    ...(idleMs !== undefined && idleMs <= (graceMs ?? Infinity)
      ? { graceMs: idleMs, idlesAfterGrace: true }
      : { graceMs }),
    hostNetwork: spec["hostNetwork"] === true,
    hostPaths: volumes
      .filter(({ hostPath }) => hostPath)
      .map((volume) => textOf(fieldsOf(volume, "hostPath")["path"]) ?? "/"),
    externalStorage: volumes.some(isExternal),
    kubeletHeld: readKubeletHeld(spec, status),
    traits: readTraits(spec),
    containers: readContainers(spec),
    tierAnnotation: annotations[TIER_ANNOTATION],
    keep: KEEP_ANNOTATION in annotations && annotations[KEEP_ANNOTATION]?.toLowerCase() !== "false",
    restartInPlace: readWish(annotations[IN_PLACE_ANNOTATION]),
    emptyDirs: emptyDirs.length > 0 ? emptyDirs : undefined,
    jobIndexFailures: Number(annotations["batch.kubernetes.io/job-index-failure-count"]) || undefined,
    ...readScheduling(metadata, spec),
    ip: textOf(status["podIP"]),
    onHost: readHostAddress(spec, status),
    ...readStart(status),
    ready: conditionOf(object, "Ready")?.["status"] === "True",
    terminal: isTerminal(object),
    deleting: textOf(metadata["deletionTimestamp"]) !== undefined,
    mark: (["stopped", "deleted", "rejected"] as const).find((mark) => mark === annotations[MARK_ANNOTATION]),
  };
}

export function readPodList(list: unknown): Pod[] {
  return listOf(fieldsOf(list)["items"]).flatMap((item) => readPod(item) ?? []);
}

export function isTerminal(object: unknown): boolean {
  const { phase } = fieldsOf(object, "status");
  return phase === "Succeeded" || phase === "Failed";
}

function isExternal(volume: Fields): boolean {
  return Object.entries(volume).some(
    ([kind, source]) => kind !== "name" && source && !NODE_LOCAL_VOLUMES.includes(kind),
  );
}

function readKubeletHeld(spec: Fields, status: Fields): KubeletHeld[] | undefined {
  const disks = objectsOf(spec["volumes"]).flatMap((volume) =>
    IN_TREE_DISKS.filter((kind) => volume[kind]).map((kind) => ({ kind, name: textOf(volume["name"]) ?? "" })),
  );
  const claims = [
    ...objectsOf(spec["resourceClaims"]).map(({ name }) => name),
    fieldsOf(status, "extendedResourceClaimStatus")["resourceClaimName"],
  ].flatMap((name) => textOf(name) ?? []);
  const held = [...disks, ...claims.map((name) => ({ kind: "resourceClaim" as const, name }))];
  return held.length > 0 ? held : undefined;
}

function readWish(annotation: string | undefined): boolean | undefined {
  return annotation === undefined ? undefined : !/^(false|no|off)$/i.test(annotation.trim());
}

function readHostAddress(spec: Fields, status: Fields): Pod["onHost"] {
  const ports = objectsOf(spec["containers"])
    .flatMap((container) => objectsOf(container["ports"]))
    .flatMap(({ hostPort }) => numberOf(hostPort) ?? []);
  const ip = textOf(status["hostIP"]);
  return ip !== undefined && (spec["hostNetwork"] === true || ports.length > 0) ? { ip, ports } : undefined;
}

function readStart(status: Fields): Pick<Pod, "started" | "mayBeForgotten"> {
  const containers = Object.keys(STATUS_LISTS).flatMap((list) => objectsOf(status[list]));
  const started = containers.some(hasRun) || status["phase"] === "Running";
  const mayBeForgotten = started && containers.length > 0 && containers.every(isIdleInCrio);
  return { started, ...(mayBeForgotten && { mayBeForgotten }) };
}

/** The kubelet gives no id for a container that it has lost. */
function isIdleInCrio(containerStatus: Fields): boolean {
  const id = textOf(containerStatus["containerID"]);
  return !fieldsOf(containerStatus, "state")["running"] && (id === undefined || id.startsWith("cri-o://"));
}

function hasRun(containerStatus: Fields): boolean {
  const { running, terminated } = fieldsOf(containerStatus, "state");
  return Boolean(running ?? terminated ?? textOf(containerStatus["containerID"]));
}

function readContainers(spec: Fields): ContainerSpec[] {
  const podPolicy = restartPolicyOf(spec) ?? "Always";
  const read = (container: Fields, role: ContainerSpec["role"]): ContainerSpec => {
    const restartRules = objectsOf(container["restartPolicyRules"]).map(readRestartRule);
    return {
      name: textOf(container["name"]) ?? "",
      role,
      restartPolicy: restartPolicyOf(container) ?? podPolicy,
      ...(restartRules.length > 0 && { restartRules }),
    };
  };
  return [
    ...objectsOf(spec["initContainers"]).map((item) =>
      read(item, restartPolicyOf(item) === "Always" ? "sidecar" : "init"),
    ),
    ...objectsOf(spec["containers"]).map((item) => read(item, "main")),
  ];
}

function restartPolicyOf({ restartPolicy }: Fields): RestartPolicy | undefined {
  return (["Always", "OnFailure", "Never"] as const).find((policy) => policy === restartPolicy);
}

/** One with a condition that is unknown today matches every exit, since a pod that would restart must not count as done. */
function readRestartRule(rule: Fields): RestartRule {
  const { operator, values } = fieldsOf(rule, "exitCodes");
  const isKnown = operator === "In" || operator === "NotIn";
  return {
    operator: isKnown ? operator : "NotIn",
    exitCodes: isKnown ? listOf(values).flatMap((value) => numberOf(value) ?? []) : [],
    restartsAll: rule["action"] !== "Restart",
  };
}
