import { randomBytes } from "node:crypto";
import type { Clock } from "../base/clock.ts";
import { retry } from "../base/retry.ts";
import { fieldsOf, listOf, textOf } from "../base/untrusted.ts";
import type { ClusterEvent, NodeApi } from "../model/ports.ts";
import type { Taint, TaintChange } from "../plan/taints.ts";
import { stillAttached } from "./attachments.ts";
import { againAfter, type Api, FIELD_MANAGER, statusCodeOf } from "./client.ts";
import { apiTime, conditionOf } from "./conditions.ts";
import { LEASES_PATH, microTime } from "./leases.ts";
import {
  addTaintsPatch,
  clearShutdownConditionPatch,
  conditionPatch,
  cordonPatch,
  delistVolumesPatch,
  type NodePatch,
  NOT_READY,
  removeOwnTaintsPatch,
  shutdownConditionPatch,
  uncordonPatch,
} from "./node-patches.ts";

export const PROBE_TAINT: Taint = { key: "kubelet-shutdown-agent/probe", value: "", effect: "PreferNoSchedule" };
const DRILL_LABEL = "kubelet-shutdown-agent/drill";
const QUICK_CONFLICT_RETRIES = 3;

export class KubeNodeApi implements NodeApi {
  readonly #api: Api;
  readonly #name: string;
  readonly #clock: Clock;

  constructor(api: Api, nodeName: string, clock: Clock) {
    this.#api = api;
    this.#name = nodeName;
    this.#clock = clock;
  }

  cordon(signal: AbortSignal): Promise<void> {
    return this.#update(cordonPatch, signal);
  }

  uncordon(signal: AbortSignal): Promise<void> {
    return this.#update(uncordonPatch, signal);
  }

  setShutdownCondition(signal: AbortSignal): Promise<void> {
    return this.#update(shutdownConditionPatch, signal);
  }

  clearShutdownCondition(signal: AbortSignal): Promise<void> {
    return this.#update(clearShutdownConditionPatch, signal);
  }

  setNotReady(signal: AbortSignal): Promise<void> {
    return this.#update((node, now) => conditionPatch(node, NOT_READY, now), signal);
  }

  delistVolumes(ids: readonly string[], signal: AbortSignal): Promise<void> {
    return this.#update((node) => delistVolumesPatch(node, ids), signal);
  }

  async volumesInUse(signal: AbortSignal): Promise<string[]> {
    return listOf(fieldsOf(await this.#read(signal), "status")["volumesInUse"]).flatMap((id) => textOf(id) ?? []);
  }

  async stillAttached(ids: readonly string[], signal: AbortSignal): Promise<string[]> {
    return stillAttached(this.#api, this.#name, await this.#read(signal), ids, signal);
  }

  /** A dry run, because it is admission that forbids a kubelet to taint, and an access review does not ask that. */
  probeTainting(signal: AbortSignal): Promise<void> {
    return this.#update((node, now) => addTaintsPatch(node, [PROBE_TAINT], now), signal, { dryRun: "All" });
  }

  addTaints(taints: readonly Taint[], signal: AbortSignal): Promise<void> {
    return this.#update((node, now) => addTaintsPatch(node, taints, now), signal);
  }

  removeOwnTaints(then: readonly TaintChange[], signal: AbortSignal): Promise<void> {
    return this.#update((node, now) => removeOwnTaintsPatch(node, then, now), signal);
  }

  async renewLease(signal: AbortSignal): Promise<void> {
    const path = `${LEASES_PATH}/${this.#name}`;
    const renewTime = microTime(this.#clock.wallTime());
    await this.#api.request({ method: "PATCH", path, body: { spec: { renewTime } }, signal });
  }

  async isReadySince(since: Date, signal: AbortSignal): Promise<boolean> {
    const { status, lastHeartbeatTime } = conditionOf(await this.#read(signal), "Ready") ?? {};
    return status === "True" && Date.parse(textOf(lastHeartbeatTime) ?? "") >= Date.parse(apiTime(since));
  }

  async emit({ pod, type, reason, message, drill = false }: ClusterEvent, signal: AbortSignal): Promise<void> {
    // kubectl describe finds a node's events by a UID that is the node's name.
    const involvedObject = pod
      ? { apiVersion: "v1", kind: "Pod", namespace: pod.namespace, name: pod.name, uid: pod.uid }
      : { kind: "Node", name: this.#name, uid: this.#name };
    const namespace = pod?.namespace ?? "default";
    const now = apiTime(this.#clock.wallTime());
    const body = {
      apiVersion: "v1",
      kind: "Event",
      metadata: {
        namespace,
        name: `${involvedObject.name.slice(0, 230).replace(/[.-]+$/, "")}.${randomBytes(8).toString("hex")}`,
        labels: { [DRILL_LABEL]: String(drill) },
      },
      involvedObject,
      type,
      reason,
      message,
      source: { component: FIELD_MANAGER, host: this.#name },
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1,
    };
    await this.#api.request({ method: "POST", path: `/api/v1/namespaces/${namespace}/events`, body, signal });
  }

  #read(signal: AbortSignal): Promise<unknown> {
    return this.#api.request({ method: "GET", path: `/api/v1/nodes/${this.#name}`, signal });
  }

  /** Reads, then writes on condition that nothing changed between: the API replaces the lists of taints and volumes whole. */
  async #update(
    change: (node: unknown, now: Date) => NodePatch | undefined,
    signal: AbortSignal,
    query: Record<string, string> = {},
  ): Promise<void> {
    const path = `/api/v1/nodes/${this.#name}`;
    await retry(this.#clock, againAfter([409], QUICK_CONFLICT_RETRIES), async () => {
      const node = await this.#read(signal).catch((cause: unknown) => {
        // Not a refusal for good: on a first boot the kubelet registers the node only after the agent has started.
        throw statusCodeOf(cause) === 404 ? new Error(`node ${this.#name} is not registered`, { cause }) : cause;
      });
      const patch = change(node, this.#clock.wallTime());
      if (!patch) return;
      const resourceVersion = textOf(fieldsOf(node, "metadata")["resourceVersion"]);
      if (resourceVersion === undefined) throw new Error("the API answered with a node that has no resourceVersion");
      const body = { ...patch, metadata: { ...patch.metadata, resourceVersion } };
      await this.#api.request({ method: "PATCH", path: patch.status ? `${path}/status` : path, query, body, signal });
    });
  }
}
