import { fieldsOf, isFields, listOf, numberOf, objectsOf, textOf } from "../base/untrusted.ts";
import type { DisruptionBudget, Disruptions } from "../model/ports.ts";
import type { JobTerms } from "../plan/jobs.ts";
import type { PodRef } from "../plan/pod.ts";
import { type Api, statusCodeOf } from "./client.ts";
import { pathOf } from "./pod-api.ts";
import { readLabelSelector } from "./read-selector.ts";

const DEFAULT_BACKOFF_LIMIT = 6;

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
          selector: readLabelSelector(fieldsOf(budget, "spec", "selector")),
          disruptionsAllowed: numberOf(fieldsOf(budget, "status")["disruptionsAllowed"]) ?? 0,
        }));
    } catch (error) {
      if (statusCodeOf(error) === 403) return undefined;
      throw error;
    }
  }

  async jobTerms(namespace: string, name: string, signal: AbortSignal): Promise<JobTerms | "gone" | "forbidden"> {
    const path = `/apis/batch/v1/namespaces/${encodeURIComponent(namespace)}/jobs/${encodeURIComponent(name)}`;
    try {
      return readJobTerms(await this.#api.request({ method: "GET", path, signal }));
    } catch (error) {
      if (statusCodeOf(error) === 404) return "gone";
      if (statusCodeOf(error) === 403) return "forbidden";
      throw error;
    }
  }
}

function readJobTerms(job: unknown): JobTerms {
  const spec = fieldsOf(job, "spec");
  return {
    backoffLimit: numberOf(spec["backoffLimit"]) ?? DEFAULT_BACKOFF_LIMIT,
    backoffLimitPerIndex: numberOf(spec["backoffLimitPerIndex"]),
    failed: numberOf(fieldsOf(job, "status")["failed"]) ?? 0,
    rules: objectsOf(fieldsOf(spec, "podFailurePolicy")["rules"]).map(({ action, onPodConditions, onExitCodes }) => ({
      action: textOf(action) ?? "Count",
      onDisruption: objectsOf(onPodConditions).some(
        ({ type, status = "True" }) => type === "DisruptionTarget" && status === "True",
      ),
      onExitCodes: isFields(onExitCodes)
        ? { operator: textOf(onExitCodes["operator"]) ?? "In", values: listOf(onExitCodes["values"]).map(Number) }
        : undefined,
    })),
  };
}
