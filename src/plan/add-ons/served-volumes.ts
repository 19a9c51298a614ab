import type { Pod } from "../pod.ts";

/** A Service's name, or a pod's under a headless one. Without `.svc` only the shortest form is told from an outside host. */
const SERVICE_NAME = /^(?:([^.]+)\.)?([^.]+)\.([^.]+)\.svc(?:\.|$)|^([^.]+)\.([^.]+)$/;

/** Whether an inline volume of one of `neighbours` names `pod` as its server. */
export function servesNeighbour(pod: Pod, neighbours: readonly Pod[]): boolean {
  return serversNamedBy(neighbours).some(
    // A client often has the same `app` label as its server.
    (server) => isAt(pod, server) && !pod.traits?.volumeServers?.includes(server.host),
  );
}

interface Server {
  readonly host: string;
  readonly podName: string | undefined;
  readonly service: string | undefined;
  readonly namespace: string | undefined;
}

/** Every pod of a list is asked about, and this keeps that linear. */
const serversByList = new WeakMap<readonly Pod[], readonly Server[]>();

function serversNamedBy(pods: readonly Pod[]): readonly Server[] {
  const servers =
    serversByList.get(pods) ?? [...new Set(pods.flatMap(({ traits }) => traits?.volumeServers ?? []))].map(parseServer);
  serversByList.set(pods, servers);
  return servers;
}

function parseServer(host: string): Server {
  const [, podName, service, namespace, shortService, shortNamespace] = SERVICE_NAME.exec(host) ?? [];
  return { host, podName, service: service ?? shortService, namespace: namespace ?? shortNamespace };
}

function isAt(pod: Pod, { host, podName, service, namespace }: Server): boolean {
  // On the host network the address is the node's, which every such pod has, and so has a server on the host itself.
  if (host === pod.ip) return !pod.hostNetwork;
  if (namespace !== pod.namespace || service === undefined) return false;
  if (podName !== undefined) return podName === pod.name;
  return [pod.name, controllerName(pod), pod.labels["app"], pod.labels["app.kubernetes.io/name"]].includes(service);
}

/** A Deployment names its ReplicaSets by adding a hash to its own name. */
function controllerName({ owner }: Pod): string | undefined {
  return owner?.kind === "ReplicaSet" ? owner.name?.replace(/-[^-]+$/, "") : owner?.name;
}
