/** Each thing that the agent asks of the API, with a way to try it that changes nothing. */
import type { Clock } from "../base/clock.ts";
import { Refusal } from "../base/errors.ts";
import type { Settings } from "../config/settings.ts";
import type { Api } from "../kube/client.ts";
import { KubeLeases } from "../kube/leases.ts";
import { KubeNodeApi, PROBE_TAINT } from "../kube/node-api.ts";
import { addTaintsPatch, conditionPatch, cordonPatch, SHUTTING_DOWN } from "../kube/node-patches.ts";
import { unreadyPatch } from "../kube/pod-patches.ts";
import { budgetMs } from "../plan/budget.ts";
import type { PodRef } from "../plan/pod.ts";
import { isAllowed } from "./access-review.ts";

export interface Trial {
  /** Completes "may not ...". */
  readonly action: string;
  readonly verb: string;
  readonly resource: string;
  /** Whether a shutdown loses more than a courtesy without it. */
  readonly isVital: boolean;
  /** Throws a Refusal if it is not allowed. */
  attempt(): Promise<unknown>;
}

export interface TrialGround {
  /** Must make every write a dry run. */
  readonly api: Api;
  readonly settings: Settings;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  readonly nodeName: string;
  readonly asKubelet: boolean;
  /** Undefined if it may not be read. */
  readonly node: unknown;
  /** Any pod of this node. */
  readonly pod: PodRef | undefined;
}

export const TAINT = "taint the node";

/** Writes are dry runs where they can be, because admission refuses some that an access review allows. */
export function permissionTrials(ground: TrialGround): Trial[] {
  const { api, settings, clock, signal, nodeName, asKubelet, node, pod } = ground;
  const nodeApi = new KubeNodeApi(api, nodeName, clock);
  const now = clock.wallTime();
  const patch = (path: string, body: object | undefined): Promise<unknown> =>
    api.request({ method: "PATCH", path: `/api/v1/${path}`, body: body ?? {}, signal });
  const review = async (verb: string, subresource: string | undefined, scope: object): Promise<void> => {
    if (!(await isAllowed(api, { verb, resource: "pods", subresource, ...scope }, signal)))
      throw new Refusal("an access review says no");
  };
  const onNode = { fieldSelector: { rawSelector: `spec.nodeName=${nodeName}` } };
  const onPod = { namespace: pod?.namespace, name: pod?.name };
  const trial = (action: string, rule: string, attempt: Trial["attempt"], isVital = true): Trial => {
    const [verb = "", resource = ""] = rule.split(" ");
    return { action, verb, resource, isVital, attempt };
  };

  const nodePath = `nodes/${nodeName}`;
  const wantsTaints = settings.taints.length + settings.taintsOnReturn.length > 0;
  const markPod = (): Promise<unknown> => {
    if (!pod) return review("patch", "status", {});
    const { metadata, status } = unreadyPatch("A dry run.", now);
    return patch(`namespaces/${pod.namespace}/pods/${pod.name}/status`, {
      metadata: { ...metadata, uid: pod.uid },
      status,
    });
  };
  const readAttachments = (): Promise<void> =>
    review("get", undefined, { group: "storage.k8s.io", resource: "volumeattachments" });
  return [
    trial("read the node", "get nodes", () =>
      node ? Promise.resolve() : Promise.reject(new Refusal("403 Forbidden")),
    ),
    trial("cordon the node", "patch nodes", () => patch(nodePath, cordonPatch({}, now))),
    trial("set the node's status", "patch nodes/status", () =>
      patch(`${nodePath}/status`, conditionPatch(node, SHUTTING_DOWN, now)),
    ),
    ...(wantsTaints
      ? [trial(TAINT, "patch nodes", () => patch(nodePath, addTaintsPatch(node, [PROBE_TAINT], now)))]
      : []),
    trial("renew the node's lease", "patch leases.coordination.k8s.io", () => nodeApi.renewLease(signal)),
    trial(
      "label the node's lease (which keeps the order across nodes)",
      "patch leases.coordination.k8s.io",
      () => new KubeLeases(api, nodeName, clock).say("workloads", { budgetMs: budgetMs(settings) }, signal),
      false,
    ),
    trial("list pods", "list pods", () => review("list", undefined, onNode)),
    trial("watch pods", "watch pods", () => review("watch", undefined, onNode)),
    // A kubelet may read only a pod that exists.
    ...(pod || !asKubelet ? [trial("read pods", "get pods", () => review("get", undefined, onPod))] : []),
    trial("set a pod's status", "patch pods/status", markPod),
    trial("delete pods", "delete pods", () => review("delete", undefined, onPod)),
    // A kubelet may read its node's own, and no review can ask for just that.
    ...(asKubelet
      ? []
      : [trial("see when a detach is over", "get volumeattachments.storage.k8s.io", readAttachments, false)]),
    trial(
      "send Events",
      "create events",
      () => nodeApi.emit({ type: "Normal", reason: "Doctor", message: "A dry run." }, signal),
      false,
    ),
    trial(
      "ask about disruption budgets for a drill",
      "create pods/eviction",
      () => review("create", "eviction", onPod),
      false,
    ),
  ];
}
