import { fieldsOf, isFields, listOf, numberOf, objectsOf, stringsOf, textOf } from "../base/untrusted.ts";
import type { DisruptionBudget, Disruptions } from "../model/ports.ts";
import type { PodRef } from "../plan/pod.ts";
import { OPERATORS, type Requirement, type Selector } from "../plan/selector.ts";
import { type Api, statusCodeOf } from "./client.ts";
import { pathOf } from "./pod-api.ts";

export class KubeDisruptions implements Disruptions {
  readonly #api: Api;

  constructor(api: Api) {
    this.#api = api;
  }

  /** The dry run is asked for in both places that the API looks at: without it, this would evict the pod. */
  async mayEvict(pod: PodRef, signal: AbortSignal): Promise<boolean> {
    const body = {
      apiVersion: "policy/v1",
      kind: "Eviction",
      metadata: { namespace: pod.namespace, name: pod.name },
      deleteOptions: { dryRun: ["All"], preconditions: { uid: pod.uid } },
    };
    const path = `${pathOf(pod)}/eviction`;
    try {
      await this.#api.request({ method: "POST", path, query: { dryRun: "All" }, body, signal });
      return true;
    } catch (error) {
      const code = statusCodeOf(error);
      if (code === 404) return true;
      // A server that is merely busy answers 429 too. A pod under two budgets gets a 500, and can never be evicted.
      if ((code === 429 || code === 500) && /disruption ?budget/i.test((error as Error).message)) return false;
      throw error;
    }
  }

  async budgetsIn(namespace: string, signal: AbortSignal): Promise<DisruptionBudget[] | undefined> {
    const path = `/apis/policy/v1/namespaces/${encodeURIComponent(namespace)}/poddisruptionbudgets`;
    try {
      const list = await this.#api.request({ method: "GET", path, signal });
      // Without a selector a budget covers no pod; with an empty one, all.
      return objectsOf(fieldsOf(list)["items"])
        .filter((budget) => isFields(fieldsOf(budget, "spec")["selector"]))
        .map((budget) => ({
          name: textOf(fieldsOf(budget, "metadata")["name"]) ?? "",
          selector: readSelector(fieldsOf(budget, "spec", "selector")),
          disruptionsAllowed: numberOf(fieldsOf(budget, "status")["disruptionsAllowed"]) ?? 0,
        }));
    } catch (error) {
      if (statusCodeOf(error) === 403) return undefined;
      throw error;
    }
  }
}

function readSelector({ matchLabels, matchExpressions }: Record<string, unknown>): Selector {
  const labels = Object.entries(stringsOf(matchLabels));
  return [
    ...labels.map(([key, value]): Requirement => ({ key, operator: "In", values: [value] })),
    ...objectsOf(matchExpressions).flatMap(({ key, operator, values }): Requirement[] => {
      const known = OPERATORS.find((candidate) => candidate === operator);
      return known ? [{ key: textOf(key) ?? "", operator: known, values: listOf(values).map(String) }] : [];
    }),
  ];
}
