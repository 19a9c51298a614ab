import { basename } from "node:path/posix";
import { childAbort } from "../base/abort.ts";
import type { Clock } from "../base/clock.ts";
import { backoffMs, type Patience, retry } from "../base/retry.ts";
import { type Fields, fieldsOf, objectsOf, textOf } from "../base/untrusted.ts";
import { againAfter, type Api, type ApiRequest, statusCodeOf } from "../kube/client.ts";
import { LEASES_PATH, readLease, STEP_LABEL } from "../kube/leases.ts";
import type { NodePatch } from "../kube/node-patches.ts";
import { deleteRequest } from "../kube/pod-api.ts";
import { readPodList } from "../kube/read-pod.ts";
import type { PeerLease } from "../model/leases.ts";
import type { Pod, PodRef } from "../plan/pod.ts";
import { type NodeFacts, readNodeFacts } from "./node-facts.ts";

const PAGE_SIZE = 500;
const SILENCE_MS = 30_000;
const BUSY_CODES = [429, 500, 502, 503, 504];
const BUSY_RETRIES = 5;
const LONGEST_PAUSE_MS = 10_000;
const LIST_RESTARTS = 3;

/** The cluster's Node objects, and what belongs to them. A server that is busy is asked again, when it says. */
export class ClusterNodes {
  readonly #api: Api;
  readonly #clock: Clock;
  /** When a server error, such as a load balancer gives for a control plane that is down, last came. */
  lastAwayMs = -Infinity;

  constructor(api: Api, clock: Clock) {
    this.#api = api;
    this.#clock = clock;
  }

  /** With a name, at most that one. It is listed too, so that one right is enough. */
  list(name?: string): Promise<NodeFacts[]> {
    return this.listAll("/api/v1/nodes", (node) => [readNodeFacts(node)], onlyNamed(name));
  }

  /** Every node's, or the named one's. Their ages are by the API server's clock, whatever this machine's says. */
  async allLeases(name?: string): Promise<PeerLease[]> {
    const request = { method: "GET", path: LEASES_PATH, query: { limit: "1" }, timeoutMs: SILENCE_MS } as const;
    const probe = await this.#whileBusy(() => this.#api.stream({ ...request, signal: childAbort().signal }));
    const told = Date.parse(textOf(fieldsOf(probe.resume(), "headers")["date"]) ?? "");
    const nowMs = told || this.#clock.wallTime().getTime();
    return this.listAll(LEASES_PATH, (lease) => [readLease(lease, nowMs)], onlyNamed(name));
  }

  /** Those of the nodes whose agent has said a step. */
  leases(): Promise<PeerLease[]> {
    const nowMs = this.#clock.wallTime().getTime();
    return this.listAll(LEASES_PATH, (lease) => [readLease(lease, nowMs)], { labelSelector: STEP_LABEL });
  }

  /** One consistent list, with one page in memory at a time. It starts over if the server drops that list's version. */
  listAll<T>(path: string, read: (item: Fields) => T[], selectors: Record<string, string> = {}): Promise<T[]> {
    return retry(this.#clock, againAfter([410], LIST_RESTARTS), () => this.#listPages(path, read, selectors));
  }

  async #listPages<T>(path: string, read: (item: Fields) => T[], selectors: Record<string, string>): Promise<T[]> {
    const items: T[] = [];
    const tokens = new Set<string | undefined>();
    let token: string | undefined;
    do {
      if (tokens.has(token)) throw new Error("the server sends the same page again; is a proxy dropping the query?");
      tokens.add(token);
      const query = { ...selectors, limit: String(PAGE_SIZE), ...(token && { continue: token }) };
      const page = fieldsOf(await this.#request({ method: "GET", path, query }));
      if (!("items" in page)) throw new Error(`the answer is not a list of ${basename(path)}; is this an API server?`);
      for (const item of objectsOf(page["items"])) items.push(...read(item));
      token = textOf(fieldsOf(page, "metadata")["continue"]);
    } while (token !== undefined);
    return items;
  }

  get(name: string): Promise<unknown> {
    return this.#request({ method: "GET", path: pathOf(name) });
  }

  /** Fails with 409 if the node has changed since it was read as `stored`. Returns the node as written. */
  async patch(name: string, stored: unknown, patch: NodePatch): Promise<unknown> {
    const resourceVersion = textOf(fieldsOf(stored, "metadata")["resourceVersion"]);
    if (resourceVersion === undefined) throw new Error("the node has no resourceVersion to guard the write");
    return this.#request({ method: "PATCH", path: pathOf(name), body: { ...patch, metadata: { resourceVersion } } });
  }

  async endedPodsOn(name: string): Promise<Pod[]> {
    const query = { fieldSelector: `spec.nodeName=${name},status.phase!=Running,status.phase!=Pending` };
    return readPodList(await this.#request({ method: "GET", path: "/api/v1/pods", query }));
  }

  /** Only for a pod that is terminal. Returns it as last stored. */
  deleteNow(pod: PodRef): Promise<unknown> {
    return this.#request(deleteRequest(pod, 0));
  }

  #request(request: Omit<ApiRequest, "signal">): Promise<unknown> {
    return this.#whileBusy(() => this.#api.request({ ...request, signal: childAbort().signal, timeoutMs: SILENCE_MS }));
  }

  #whileBusy<T>(attempt: () => Promise<T>): Promise<T> {
    const clock = this.#clock;
    const patience: Patience = {
      ...againAfter(BUSY_CODES, BUSY_RETRIES),
      pauseMs: (retries) => backoffMs(retries, 250, LONGEST_PAUSE_MS),
      waitOut: (untilMs, failedAtMs) => clock.sleep(Math.min(untilMs, failedAtMs + LONGEST_PAUSE_MS) - clock.nowMs()),
    };
    const noteAway = (error: unknown): never => {
      if ((statusCodeOf(error) ?? 0) >= 500) this.lastAwayMs = this.#clock.nowMs();
      throw error;
    };
    return retry(clock, patience, () => attempt().catch(noteAway));
  }
}

export function onlyNamed(name: string | undefined): Record<string, string> {
  return name === undefined ? {} : { fieldSelector: `metadata.name=${name.replace(/[\\,=]/g, "\\$&")}` };
}

function pathOf(name: string): string {
  return `/api/v1/nodes/${encodeURIComponent(name)}`;
}
