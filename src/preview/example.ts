import { posix } from "node:path";
import type { Pod } from "../plan/pod.ts";
import { CRITICAL_PRIORITY, type Site } from "../plan/policy.ts";

function pod(id: string, graceSeconds: number, ownerKind: string, fields: Partial<Pod> = {}): Pod {
  const [namespace = "", name = ""] = id.split("/");
  return {
    namespace,
    name,
    uid: id,
    runtimeUid: id,
    source: ownerKind === "Node" ? "mirror" : "api",
    labels: {},
    owner: { kind: ownerKind, uid: id },
    priority: namespace === "kube-system" ? CRITICAL_PRIORITY : 0,
    graceMs: graceSeconds * 1000,
    hostNetwork: ownerKind === "Node",
    hostPaths: [],
    externalStorage: false,
    containers: [],
    keep: false,
    started: true,
    ready: true,
    terminal: false,
    deleting: false,
    ...fields,
  };
}

/** A small cluster's control-plane node: a pod for each tier, and a database that wants more than the default gives. */
export function examplePods({ kubeletRootDir }: Site): Pod[] {
  return [
    pod("shop/web-6c9f7-x2k4p", 30, "ReplicaSet"),
    pod("shop/web-6c9f7-zq8bn", 30, "ReplicaSet"),
    pod("shop/db-0", 60, "StatefulSet", { externalStorage: true }),
    pod("shop/invoices-4mtw9", 10, "Job"),
    pod("shop/cart-58d4b-h7vrc", 30, "ReplicaSet", { started: false }),
    pod("shop/backup-n5c2d", 30, "Job", { started: false, terminal: true }),
    pod("kube-system/log-shipper-9fjx6", 10, "DaemonSet", { hostPaths: ["/var/log/pods"] }),
    pod("kube-system/csi-node-w6lp8", 10, "DaemonSet", { hostPaths: [posix.join(kubeletRootDir, "plugins")] }),
    pod("kube-system/cni-agent-t4gs7", 5, "DaemonSet", { hostPaths: ["/etc/cni/net.d"] }),
    pod("kube-system/coredns-7db6d-b9kfz", 10, "ReplicaSet", { labels: { "k8s-app": "kube-dns" } }),
    pod("kube-system/kube-apiserver-cp1", 10, "Node"),
    pod("kube-system/etcd-cp1", 5, "Node", { labels: { component: "etcd" } }),
  ];
}
