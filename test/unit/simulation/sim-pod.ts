import { POD_TIERS } from "../../../src/plan/policy.ts";
import { main, makePod, ownedBy, SITE } from "../support/pods.ts";

const HOST_PATHS = { storage: [`${SITE.kubeletRootDir}/plugins`], network: ["/etc/cni/net.d"] };
/** What puts a pod into each part, and how far before or after the rest of its tier that stops. */
const PARTS = {
  "front-ends": { labels: { role: "nfs-server" }, offset: -0.4 },
  gateways: { labels: { "longhorn.io/component": "share-manager" }, offset: -0.3 },
  "disk-servers": { labels: { app: "rook-ceph-osd" }, offset: -0.2 },
  monitors: { labels: { app: "rook-ceph-mon" }, offset: -0.1 },
  "api-address": { labels: { "app.kubernetes.io/name": "kube-vip" }, offset: 0.1 },
};

/** The truth about one pod: its containers, and `object`, which is what the API holds, if anything. */
export class SimPod {
  containers = [];
  object;
  hasSandbox = false;
  sandboxReady = false;
  reportsBeforeStop = 0;
  /** It has had a hook run, or a stop asked for. */
  wasDisturbed = false;
  /** The API has its stop, and no terminal phase. */
  stoppedInPlace = false;
  /** The agent may have had to plan for it without its object. */
  wasUncached = false;
  /** These two last until the kubelet next starts. */
  turnBegun = false;
  signalled = false;
  #starts = 0;

  constructor(spec, name, uid, { settings, scenario }) {
    this.spec = spec;
    this.name = name;
    this.uid = uid;
    this.isStatic = spec.tier === "static" || spec.tier === "etcd";
    this.owner = this.isStatic ? undefined : spec.owner;
    this.runtimeUid = this.isStatic ? `static-${uid}` : uid;
    this.volumeIndexes = this.isStatic ? [] : spec.volumes.filter((index) => index < scenario.volumes.length);
    const isGateway = spec.tier === "storage" && spec.isGateway && this.owner !== "Job";
    const part = PARTS[isGateway ? "gateways" : spec.part];
    this.tierIndex = POD_TIERS.indexOf(spec.tier) + (part?.offset ?? 0);
    this.groupIndex = settings.priorityGroups.findLastIndex(({ priority }) => priority <= spec.priority);
    this.behaviours = new Map([...spec.sidecars.map((sidecar, i) => [`sidecar${i}`, sidecar]), ["main", spec.main]]);
    this.manifest = makePod(name, {
      uid,
      runtimeUid: this.runtimeUid,
      source: this.isStatic ? "mirror" : "api",
      ...(this.owner && ownedBy(this.owner)),
      labels: {
        name,
        ...(this.owner === "Job" && { "batch.kubernetes.io/job-name": name }),
        ...part?.labels,
        ...(spec.app && { app: spec.app }),
        ...(this.isStatic && { component: spec.tier }),
      },
      priority: spec.priority,
      graceMs: spec.graceMs,
      hostNetwork: this.isStatic,
      hostPaths: spec.part ? [] : (HOST_PATHS[spec.tier] ?? []),
      externalStorage: this.volumeIndexes.length > 0,
      containers: [
        ...spec.sidecars.map((_, i) => ({ name: `sidecar${i}`, role: "sidecar", restartPolicy: "Always" })),
        main("main", this.owner === "Job" ? "Never" : "Always"),
      ],
      ...(spec.isPinned && { nodeTerms: [[{ key: "kubernetes.io/hostname", operator: "In", values: ["node"] }]] }),
      started: false,
    });
  }

  get runs() {
    return this.containers.some(({ state }) => state === "running");
  }

  /** Without a hook or a fault, and quick to exit. */
  get isPrompt() {
    return !this.spec.fault && [...this.behaviours.values()].every(({ hook, stopMs }) => !hook && stopMs <= 300);
  }

  /** The volumes of the later tiers' pods get only a moment, as do those of a pod whose stop outlasts the tiers. */
  get lateVolumeIndexes() {
    return this.spec.tier === "workloads" && this.spec.fault !== "stopHangs" ? [] : this.volumeIndexes;
  }

  /** Its last run exited 0 only because it was told to stop. */
  get looksComplete() {
    const { endedBySignal, code } = this.latest("main") ?? {};
    return this.owner === "Job" && endedBySignal === true && code === 0;
  }

  latest(name) {
    return this.containers.findLast((container) => container.name === name);
  }

  /** The runtime records no priority, so a pod that the agent's cache lacked is ordered by its tier alone. */
  comesBefore(other) {
    if (this.tierIndex !== other.tierIndex) return this.tierIndex < other.tierIndex;
    return (
      this.spec.tier === "workloads" && !this.wasUncached && !other.wasUncached && this.groupIndex < other.groupIndex
    );
  }

  startContainers() {
    this.sandboxReady = this.hasSandbox = true;
    for (const [name, behaviour] of this.behaviours) {
      const last = this.latest(name);
      if (last?.state === "running") continue;
      const attempt = (last?.attempt ?? -1) + 1;
      this.containers.push({ id: `${this.uid}/${name}#${this.#starts++}`, name, attempt, state: "running", behaviour });
    }
  }

  killContainers() {
    for (const container of this.containers) exit(container, 137);
    this.sandboxReady = false;
  }
}

export function exit(container, code) {
  if (container.state === "running") Object.assign(container, { state: "exited", code });
}
