import pLimit from "p-limit";
import type { Clock } from "../base/clock.ts";
import { PodGone } from "../base/errors.ts";
import { type Fields, fieldsOf, textOf } from "../base/untrusted.ts";
import type { PodEnd } from "../model/pod-end.ts";
import { DELETE_CONNECTIONS, type PodApi } from "../model/ports.ts";
import type { Pod, PodRef } from "../plan/pod.ts";
import { type Api, type ApiRequest, statusCodeOf } from "./client.ts";
import { basisOfFinalPatch, finalPatch, type PodPatch, unmarkPatch, unreadyPatch } from "./pod-patches.ts";
import { isTerminal, readPod, readPodList } from "./read-pod.ts";

const MAX_SILENCE_MS = 1000;

/** A kubelet's credentials may list pods only through this selector. */
export function podsOfNode(nodeName: string, signal: AbortSignal, query: Record<string, string> = {}): ApiRequest {
  return {
    method: "GET",
    path: "/api/v1/pods",
    query: { fieldSelector: `spec.nodeName=${nodeName}`, ...query },
    signal,
  };
}

export function pathOf({ namespace, name }: PodRef): string {
  return `/api/v1/namespaces/${encodeURIComponent(namespace)}/pods/${encodeURIComponent(name)}`;
}

export function deleteRequest(pod: PodRef, gracePeriodSeconds: number): Omit<ApiRequest, "signal"> {
  const body = { apiVersion: "v1", kind: "DeleteOptions", gracePeriodSeconds, preconditions: { uid: pod.uid } };
  return { method: "DELETE", path: pathOf(pod), body };
}

function statusRequest(pod: PodRef, patch: PodPatch, basis: unknown, signal: AbortSignal): ApiRequest {
  const resourceVersion = textOf(fieldsOf(basis, "metadata")["resourceVersion"]);
  const body = { ...patch, metadata: { ...patch.metadata, uid: pod.uid, resourceVersion } };
  return { method: "PATCH", path: `${pathOf(pod)}/status`, body, signal };
}

/** The API has several ways to say that the name is gone or belongs to another pod. A read tells for sure. */
function mayMeanGone(error: unknown): boolean {
  return [403, 404, 409, 422].includes(statusCodeOf(error) ?? 0);
}

/** Every write here names the pod's UID. */
export class KubePodApi implements PodApi {
  readonly #api: Api;
  readonly #nodeName: string;
  readonly #clock: Clock;
  /** The pod as the last write returned it. Weakly held, so it goes with the turn that made the write. */
  readonly #lastAnswers = new WeakMap<PodRef, Fields>();
  readonly #deleteSlots = pLimit(DELETE_CONNECTIONS);
  #wroteAtMs = -Infinity;

  constructor(api: Api, nodeName: string, clock: Clock) {
    this.#api = api;
    this.#nodeName = nodeName;
    this.#clock = clock;
  }

  async list(signal: AbortSignal): Promise<Pod[]> {
    return readPodList(await this.#api.request({ ...podsOfNode(this.#nodeName, signal), timeoutMs: 30_000 }));
  }

  async markUnready(pod: PodRef, message: string, signal: AbortSignal): Promise<void> {
    const patch = unreadyPatch(message, this.#clock.wallTime());
    this.#remember(pod, await this.#patchStatus(pod, patch, undefined, signal));
  }

  async unmark(pod: PodRef, signal: AbortSignal): Promise<void> {
    const stored = await this.#read(pod, signal);
    await this.#patchStatus(pod, unmarkPatch(stored), stored, signal);
  }

  /** Guarded by resourceVersion: a request that a slow server applies after the kubelet has written again fails. */
  async recordEnd(pod: PodRef, end: PodEnd, signal: AbortSignal): Promise<Pod> {
    const result = readPod((await this.#finishUnread(pod, end, signal)) ?? (await this.#finish(pod, end, signal)));
    const mayLive = end.kind === "terminated" && end.inPlace === true;
    if (!result || !(result.terminal || mayLive)) throw new Error("the API answered with a pod that is not terminal");
    return result;
  }

  /**
   * Mostly nobody has written since the withdrawal, whose answer then saves a read. Undefined if a read is needed.
   * One is after a silence too: a terminal write must not be left waiting in a server that has stalled.
   */
  async #finishUnread(pod: PodRef, end: PodEnd, signal: AbortSignal): Promise<unknown> {
    const known = this.#lastAnswers.get(pod);
    this.#lastAnswers.delete(pod);
    if (!known || this.#clock.nowMs() - this.#wroteAtMs > MAX_SILENCE_MS) return undefined;
    try {
      return await this.#send(statusRequest(pod, finalPatch(known, end, this.#clock.wallTime()), known, signal));
    } catch (error) {
      if (mayMeanGone(error)) return undefined;
      throw error;
    }
  }

  async #finish(pod: PodRef, end: PodEnd, signal: AbortSignal): Promise<unknown> {
    const stored = await this.#read(pod, signal);
    if (isTerminal(stored)) return stored;
    return this.#patchStatus(pod, finalPatch(stored, end, this.#clock.wallTime()), stored, signal);
  }

  /** A grace of zero would remove the object at once, while its containers still run. */
  async deleteGracefully(pod: PodRef, graceMs: number, signal: AbortSignal): Promise<void> {
    this.#remember(pod, await this.#delete(pod, Math.max(1, Math.ceil(graceMs / 1000)), signal));
  }

  async deleteNow(pod: PodRef, signal: AbortSignal): Promise<void> {
    await this.#delete(pod, 0, signal);
  }

  /** Without a version nothing would guard a write that builds on it. A terminal pod needs a read, as no write follows. */
  #remember(pod: PodRef, answer: unknown): void {
    const { uid, resourceVersion } = fieldsOf(answer, "metadata");
    if (uid === pod.uid && textOf(resourceVersion) && !isTerminal(answer))
      this.#lastAnswers.set(pod, basisOfFinalPatch(answer));
    else this.#lastAnswers.delete(pod);
  }

  #delete(pod: PodRef, gracePeriodSeconds: number, signal: AbortSignal): Promise<unknown> {
    return this.#deleteSlots(() => this.#write(pod, { ...deleteRequest(pod, gracePeriodSeconds), signal }));
  }

  #patchStatus(pod: PodRef, patch: PodPatch, basis: unknown, signal: AbortSignal): Promise<unknown> {
    return this.#write(pod, statusRequest(pod, patch, basis, signal));
  }

  async #send(write: ApiRequest): Promise<unknown> {
    const answer = await this.#api.request(write);
    this.#wroteAtMs = this.#clock.nowMs();
    return answer;
  }

  async #write(pod: PodRef, request: ApiRequest): Promise<unknown> {
    try {
      return await this.#send(request);
    } catch (error) {
      if (mayMeanGone(error)) await this.#read(pod, request.signal);
      throw error;
    }
  }

  async #read(pod: PodRef, signal: AbortSignal): Promise<unknown> {
    const stored = await this.#api
      .request({ method: "GET", path: pathOf(pod), signal })
      .catch(async (error: unknown) => {
        // To a kubelet's credentials a pod that is no longer on the node is forbidden, rather than not found.
        const code = statusCodeOf(error);
        if (code === 404 || (code === 403 && !(await this.#isListed(pod, signal)))) throw new PodGone();
        if (code === 403) throw new Error("the pod is on this node, but may not be read yet", { cause: error });
        throw error;
      });
    if (fieldsOf(stored, "metadata")["uid"] !== pod.uid) throw new PodGone();
    return stored;
  }

  async #isListed(pod: PodRef, signal: AbortSignal): Promise<boolean> {
    const fieldSelector = `spec.nodeName=${this.#nodeName},metadata.name=${pod.name}`;
    const list = await this.#api.request(podsOfNode(this.#nodeName, signal, { fieldSelector }));
    return readPodList(list).some(({ uid }) => uid === pod.uid);
  }
}
