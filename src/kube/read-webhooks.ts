import { type Fields, fieldsOf, listOf, objectsOf, textOf } from "../base/untrusted.ts";
import { type Judged, JUDGED, type Webhook } from "../plan/webhooks.ts";
import { readLabelSelector } from "./read-selector.ts";

interface Request {
  readonly operation: string;
  readonly group: string;
  readonly resource: string;
  readonly scope: "Cluster" | "Namespaced";
}

const update = (resource: string, scope: Request["scope"], group = ""): Request => ({
  operation: "UPDATE",
  group,
  resource,
  scope,
});
const create = (resource: string): Request => ({ operation: "CREATE", group: "", resource, scope: "Namespaced" });

const REQUESTS: Readonly<Record<Judged, readonly Request[]>> = {
  creation: [create("pods")],
  binding: [create("pods/binding")],
  readiness: [
    update("pods/status", "Namespaced"),
    update("endpoints", "Namespaced"),
    update("endpointslices", "Namespaced", "discovery.k8s.io"),
  ],
  node: [update("nodes", "Cluster"), update("nodes/status", "Cluster")],
};

/** A webhook as its configuration has it, before its Service has been looked up. */
export interface ConfiguredWebhook extends Omit<Webhook, "backend"> {
  readonly target:
    { readonly namespace: string; readonly service: string } | { readonly host: string; readonly port: number };
}

/** Of a list of webhook configurations, the webhooks that fail closed on something that a node's return needs. */
export function readWebhooks(list: unknown): ConfiguredWebhook[] {
  return objectsOf(fieldsOf(list)["items"])
    .flatMap((configuration) => objectsOf(configuration["webhooks"]))
    .filter(({ failurePolicy }) => failurePolicy !== "Ignore")
    .flatMap((webhook) => {
      const rules = objectsOf(webhook["rules"]);
      const judges = JUDGED.filter((what) =>
        REQUESTS[what].some((request) => rules.some((rule) => covers(rule, request))),
      );
      const target = readTarget(fieldsOf(webhook, "clientConfig"));
      if (judges.length === 0 || !target) return [];
      return {
        name: textOf(webhook["name"]) ?? "",
        judges,
        namespaceSelector: readLabelSelector(fieldsOf(webhook, "namespaceSelector")),
        objectSelector: readLabelSelector(fieldsOf(webhook, "objectSelector")),
        target,
      };
    });
}

/** As the API server matches: a lone star leaves subresources out, and a star after the slash takes the resource too. */
function covers({ operations, apiGroups, resources, scope = "*" }: Fields, request: Request): boolean {
  const fits = (pattern: unknown, wanted: string | undefined): boolean => pattern === "*" || pattern === wanted;
  const [resource, subresource] = request.resource.split("/");
  return (
    fits(scope, request.scope) &&
    listOf(operations).some((operation) => fits(operation, request.operation)) &&
    listOf(apiGroups).some((group) => fits(group, request.group)) &&
    listOf(resources).some((pattern) => {
      const [main, sub] = String(pattern).split("/");
      return fits(main, resource) && fits(sub, subresource);
    })
  );
}

/** Only a URL's host and port are kept: its path may hold a token. */
function readTarget(clientConfig: Fields): ConfiguredWebhook["target"] | undefined {
  const url = URL.parse(textOf(clientConfig["url"]) ?? "");
  const [, service, namespace] = /^([^.]+)\.([^.]+)\.svc(\.|$)/.exec(url?.hostname ?? "") ?? [];
  if (service && namespace) return { namespace, service };
  if (url) return { host: url.hostname.replace(/^\[|\]$/g, ""), port: Number(url.port || 443) };
  const reference = fieldsOf(clientConfig, "service");
  const [ofNamespace, name] = [textOf(reference["namespace"]), textOf(reference["name"])];
  return ofNamespace && name ? { namespace: ofNamespace, service: name } : undefined;
}
