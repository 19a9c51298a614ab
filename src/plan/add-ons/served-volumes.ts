import { groupBy } from "../group.ts";
import type { Pod } from "../pod.ts";

/** A Service's name, or a pod's under a headless one. Without `.svc` only the shortest form is told from an outside host. */
const SERVICE_NAME = /^(?:([^.]+)\.)?([^.]+)\.([^.]+)\.svc(?:\.|$)|^([^.]+)\.([^.]+)$/;

/** Whether an inline volume of one of `neighbours` names `pod` as its server. */
export function servesNeighbour(pod: Pod, neighbours: readonly Pod[]): boolean {
  const { byHost, byService } = serversNamedBy(neighbours);
  const candidates = [byHost.get(pod.ip), ...namesOf(pod).map((name) => byService.get(`${pod.namespace}/${name}`))];
  return candidates
    .flatMap((servers) => servers ?? [])
    .some(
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

interface Servers {
  readonly byHost: ReadonlyMap<string | undefined, readonly Server[]>;
  /** By namespace/name, where the name is the pod's if the host has one. */
  readonly byService: ReadonlyMap<string, readonly Server[]>;
}

/** Every pod of a list is asked about, and this keeps that linear. */
const serversByList = new WeakMap<readonly Pod[], Servers>();

function serversNamedBy(pods: readonly Pod[]): Servers {
  const known = serversByList.get(pods);
  if (known) return known;
  const all = [...new Set(pods.flatMap(({ traits }) => traits?.volumeServers ?? []))].map(parseServer);
  const servers = {
    byHost: groupBy(all, ({ host }) => host),
    byService: groupBy(all, ({ namespace, podName, service }) => `${namespace}/${podName ?? service}`),
  };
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
  return namesOf(pod).includes(service);
}

/** What its Service may be called. */
function namesOf(pod: Pod): (string | undefined)[] {
  return [pod.name, controllerName(pod), pod.labels["app"], pod.labels["app.kubernetes.io/name"]];
}

/** A Deployment names its ReplicaSets by adding a hash to its own name. */
function controllerName({ owner }: Pod): string | undefined {
  return owner?.kind === "ReplicaSet" ? owner.name?.replace(/-[^-]+$/, "") : owner?.name;
}
