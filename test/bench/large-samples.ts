/** A report and a list of pods of any size, for the benchmark of large inputs and for the tests that count work. */

const REPLICAS = 10;

/** As a Deployment's pod is named: a template's hash and five letters. */
function nameOf(at) {
  const app = `app${Math.floor(at / REPLICAS)}`;
  const end = [...at.toString(8).padStart(5, "0")].map((digit) => "bcdfghjk"[digit]).join("");
  return { app, namespace: `team-${Math.floor(at / 500)}`, name: `${app}-7d9f8b6c5d-${end}` };
}

const uidOf = (kind, at) => `${kind}0c1d2e3-4a5b-4c6d-8e7f-${at.toString(16).padStart(12, "0")}`;
const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));

/** A bad night: each pod has a volume and a preStop hook, three in four have a problem, and every fifth was killed. */
export function troubledReport(count) {
  const pods = times(count, (at) => ({
    namespace: nameOf(at).namespace,
    name: nameOf(at).name,
    uid: uidOf("a", at),
    result: "terminated",
    tier: "workloads",
    reason: "is a workload at priority 0",
    wantedGraceMs: at % 7 === 0 ? 60_000 : 30_000,
    graceMs: 30_000,
    startMs: 1000 + (at % 900),
    endMs: 2000 + ((at * 37) % 29_000),
    containers: [{ name: "main", exitCode: at % 5 ? 0 : 137, killed: at % 5 === 0, hook: at % 4 ? "ok" : "failed" }],
    api: at % 4 === 1 ? "refused" : "acknowledged",
  }));
  const names = pods.map(({ namespace, name }) => `${namespace}/${name}`);
  const troubles = [
    { step: "preStop", message: "container main: exit code 1" },
    { step: "status", message: "refused: 403 Forbidden" },
    { step: "sandbox", message: "the runtime did not answer within 5s" },
  ];
  return {
    formatVersion: 1,
    agentVersion: "0.2.0",
    node: "node-1",
    bootId: "boot-1",
    trigger: "logind",
    observeOnly: false,
    outcome: "degraded",
    startedAt: "2026-01-02T03:04:05.500Z",
    durationMs: 40_000,
    budgetMs: 100_000,
    windowMs: 100_000,
    stages: [
      { tier: "workloads", priority: 0, periodMs: 40_000, pods: count, startMs: 1000, endMs: 31_000 },
      { tier: "volumes", periodMs: 10_000, pods: 0, startMs: 31_000, endMs: 39_000 },
    ],
    pods,
    volumes: names.map((pod, at) => ({
      id: `kubernetes.io/csi/disks.example.com^${at}`,
      name: `pvc-${uidOf("b", at)}`,
      pods: [pod],
      ...(at % 9 ? { result: "released", endMs: 31_000 + (at % 8000) } : { result: "kept", reason: "it is busy" }),
    })),
    problems: names.flatMap((pod, at) => (troubles[at % 4] ? { ...troubles[at % 4], pod } : [])),
  };
}

/** As the API gives them. Each is 3.1 kB of YAML. */
export function podList(count) {
  return { apiVersion: "v1", items: times(count, apiPod), kind: "List", metadata: { resourceVersion: "" } };
}

function apiPod(at) {
  const { app, namespace, name } = nameOf(at);
  const [since, image] = ["2026-01-02T03:04:05Z", `images.example.com/${app}:1.4.2`];
  const mount = { mountPath: "/var/run/secrets/kubernetes.io/serviceaccount", name: "kube-api-access", readOnly: true };
  const tolerate = (key) => ({ effect: "NoExecute", key, operator: "Exists", tolerationSeconds: 300 });
  const conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
  const owner = { kind: "ReplicaSet", name: `${app}-7d9f8b6c5d`, uid: uidOf("c", Math.floor(at / REPLICAS)) };
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: {
      creationTimestamp: since,
      generateName: `${owner.name}-`,
      labels: { app, "pod-template-hash": "7d9f8b6c5d" },
      name,
      namespace,
      ownerReferences: [{ apiVersion: "apps/v1", blockOwnerDeletion: true, controller: true, ...owner }],
      resourceVersion: String(100_000 + at),
      uid: uidOf("a", at),
    },
    spec: {
      containers: [
        {
          env: [{ name: "POD_NAME", valueFrom: { fieldRef: { apiVersion: "v1", fieldPath: "metadata.name" } } }],
          image,
          imagePullPolicy: "IfNotPresent",
          name: "main",
          ports: [{ containerPort: 8080, protocol: "TCP" }],
          resources: { requests: { cpu: "100m", memory: "128Mi" } },
          terminationMessagePath: "/dev/termination-log",
          terminationMessagePolicy: "File",
          volumeMounts: [mount],
        },
      ],
      dnsPolicy: "ClusterFirst",
      enableServiceLinks: true,
      nodeName: "node-1",
      preemptionPolicy: "PreemptLowerPriority",
      priority: 0,
      restartPolicy: "Always",
      schedulerName: "default-scheduler",
      serviceAccount: "default",
      serviceAccountName: "default",
      terminationGracePeriodSeconds: at % 70 < REPLICAS ? 120 : 30,
      tolerations: ["not-ready", "unreachable"].map((state) => tolerate(`node.kubernetes.io/${state}`)),
      volumes: [
        {
          name: mount.name,
          projected: {
            defaultMode: 420,
            sources: [
              { serviceAccountToken: { expirationSeconds: 3607, path: "token" } },
              { configMap: { items: [{ key: "ca.crt", path: "ca.crt" }], name: "kube-root-ca.crt" } },
            ],
          },
        },
      ],
    },
    status: {
      conditions: conditions.map((type) => ({ lastProbeTime: null, lastTransitionTime: since, status: "True", type })),
      containerStatuses: [
        {
          containerID: `containerd://${at.toString(16).padStart(64, "e")}`,
          image,
          name: "main",
          ready: true,
          restartCount: 0,
          started: true,
          state: { running: { startedAt: since } },
        },
      ],
      hostIP: "192.0.2.10",
      phase: "Running",
      podIP: `10.244.${Math.floor(at / 250)}.${at % 250}`,
      qosClass: "Burstable",
      startTime: since,
    },
  };
}
