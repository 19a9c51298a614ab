import { childAbort } from "../base/abort.ts";
import type { Clock } from "../base/clock.ts";
import { Refusal } from "../base/errors.ts";
import { retryUntil } from "../base/retry.ts";
import { notYet } from "../base/retry-after.ts";
import { fieldsOf, objectsOf, textOf } from "../base/untrusted.ts";
import { type Api, type ApiRequest, statusCodeOf } from "./client.ts";

const POLL_INTERVAL_MS = 500;

export interface DaemonSetRef {
  readonly namespace: string;
  readonly name: string;
}

function pathOf({ namespace, name }: DaemonSetRef): string {
  return `/apis/apps/v1/namespaces/${encodeURIComponent(namespace)}/daemonsets/${encodeURIComponent(name)}`;
}

/** Also if it is being deleted. Throws if the API does not say. */
export function isDaemonSetGone(api: Api, daemonSet: DaemonSetRef, signal: AbortSignal): Promise<boolean> {
  return api.request({ method: "GET", path: pathOf(daemonSet), signal }).then(
    (found) => textOf(fieldsOf(found, "metadata")["deletionTimestamp"]) !== undefined,
    (error: Error) => statusCodeOf(error) === 404 || Promise.reject(error),
  );
}

/** Deletes a DaemonSet, and says whether its pods had gone by `untilMs`. Throws if it could not be deleted. */
export async function removeDaemonSet(
  api: Api,
  clock: Clock,
  daemonSet: DaemonSetRef,
  untilMs: number,
): Promise<boolean> {
  const path = pathOf(daemonSet);
  const { signal } = childAbort();
  const isGoneAfter = (request: Pick<ApiRequest, "method" | "body">): Promise<boolean> =>
    api.request({ ...request, path, signal }).then(
      () => false,
      (error: Error) => statusCodeOf(error) === 404 || Promise.reject(error),
    );

  // In the foreground, the object stays for as long as one of its pods does. Even a refusal is tried again, since the
  // role that allows this has only just been made.
  const body = { apiVersion: "v1", kind: "DeleteOptions", propagationPolicy: "Foreground" };
  let isGone = await retryUntil(clock, untilMs, signal, () => isGoneAfter({ method: "DELETE", body }));
  while (!isGone && clock.nowMs() < untilMs) {
    await clock.sleep(POLL_INTERVAL_MS);
    isGone = await isGoneAfter({ method: "GET" }).catch((error: Error) =>
      error instanceof Refusal ? Promise.reject(error) : notYet(clock, untilMs)(error),
    );
  }
  return isGone;
}

/** The nodes to which a pod of the DaemonSet is still bound. */
export async function nodesOfDaemonSet(api: Api, { namespace, name }: DaemonSetRef): Promise<string[]> {
  const path = `/api/v1/namespaces/${encodeURIComponent(namespace)}/pods`;
  const query = { labelSelector: "app.kubernetes.io/name=kubelet-shutdown-agent" };
  const list = await api.request({ method: "GET", path, query, signal: childAbort().signal, timeoutMs: 30_000 });
  const isOwned = (pod: unknown): boolean =>
    objectsOf(fieldsOf(pod, "metadata")["ownerReferences"]).some(
      (owner) => owner["kind"] === "DaemonSet" && owner["name"] === name,
    );
  return objectsOf(fieldsOf(list)["items"])
    .filter(isOwned)
    .flatMap((pod) => textOf(fieldsOf(pod, "spec")["nodeName"]) ?? []);
}
