/** Where a pod may run. */
import { type Fields, fieldsOf, numberOf, objectsOf, textOf } from "../base/untrusted.ts";
import { NODE_NAME } from "../plan/peers.ts";
import type { Pod } from "../plan/pod.ts";
import type { Selector } from "../plan/selector.ts";
import { isTolerated, NOT_READY_TAINT, type Toleration } from "../plan/taints.ts";
import { readExpressions, readLabels } from "./read-selector.ts";

export function readScheduling(
  metadata: Fields,
  spec: Fields,
): Pick<Pod, "nodeTerms" | "tolerations" | "notReadyToleranceMs"> {
  const tolerations = objectsOf(spec["tolerations"]);
  return {
    nodeTerms: readNodeTerms(metadata, spec),
    tolerations: tolerations.length > 0 ? tolerations.map(readToleration) : undefined,
    notReadyToleranceMs: readNotReadyTolerance(tolerations),
  };
}

function readNodeTerms(metadata: Fields, spec: Fields): Selector[] | undefined {
  // The scheduler's binding leaves no manager, so a nodeName that has one was in the template.
  const isPreset = objectsOf(metadata["managedFields"]).some(
    (entry) => "f:nodeName" in fieldsOf(entry, "fieldsV1", "f:spec"),
  );
  if (isPreset) return [];
  const always = readLabels(spec["nodeSelector"]);
  const required = fieldsOf(spec, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution");
  const terms = objectsOf(required["nodeSelectorTerms"]).map(({ matchExpressions, matchFields }) => [
    ...always,
    ...readExpressions(matchExpressions),
    ...readExpressions(matchFields).map((field) => ({ ...field, key: NODE_NAME })),
  ]);
  if (terms.length > 0) return terms;
  return always.length > 0 ? [always] : undefined;
}

function readToleration({ key, operator, value, effect }: Fields): Toleration {
  return { key: textOf(key), value: operator === "Exists" ? undefined : (textOf(value) ?? ""), effect: textOf(effect) };
}

/** As the eviction controller reads them: the first toleration that matches counts, and with none the pod goes at once. */
function readNotReadyTolerance(tolerations: readonly Fields[]): number | undefined {
  const toleration = tolerations.find((candidate) => isTolerated(NOT_READY_TAINT, [readToleration(candidate)]));
  const seconds = toleration ? numberOf(toleration["tolerationSeconds"]) : 0;
  return seconds === undefined ? undefined : Math.max(0, seconds) * 1000;
}
