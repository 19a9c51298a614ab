/** Real admission webhooks and policies, and the reader role. */
import { copyFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { READER_ROLE } from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { container, deployment, mounting } from "../lab/workloads.ts";

const FOLDER = "/opt/webhook";

const rule = (operation, ...resources) => ({
  apiGroups: [""],
  apiVersions: ["v1"],
  operations: [operation],
  resources,
});
export const ON = {
  nodeUpdates: rule("UPDATE", "nodes"),
  newPods: rule("CREATE", "pods", "pods/binding"),
  podDeletes: rule("DELETE", "pods"),
};

/** It fails closed, and of the pods it judges only the scenario's. */
export function webhookConfiguration(s, name, clientConfig, rules, extra = {}) {
  const webhook = {
    name: `${name}.lab.invalid`,
    clientConfig: { caBundle: btoa(s.controlPlane.ca.cert), ...clientConfig },
    rules,
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": s.namespace } },
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    timeoutSeconds: 2,
    ...extra,
  };
  return {
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: "ValidatingWebhookConfiguration",
    metadata: { name },
    webhooks: [webhook],
  };
}

/** The Deployment and the Service of a backend called `name`. It counts as one container. */
export async function backend(s, name, spec = {}) {
  const { cert, key } = await s.controlPlane.ca.issue(name, `/CN=${name}`, `${name}.${s.namespace}.svc`);
  for (const node of s.nodes) {
    for (const [file, text] of Object.entries({ cert, key })) node.write(`${FOLDER}/${name}/${file}`, text);
    node.write(`${FOLDER}/server.mjs`, readFileSync(new URL("../lab/webhook-server.mjs", import.meta.url), "utf8"));
    if (!existsSync(join(node.root, FOLDER, "node"))) copyFileSync(process.execPath, join(node.root, FOLDER, "node"));
  }
  const { volumes, volumeMounts } = mounting({ "/usr": {}, "/lib": {}, "/lib64": {}, [FOLDER]: {} });
  const program = `${FOLDER}/node ${FOLDER}/server.mjs ${FOLDER}/${name}`;
  const readinessProbe = { tcpSocket: { port: 8443 }, periodSeconds: 1 };
  const ports = [{ port: 443, targetPort: 8443 }];
  return [
    deployment(name, { containers: [container("main", { program, volumeMounts, readinessProbe })], volumes, ...spec }),
    { apiVersion: "v1", kind: "Service", metadata: { name }, spec: { selector: { app: name }, ports } },
  ];
}

/** Registers the backend `name`, once it is ready. Returns the way to take the webhook away. */
export async function register(s, name, rules, extra?) {
  await s.kubectl("wait", "--for=condition=Available", `deployment/${name}`, "--timeout=60s");
  await s.createForCluster(webhookConfiguration(s, name, { service: { namespace: s.namespace, name } }, rules, extra));
  return () => s.kubectl("delete", "validatingwebhookconfiguration", name);
}

/** As the package has installed it. The chart's account has the same reads of its own. */
export async function grantReaderRole(s) {
  if (s.node.agentIsPod) return;
  const manifest = s.node.read(READER_ROLE);
  s.afterwards(() => s.controlPlane.kubectl(["delete", "-f", "-"], manifest));
  await s.controlPlane.kubectl(["apply", "-f", "-"], manifest);
}

/** Returns once it refuses to delete the pods of `app`. */
export async function refusePodDeletes(s, app) {
  const [apiVersion, metadata] = ["admissionregistration.k8s.io/v1", { name: "no-deletes" }];
  const namespaceSelector = { matchLabels: { "kubernetes.io/metadata.name": s.namespace } };
  const matchConstraints = { resourceRules: [ON.podDeletes], namespaceSelector };
  const validations = [{ expression: "false", message: "pods are not deleted here" }];
  await s.createForCluster(
    { apiVersion, kind: "ValidatingAdmissionPolicy", metadata, spec: { matchConstraints, validations } },
    {
      apiVersion,
      kind: "ValidatingAdmissionPolicyBinding",
      metadata,
      spec: { policyName: metadata.name, validationActions: ["Deny"] },
    },
  );
  await waitFor("the policy", () =>
    s.kubectl("delete", "pods", `--selector=app=${app}`, "--dry-run=server").then(() => false, Boolean),
  );
}
