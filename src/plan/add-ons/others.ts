/** Add-ons that are neither storage nor network, but whose turn matters. */
import { type AddOn, KUBELET } from "./entry.ts";
import { BESIDE_DRIVERS, FRONT_ENDS, LOG_SHIPPERS, WORKLOADS } from "./places.ts";

const SHIPPERS = ["fluent-bit", "fluentd", "vector", "promtail", "alloy", "grafana-agent", "filebeat"];

export const KUBEVIRT: AddOn = {
  name: "KubeVirt",
  note: "A launcher's SIGTERM only sets a flag. It is virt-handler that then shuts the guest down.",
  roles: [
    {
      pods: "virt-handler",
      signs: [{ labels: "kubevirt.io=virt-handler" }, { owner: "DaemonSet", containers: ["virt-handler"] }],
      place: BESIDE_DRIVERS,
      reason: "is KubeVirt's handler, which shuts the guests down",
    },
    {
      pods: "Hot-plug pods",
      signs: [{ labels: "kubevirt.io=hotplug-disk" }],
      place: FRONT_ENDS,
      reason: "holds a virtual machine's hot-plugged disks",
    },
    {
      pods: "Launchers",
      signs: [{ labels: "kubevirt.io=virt-launcher" }, { owner: "VirtualMachineInstance" }],
      place: WORKLOADS,
      reason: "runs a virtual machine",
    },
    {
      pods: "Operator, API and controller",
      signs: [{ labels: "kubevirt.io in (virt-operator,virt-api,virt-controller,virt-exportproxy)" }],
      place: WORKLOADS,
      reason: "is a part of KubeVirt that no guest's shutdown needs",
    },
  ],
  sources: {
    "kubevirt/kubevirt": [
      "docs/graceful-shutdown.md",
      "pkg/virt-operator/resource/generate/components",
      "pkg/virt-controller/services/template.go",
    ],
  },
  runForReal: false,
};

export const VELERO: AddOn = {
  name: "Velero",
  note: "Its node agent mounts the same folders as a CSI driver, but only uses the volumes there, and keeps them busy.",
  roles: [
    {
      pods: "Node agent and data movers",
      signs: [
        {
          labels: "name in (node-agent,restic)",
          mounts: [`${KUBELET}/pods`],
          modes: ["reads", "follows", "writes"],
          without: ["**/plugins_registry"],
        },
        { labels: "velero.io/exposer-pod-group" },
        { firstImage: ["velero"] },
      ],
      place: WORKLOADS,
      reason: "is Velero, which uses volumes and serves none",
    },
  ],
  sources: {
    "vmware-tanzu/velero": ["pkg/install/daemonset.go", "pkg/exposer/types.go"],
    "vmware-tanzu/helm-charts": ["charts/velero/templates/node-agent-daemonset.yaml"],
  },
  runForReal: false,
};

export const LOGS: AddOn = {
  name: "Log shippers",
  note: "Fluent Bit, Fluentd, Vector, Promtail, Alloy, Filebeat, the OpenTelemetry Collector and the like, as DaemonSets. Their aggregators are ordinary workloads, and so is a pod that only mounts `/var/log`.",
  roles: [
    {
      pods: "Node agents",
      signs: [
        { owner: "DaemonSet", mounts: ["/var/log/pods", "/var/log/containers", "/var/lib/docker/containers"] },
        {
          owner: "DaemonSet",
          firstImage: [
            ...SHIPPERS,
            "fluentd-kubernetes-daemonset",
            "opentelemetry-collector",
            "opentelemetry-collector-contrib",
            "opentelemetry-collector-k8s",
          ],
        },
        { owner: "DaemonSet", labels: `app.kubernetes.io/name in (${SHIPPERS.join()},opentelemetry-collector)` },
        { owner: "DaemonSet", labels: `k8s-app in (${SHIPPERS.join()})` },
        { owner: "DaemonSet", labels: `app in (${SHIPPERS.join()})` },
        { owner: "DaemonSet", words: SHIPPERS.map((name) => name.replace("-", " ")), mounts: ["/var/log"] },
      ],
      place: LOG_SHIPPERS,
      reason: "ships the workloads' last log lines",
    },
  ],
  sources: {
    "fluent/helm-charts": ["charts/fluent-bit", "charts/fluentd"],
    "fluent/fluentd-kubernetes-daemonset": ["fluentd-daemonset-gcs.yaml"],
    "vectordotdev/helm-charts": ["charts/vector/values.yaml"],
    "grafana/helm-charts": ["charts/promtail/values.yaml"],
    "grafana/alloy": ["operations/helm"],
    "elastic/beats": ["deploy/kubernetes/filebeat/filebeat-daemonset.yaml"],
    "open-telemetry/opentelemetry-helm-charts": ["charts/opentelemetry-collector/templates"],
  },
  runForReal: false,
};
