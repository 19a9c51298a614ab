import type { Clock } from "../base/clock.ts";
import { type Fields, fieldsOf, objectsOf, stringsOf, textOf } from "../base/untrusted.ts";
import type { ClusterApi, ReadyEndpoints, Service } from "../model/ports.ts";
import type { Peer } from "../plan/peers.ts";
import type { Selector } from "../plan/selector.ts";
import { EFFECTS, type Taint } from "../plan/taints.ts";
import type { Webhook } from "../plan/webhooks.ts";
import { type Api, statusCodeOf } from "./client.ts";
import { conditionOf } from "./conditions.ts";
import { LEASES_PATH, readLease } from "./leases.ts";
import { taintsOf } from "./node-patches.ts";
import { readLabels } from "./read-selector.ts";
import { readWebhooks } from "./read-webhooks.ts";
import { followEndpoints, readServices } from "./services.ts";

const CONFIGURATIONS = ["validatingwebhookconfigurations", "mutatingwebhookconfigurations"];
/** One peer that can take a pod is enough, so a large cluster is only sampled. */
const MOST_LEASES = 100;
const MOST_PEERS = 8;
const CORDON: Taint = { key: "node.kubernetes.io/unschedulable", value: "", effect: "NoSchedule" };

/** The reads beyond this node, which take the reader role. */
export class KubeClusterApi implements ClusterApi {
  readonly #api: Api;
  readonly #nodeName: string;
  readonly #clock: Clock;

  constructor(api: Api, nodeName: string, clock: Clock) {
    this.#api = api;
    this.#nodeName = nodeName;
    this.#clock = clock;
  }

  async webhooks(signal: AbortSignal): Promise<Webhook[] | undefined> {
    // With this version the server answers from its cache.
    const lists = await Promise.all(
      CONFIGURATIONS.map((kind) =>
        this.#read(`/apis/admissionregistration.k8s.io/v1/${kind}`, signal, { resourceVersion: "0" }),
      ),
    );
    if (lists.every((list) => list === undefined)) return undefined;

    const selectors = new Map<string, Promise<Selector>>();
    const resolved = lists.flatMap(readWebhooks).map(async ({ target, ...webhook }): Promise<Webhook[]> => {
      if ("host" in target) return [{ ...webhook, backend: target }];
      const { namespace, service } = target;
      const path = `/api/v1/namespaces/${encodeURIComponent(namespace)}/services/${encodeURIComponent(service)}`;
      const reading =
        selectors.get(path) ??
        this.#read(path, signal).then((found) => readLabels(fieldsOf(found, "spec")["selector"]));
      selectors.set(path, reading);
      const selector = await reading;
      return selector.length > 0 ? [{ ...webhook, backend: { namespace, selector } }] : [];
    });
    return (await Promise.all(resolved)).flat();
  }

  async peers(signal: AbortSignal): Promise<Peer[] | undefined> {
    const leases = await this.#read(LEASES_PATH, signal, { limit: String(MOST_LEASES) });
    if (leases === undefined) return undefined;
    const names = objectsOf(fieldsOf(leases)["items"])
      .filter((lease) => this.#showsLiveKubelet(lease))
      .flatMap((lease) => textOf(fieldsOf(lease, "metadata")["name"]) ?? [])
      .filter((name) => name !== this.#nodeName);
    // The first names tend to be the control plane's, which takes few pods.
    const peers = names.slice(-MOST_PEERS).map(async (name): Promise<Peer[]> => {
      const node = await this.#read(`/api/v1/nodes/${encodeURIComponent(name)}`, signal);
      if (node === undefined) return [{ name }];
      return conditionOf(node, "Ready")?.["status"] === "True" ? [{ name, node: readPeerNode(node) }] : [];
    });
    return (await Promise.all(peers)).flat();
  }

  async services(namespace: string, signal: AbortSignal): Promise<Service[] | undefined> {
    const path = `/api/v1/namespaces/${encodeURIComponent(namespace)}/services`;
    const list = await this.#read(path, signal, { resourceVersion: "0" });
    return list === undefined ? undefined : readServices(list);
  }

  followEndpoints(
    services: readonly Service[],
    listener: (ready: ReadyEndpoints) => void,
    signal: AbortSignal,
  ): Promise<void> {
    return followEndpoints(this.#api, this.#nodeName, services, listener, signal).catch((error: unknown) => {
      if (statusCodeOf(error) !== 403) throw error;
    });
  }

  /** A kubelet renews four times in the Lease's duration. One that an agent renewed last is of a node on its way down. */
  #showsLiveKubelet(lease: Fields): boolean {
    const { isRenewedByAgent, renewed, durationMs } = readLease(lease, this.#clock.wallTime().getTime());
    return !isRenewedByAgent && renewed.agoMs < durationMs / 2;
  }

  /** Undefined if it is forbidden, and empty if it is not there. */
  #read(path: string, signal: AbortSignal, query: Record<string, string> = {}): Promise<unknown> {
    return this.#api.request({ method: "GET", path, query, signal }).catch((error: unknown) => {
      if (statusCodeOf(error) === 403) return undefined;
      if (statusCodeOf(error) === 404) return {};
      throw error;
    });
  }
}

function readPeerNode(node: unknown): Peer["node"] {
  const taints = taintsOf(node).flatMap(({ key, value, effect }): Taint[] => {
    const known = EFFECTS.find((candidate) => candidate === effect);
    return known ? [{ key: textOf(key) ?? "", value: textOf(value) ?? "", effect: known }] : [];
  });
  const cordon = fieldsOf(node, "spec")["unschedulable"] === true ? [CORDON] : [];
  return { labels: stringsOf(fieldsOf(node, "metadata")["labels"]), taints: [...taints, ...cordon] };
}
