/** Rows as in `storage-pods.ts`. */
import { K } from "./specimen.ts";

const ds = { owner: "DaemonSet" };
const NAME = "app.kubernetes.io/name";
const SHIPPERS = "workloads/log shippers";
const DOCKER = "/var/lib/docker/containers";

// prettier-ignore
export const OTHER_PODS = [
  ["storage", "virt-handler", { ...ds, labels: "kubevirt.io=virt-handler", runs: "virt-handler=virt-handler", privileged: true, mounts: `/var/run/kubevirt:both ${K}/pods ${K}:follow`, servesDisks: false }],
  ["storage/front ends", "hot-plug pod", { owner: "Pod", labels: "kubevirt.io=hotplug-disk", runs: "hotplug-disk=virt-launcher", needs: "labels" }],
  ["workloads", "virt-launcher", { owner: "VirtualMachineInstance", labels: "kubevirt.io=virt-launcher", runs: "compute=virt-launcher" }],
  ["workloads", "a virtual machine that serves NFS to the office", { owner: "VirtualMachineInstance", labels: "kubevirt.io=virt-launcher", runs: "compute=virt-launcher", ports: [2049] }],
  ["workloads", "virt-api", { labels: "kubevirt.io=virt-api", runs: "virt-api=virt-api", needs: "labels" }],

  ["workloads", "velero node agent", { ...ds, labels: "name=node-agent role=node-agent component=velero", runs: "node-agent=velero/velero", mounts: `${K}/pods:follow ${K}/plugins:follow` }],
  ["workloads", "velero 1.9 restic", { ...ds, labels: "name=restic component=velero", runs: "restic=velero/velero", mounts: `${K}/pods:follow` }],
  ["workloads", "velero data mover", { owner: "DataUpload", labels: "velero.io/exposer-pod-group=snapshot-exposer", runs: "1234=velero/velero" }],
  ["ordinary", "an app called node-agent", { ...ds, labels: "name=node-agent", runs: "node-agent=shop/node-agent" }],
  ["storage", "a driver called node-agent", { ...ds, labels: "name=node-agent", mounts: `${K}/pods:both ${K}/plugins_registry` }],

  [SHIPPERS, "fluent-bit", { ...ds, labels: `${NAME}=fluent-bit`, runs: "fluent-bit=fluent-bit", mounts: `/var/log ${DOCKER}:ro /etc/machine-id:ro` }],
  [SHIPPERS, "fluentd from its manifest", { ...ds, labels: "k8s-app=fluentd-logging", runs: "fluentd=fluentd-kubernetes-daemonset", mounts: "/var/log /var/log/pods:ro" }],
  [SHIPPERS, "fluentd with only /var/log", { ...ds, labels: "app=fluentd", runs: "fluentd=fluentd", mounts: "/var/log" }],
  [SHIPPERS, "vector agent", { ...ds, labels: `${NAME}=vector`, runs: "vector=timberio/vector", mounts: "/var/log/:ro /var/lib/:ro /var/lib/vector" }],
  [SHIPPERS, "promtail", { ...ds, labels: `${NAME}=promtail`, runs: "promtail=promtail", mounts: `/run/promtail ${DOCKER}:ro /var/log/pods:ro` }],
  [SHIPPERS, "alloy", { ...ds, labels: `${NAME}=alloy`, runs: "alloy=alloy config-reloader=prometheus-config-reloader" }],
  [SHIPPERS, "filebeat", { ...ds, labels: "k8s-app=filebeat", runs: "filebeat=filebeat", mounts: `${DOCKER}:ro` }],
  [SHIPPERS, "otel agent", { ...ds, labels: `${NAME}=opentelemetry-collector component=agent-collector`, runs: "opentelemetry-collector=opentelemetry-collector-k8s" }],
  [SHIPPERS, "a shipper of any make", { ...ds, mounts: "/var/log/containers:ro" }],
  ["ordinary", "vector aggregator", { owner: "StatefulSet", labels: `${NAME}=vector`, runs: "vector=timberio/vector" }],
  ["ordinary", "otel gateway", { labels: `${NAME}=opentelemetry-collector`, runs: "opentelemetry-collector=opentelemetry-collector-k8s" }],
  ["ordinary", "node-problem-detector", { ...ds, labels: "app=node-problem-detector", privileged: true, mounts: "/var/log/:ro /dev/kmsg:ro" }],
  ["ordinary", "an app that logs to the host", { labels: "app=web", mounts: "/var/log" }],
  ["ordinary", "an ingress with a log sidecar", { ...ds, runs: "nginx=nginx logs=fluent-bit", mounts: "/var/log/nginx" }],

  // By their names alone, as under a custom image.
  ["workloads/log shippers", "fluentd-elasticsearch-n5p7q", { owner: "DaemonSet", mounts: "/var/log" }],
];
