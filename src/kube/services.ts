/** Services and their EndpointSlices, as far as they tell whether requests still come to a node's pods. */
import { type Fields, fieldsOf, objectsOf, textOf } from "../base/untrusted.ts";
import type { ReadyEndpoints, Service } from "../model/ports.ts";
import { linesOf } from "../text/lines.ts";
import type { Api } from "./client.ts";
import { readLabels } from "./read-selector.ts";
import { readWatchEvent } from "./watch-events.ts";

const SLICES_PATH = "/apis/discovery.k8s.io/v1/endpointslices";
const SERVICE_LABEL = "kubernetes.io/service-name";
/** Longer than any pod waits for its endpoints. */
const SILENCE_MS = 30_000;

/** Leaves out those that no proxy serves, and those that keep a pod in traffic whatever its state. */
export function readServices(list: unknown): Service[] {
  return objectsOf(fieldsOf(list)["items"]).flatMap((service) => {
    const { namespace, name } = fieldsOf(service, "metadata");
    const { selector: labels, type, clusterIP, publishNotReadyAddresses } = fieldsOf(service, "spec");
    const selector = readLabels(labels);
    const isProxied = type !== "ExternalName" && clusterIP !== "None";
    if (!isProxied || publishNotReadyAddresses === true || selector.length === 0) return [];
    return [{ namespace: textOf(namespace) ?? "", name: textOf(name) ?? "", selector }];
  });
}

/** As ClusterApi's `followEndpoints`, but it also throws if that is forbidden. */
export async function followEndpoints(
  api: Api,
  nodeName: string,
  services: readonly Service[],
  listener: (ready: ReadyEndpoints) => void,
  signal: AbortSignal,
): Promise<void> {
  const byName = new Map(services.map((service) => [`${service.namespace}/${service.name}`, service]));
  const slices = new Map<unknown, { here: string[]; elsewhere: Service[] }>();
  const note = (slice: unknown, isGone = false): void => {
    const { uid, namespace, labels } = fieldsOf(slice, "metadata");
    const service = byName.get(`${textOf(namespace)}/${textOf(fieldsOf(labels)[SERVICE_LABEL])}`);
    if (!service) return;
    const ready = isGone ? [] : objectsOf(fieldsOf(slice)["endpoints"]).filter(isReady);
    const here = ready.filter((endpoint) => endpoint["nodeName"] === nodeName);
    slices.set(uid, {
      here: here.flatMap((endpoint) => textOf(fieldsOf(endpoint, "targetRef")["uid"]) ?? []),
      elsewhere: ready.length > here.length ? [service] : [],
    });
  };
  const tell = (): void =>
    listener({
      here: new Set([...slices.values()].flatMap(({ here }) => here)),
      servedElsewhere: new Set([...slices.values()].flatMap(({ elsewhere }) => elsewhere)),
    });

  const labelSelector = `${SERVICE_LABEL} in (${[...new Set(services.map(({ name }) => name))].join()})`;
  const request = { method: "GET", path: SLICES_PATH, signal } as const;
  // With this version the server answers from its cache.
  const list = fieldsOf(await api.request({ ...request, query: { labelSelector, resourceVersion: "0" } }));
  for (const slice of objectsOf(list["items"])) note(slice);
  tell();

  const resourceVersion = textOf(fieldsOf(list, "metadata")["resourceVersion"]) ?? "0";
  const query = { labelSelector, resourceVersion, watch: "true" };
  for await (const line of linesOf(await api.stream({ ...request, query, timeoutMs: SILENCE_MS }))) {
    const { type, object } = readWatchEvent(line);
    note(object, type === "DELETED");
    tell();
  }
}

/** The API has its readers take an endpoint without the condition for ready. */
function isReady(endpoint: Fields): boolean {
  return fieldsOf(endpoint, "conditions")["ready"] !== false;
}
