import { WORKLOAD_IMAGE } from "./images.ts";
import { HUB_ADDRESS } from "./network.ts";
import { TIMELINE_PORT } from "./timeline.ts";

const fromField = (name, fieldPath) => ({ name, valueFrom: { fieldRef: { fieldPath } } });

/** A container that reports to the timeline; workload.sh explains `onTerm`, `exitCode`, `diary` and `program`. */
export function container(
  name = "main",
  { onTerm = 0, exitCode = 0, diary = "", program = "", preStop, ...rest } = {},
) {
  const env = {
    CONTAINER: name,
    ON_TERM: onTerm,
    EXIT_CODE: exitCode,
    DIARY: diary,
    PROGRAM: program,
    SERVE_HTTP: preStop?.httpGet ? 1 : "",
  };
  return {
    name,
    image: WORKLOAD_IMAGE,
    imagePullPolicy: "Never",
    command: ["nc", HUB_ADDRESS, String(TIMELINE_PORT), "-e", "/bin/workload"],
    env: [
      ...Object.entries(env).map(([name, value]) => ({ name, value: String(value) })),
      fromField("POD_NAMESPACE", "metadata.namespace"),
      fromField("POD_NAME", "metadata.name"),
      fromField("POD_UID", "metadata.uid"),
      fromField("NODE_NAME", "spec.nodeName"),
    ],
    ...(preStop && { lifecycle: { preStop } }),
    ...rest,
  };
}

export const sidecar = (name, options?) => container(name, { restartPolicy: "Always", ...options });

/** A preStop hook that reports itself and then runs `script`. */
export const execHook = (script = "true") => ({
  exec: { command: ["sh", "-c", `echo PRESTOP >/tmp/report; ${script}`] },
});

/** Pods go to this node while it is schedulable, and to another when it is not. */
export const preferring = (nodeName) => ({
  nodeAffinity: {
    preferredDuringSchedulingIgnoredDuringExecution: [
      {
        weight: 100,
        preference: { matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: [nodeName] }] },
      },
    ],
  },
});

function template(app, { annotations, ...spec } = {}) {
  return {
    metadata: { labels: { app }, annotations },
    spec: { containers: [container()], terminationGracePeriodSeconds: 10, affinity: preferring("node-a"), ...spec },
  };
}

function controller(kind, name, spec, extra = {}) {
  return {
    apiVersion: "apps/v1",
    kind,
    metadata: { name },
    spec: { selector: { matchLabels: { app: name } }, template: template(name, spec), ...extra },
  };
}

export function pod(name, spec?) {
  const body = template(name, { nodeName: "node-a", ...spec });
  return { apiVersion: "v1", kind: "Pod", metadata: { name, ...body.metadata }, spec: body.spec };
}

export const deployment = (name, { replicas = 1, ...spec } = {}) => controller("Deployment", name, spec, { replicas });
export const statefulSet = (name, spec?) => controller("StatefulSet", name, spec, { serviceName: name });
export const daemonSet = (name, spec?) =>
  controller("DaemonSet", name, { nodeSelector: { "kubernetes.io/hostname": "node-a" }, ...spec });

/** A Job that any counted failure ends, so it only runs again if its pod's failure is ignored as a disruption. */
export function job(name, spec?) {
  return {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { name },
    spec: {
      backoffLimit: 0,
      podFailurePolicy: {
        rules: [{ action: "Ignore", onPodConditions: [{ type: "DisruptionTarget", status: "True" }] }],
      },
      template: template(name, { restartPolicy: "Never", ...spec }),
    },
  };
}

export function service(name) {
  return {
    apiVersion: "v1",
    kind: "Service",
    metadata: { name },
    spec: { selector: { app: name }, ports: [{ port: 80 }] },
  };
}

export const hostPath = (path) => ({ volumes: [{ name: "host", hostPath: { path, type: "DirectoryOrCreate" } }] });

/** Volumes and mounts that show each of the node's paths at the same place. Takes path → options of its mount. */
export function mounting(paths) {
  const entries = Object.entries(paths);
  return {
    volumes: entries.map(([path], index) => ({ name: `path${index}`, hostPath: { path } })),
    volumeMounts: entries.map(([mountPath, options], index) => ({ name: `path${index}`, mountPath, ...options })),
  };
}

export const asList = (objects) => JSON.stringify({ apiVersion: "v1", kind: "List", items: objects });
