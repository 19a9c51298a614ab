import { keyProblem, valueProblem } from "./labels.ts";
import type { Pod } from "./pod.ts";
import type { Selector } from "./selector.ts";

/** Those that say what a pod is. */
export const NAMING_LABELS = [
  "app.kubernetes.io/name",
  "app.kubernetes.io/component",
  "k8s-app",
  "app",
  "name",
  "component",
];

/** These change with a rollout or an upgrade, differ between replicas, or say only what installed the pod. */
const UNFIT_KEY =
  /(hash|checksum|revision|generation|version|uid|chart|index|pod-?name|job-name|node(-?name)?|hostname|managed-by|heritage|\/rev)$|^topology\./i;

/** Selectors that go on matching `pods` and their replacements, the plainest first. None is empty. */
export function stableSelectors(pods: readonly Pod[]): Selector[] {
  const stable: Selector = Object.entries(pods[0]?.labels ?? {})
    .filter(([key, value]) => !UNFIT_KEY.test(key) && !keyProblem(key) && !valueProblem(value))
    .filter(([key, value]) => pods.every(({ labels }) => labels[key] === value))
    .sort(([a], [b]) => Number(a > b) - Number(a < b))
    .map(([key, value]) => ({ key, operator: "In", values: [value] }));
  const naming = stable.filter(({ key }) => NAMING_LABELS.includes(key));
  return [naming, stable].filter((selector) => selector.length > 0);
}
