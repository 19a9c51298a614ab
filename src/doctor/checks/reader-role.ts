import { READER_ROLE_FILE } from "../../base/paths.ts";
import { isKubelet, userOf } from "../../kube/lifetimes.ts";
import { isAllowed } from "../access-review.ts";
import { needs, pass, toPaste, warn } from "../check.ts";
import type { Check } from "../evidence.ts";
import { grantCommands } from "../remedies.ts";

const WEBHOOKS =
  "the admission webhooks. If a pod here serves one that must approve the uncordon or that pod's own replacement, the node does not come back by itself";

const TRAFFIC = "when a pod has left its Services, so requests may still come to one that is stopping";

const READS = [
  {
    verb: "list",
    resource: "validatingwebhookconfigurations",
    group: "admissionregistration.k8s.io",
    unseen: WEBHOOKS,
  },
  { verb: "list", resource: "mutatingwebhookconfigurations", group: "admissionregistration.k8s.io", unseen: WEBHOOKS },
  { verb: "get", resource: "services", group: "", unseen: WEBHOOKS },
  {
    verb: "list",
    resource: "leases",
    group: "coordination.k8s.io",
    namespace: "kube-node-lease",
    unseen:
      "the other nodes, so the order across nodes is lost: its storage may stop while their pods still need it. Only poweroff --cluster then keeps the order, by the clock. And a webhook's pod stays here even if it could move",
  },
  { verb: "list", resource: "services", group: "", unseen: TRAFFIC },
  { verb: "list", resource: "endpointslices", group: "discovery.k8s.io", unseen: TRAFFIC },
  { verb: "watch", resource: "endpointslices", group: "discovery.k8s.io", unseen: TRAFFIC },
  {
    verb: "list",
    resource: "poddisruptionbudgets",
    group: "policy",
    unseen: "the disruption budgets, so a drill refuses to end two pods that may share one",
  },
  {
    verb: "get",
    resource: "jobs",
    group: "batch",
    unseen: "whether a Job would fail for good, so a drill refuses to end its pods",
  },
];

export const READER_ROLE_REQUESTS = READS.length;

export const checkReaderRole: Check = async ({ probes, signal, nodeObject, ...evidence }) => {
  await needs("api", nodeObject());
  const api = await evidence.api();
  const allowed = await Promise.all(
    READS.map(({ verb, resource, group, namespace }) => isAllowed(api, { verb, resource, group, namespace }, signal)),
  );
  const lacking = READS.filter((_, index) => !allowed[index]);
  if (lacking.length === 0)
    return pass("The agent may read the webhooks, node Leases, EndpointSlices, disruption budgets and Jobs.");

  const losses = [...new Set(lacking.map(({ unseen }) => `It cannot see ${unseen}.`))];
  const message = `The agent lacks the reader role. ${losses.join(" ")}`;
  if (probes.pod) return warn(message, "The chart grants these reads. Run helm upgrade with this version's chart.");
  const user = userOf(await evidence.credentials());
  const rules = lacking.map(({ verb, resource, group }) => ({
    verb,
    resource: group ? `${resource}.${group}` : resource,
  }));
  const commands = isKubelet(user) ? [`kubectl apply -f ${READER_ROLE_FILE}`] : grantCommands(rules, user);
  return warn(
    message,
    "Run this as a cluster admin, once for the whole cluster. It grants only reads:",
    toPaste(...commands),
  );
};
