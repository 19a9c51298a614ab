import { readPod } from "../../../../src/kube/read-pod.ts";

export const K = "/var/lib/kubelet";

const MOUNT_OPTIONS = {
  ro: { readOnly: true },
  follow: { mountPropagation: "HostToContainer" },
  both: { mountPropagation: "Bidirectional" },
};

const words = (text = "") => text.split(" ").filter(Boolean);

/**
 * A pod's API object, from the facts of its manifest. `labels` is "key=value ...", `runs` is "container=image ...",
 * and `mounts` and `initMounts` are "path ...", each with an optional ":ro", ":follow" or ":both".
 */
export function objectOf(name, facts) {
  const { owner = "ReplicaSet", ports = [], capabilities, privileged } = facts;
  const volumes = [...(facts.volumes ?? [])];
  const mount = (text) => {
    const [path, option] = text.split(":");
    volumes.push({ name: `v${volumes.length}`, hostPath: { path } });
    return { name: volumes.at(-1).name, ...MOUNT_OPTIONS[option] };
  };
  const [first, ...others] = words(facts.runs ?? "main=main").map((pair) => {
    const [container, image] = pair.split("=");
    return { name: container, image: `example.invalid:5000/${image}:v1` };
  });
  const main = {
    ...first,
    ports: ports.map((containerPort) => ({ containerPort })),
    securityContext: { privileged, capabilities: { add: words(capabilities) } },
    volumeMounts: words(facts.mounts).map(mount),
  };
  const init = facts.initMounts && { name: "init", image: "init", volumeMounts: words(facts.initMounts).map(mount) };
  return {
    metadata: {
      name,
      uid: name,
      namespace: facts.namespace ?? "elsewhere",
      labels: Object.fromEntries(words(facts.labels).map((pair) => pair.split("="))),
      annotations: facts.annotations,
      ownerReferences: owner ? [{ kind: owner, name: facts.ownerName, controller: true }] : [],
    },
    spec: { hostNetwork: facts.hostNetwork, initContainers: [init], containers: [main, ...others], volumes },
    status: { phase: "Running", podIP: facts.ip },
  };
}

export const podOf = (name, facts = {}) => readPod(objectOf(name, facts));

/** The forms in which the agent may know one pod. */
export const VIEWS = {
  whole: podOf,
  unlabelled: (name, facts) => podOf(name, { ...facts, labels: "" }),
  "saved without traits": (name, facts) => ({ ...podOf(name, facts), traits: undefined }),
  "from the runtime": (name, facts) => {
    const pod = podOf(name, { ...facts, initMounts: undefined });
    const added = { DaemonSet: { "pod-template-generation": "1" }, Job: { "job-name": name } }[facts.owner];
    return {
      ...pod,
      labels: { ...pod.labels, ...added },
      hostPaths: [...pod.hostPaths, `${K}/pods/${name}/etc-hosts`],
      owner: undefined,
      traits: undefined,
      hostNetwork: false,
      containers: [],
    };
  },
};

/** "ordinary" is a workload that nothing has recognised. */
export function whereIs({ tier, part, isKnown }) {
  return isKnown ? [tier, part?.name].filter(Boolean).join("/") : "ordinary";
}
