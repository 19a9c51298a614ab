/** Rows as in `storage-pods.ts`. */
import { K } from "./specimen.ts";

const ds = { owner: "DaemonSet" };
const agent = { ...ds, hostNetwork: true };
const CNI = "/opt/cni/bin /etc/cni/net.d";
const NAME = "app.kubernetes.io/name";
const COMPONENT = "app.kubernetes.io/component";
const system = { namespace: "kube-system" };

// prettier-ignore
export const NETWORK_PODS = [
  ["network", "cilium agent", { ...agent, labels: "k8s-app=cilium", runs: "cilium-agent=cilium", mounts: "/var/run/cilium /sys/fs/bpf:both /etc/cni/net.d", initMounts: "/opt/cni/bin" }],
  ["network", "cilium envoy", { ...agent, labels: "k8s-app=cilium-envoy", runs: "cilium-envoy=cilium-envoy", mounts: "/var/run/cilium/envoy/sockets" }],
  ["workloads", "cilium operator", { labels: "io.cilium/app=operator name=cilium-operator", hostNetwork: true, runs: "cilium-operator=operator", needs: "labels" }],
  ["workloads", "hubble relay", { labels: "k8s-app=hubble-relay", runs: "hubble-relay=hubble-relay", needs: "labels" }],

  ["network", "calico node", { ...agent, labels: "k8s-app=calico-node", runs: "calico-node=calico/node", privileged: true, mounts: "/var/run/calico", initMounts: CNI }],
  ["network", "canal", { ...agent, labels: "k8s-app=canal", runs: "calico-node=calico/node kube-flannel=flannel", mounts: "/etc/cni/net.d" }],
  ["network", "calico typha", { labels: "k8s-app=calico-typha", hostNetwork: true, runs: "calico-typha=calico/typha", ports: [5473] }],
  ["storage", "calico csi driver", { ...ds, labels: "k8s-app=csi-node-driver", runs: "calico-csi=calico/csi csi-node-driver-registrar=calico/node-driver-registrar", mounts: `${K}/plugins/csi.tigera.io ${K}/plugins_registry` }],
  ["workloads", "calico controllers", { labels: "k8s-app=calico-kube-controllers", needs: "labels" }],
  ["workloads", "tigera operator", { labels: "k8s-app=tigera-operator", hostNetwork: true, mounts: "/var/lib/calico:ro", needs: "labels" }],

  ["network", "flannel", { ...agent, labels: "app=flannel tier=node", runs: "kube-flannel=flannel", capabilities: "NET_ADMIN NET_RAW", mounts: "/run/flannel /run/xtables.lock", initMounts: CNI }],
  ["ordinary", "a shop that sells flannel", { labels: "app=flannel" }],

  ["network", "kube-ovn cni", { ...agent, labels: "app=kube-ovn-cni component=network", runs: "cni-server=kube-ovn", mounts: "/run/openvswitch:follow /run/ovn", initMounts: CNI }],
  ["network", "ovs-ovn", { ...agent, labels: "app=ovs component=network", runs: "openvswitch=kube-ovn", mounts: "/lib/modules:ro /run/openvswitch /run/ovn" }],
  ["network", "ovs-ovn-dpdk", { ...agent, labels: "app=ovs-dpdk component=network", runs: "openvswitch=kube-ovn", mounts: "/var/run/openvswitch" }],
  ["network", "ovn-central", { labels: "app=ovn-central component=network", hostNetwork: true, mounts: "/run/ovn", needs: "labels" }],
  ["network", "kube-ovn controller", { labels: "app=kube-ovn-controller component=network", hostNetwork: true, needs: "labels" }],
  ["workloads", "kube-ovn pinger", { ...ds, labels: "app=kube-ovn-pinger component=network", runs: "pinger=kube-ovn", mounts: "/run/openvswitch /run/ovn", needs: "labels" }],
  ["ordinary", "an app called ovs", { labels: "app=ovs" }],

  ["network", "multus thick", { ...agent, labels: "app=multus name=multus", runs: "kube-multus=multus-cni", privileged: true, mounts: `${CNI} ${K}:follow /:follow` }],

  ["network", "metallb speaker from its manifest", { ...agent, labels: "app=metallb component=speaker", runs: "speaker=metallb/speaker", capabilities: "NET_RAW", ports: [7946] }],
  ["network", "metallb speaker from its chart", { ...agent, labels: `${NAME}=metallb ${COMPONENT}=speaker`, runs: "speaker=metallb/speaker frr=frr", capabilities: "NET_RAW" }],
  ["network", "frr-k8s", { ...agent, labels: `app=frr-k8s ${COMPONENT}=frr-k8s`, runs: "controller=frr-k8s frr=frr", capabilities: "NET_ADMIN NET_RAW" }],
  ["workloads", "metallb controller from its manifest", { labels: "app=metallb component=controller", runs: "controller=metallb/controller", needs: "labels" }],
  ["workloads", "metallb controller from its chart", { labels: `${NAME}=metallb ${COMPONENT}=controller`, needs: "labels" }],
  ["ordinary", "frr-k8s status cleaner", { labels: `app=frr-k8s-webhook-server ${COMPONENT}=statuscleaner`, hostNetwork: true, runs: "frr-k8s-statuscleaner=frr-k8s" }],
  ["ordinary", "an app that plays sound on each node", { ...agent, labels: "app=speaker component=speaker", runs: "speaker=home/speaker" }],

  ["network/API address", "kube-vip from its generator", { ...agent, labels: `${NAME}=kube-vip-ds`, runs: "kube-vip=kube-vip", capabilities: "NET_ADMIN NET_RAW" }],
  ["network/API address", "kube-vip from its chart", { ...agent, labels: `${NAME}=kube-vip`, runs: "kube-vip=kube-vip-iptables" }],
  ["ordinary", "kube-vip cloud provider", { labels: `${NAME}=kube-vip-cloud-provider`, runs: "kube-vip-cloud-provider=kube-vip-cloud-provider" }],

  ["network", "istio cni", { ...ds, labels: "k8s-app=istio-cni-node", runs: "install-cni=install-cni", mounts: "/home/kubernetes/bin /var/run/istio-cni /var/run/ztunnel" }],
  ["network", "ztunnel", { ...ds, labels: "app=ztunnel", runs: "istio-proxy=ztunnel", capabilities: "NET_ADMIN SYS_ADMIN", mounts: "/var/run/ztunnel" }],
  ["ordinary", "an app with Istio's sidecar", { labels: "app=web", runs: "istio-proxy=proxyv2 web=web", capabilities: "NET_ADMIN NET_RAW" }],

  ["network", "konnectivity agent", { ...ds, labels: "k8s-app=konnectivity-agent", runs: "konnectivity-agent-container=proxy-agent" }],
  ["network", "konnectivity server", { ...agent, labels: "k8s-app=konnectivity-server", runs: "konnectivity-server-container=proxy-server" }],

  ["network", "coredns", { ...system, labels: "k8s-app=kube-dns", runs: "coredns=coredns/coredns", ports: [53] }],
  ["network", "kubespray's second coredns", { ...system, labels: "k8s-app=kube-dns-secondary", runs: "coredns=coredns", needs: "spec" }],
  ["network", "coredns from its chart, in its own namespace", { labels: `k8s-app=coredns ${NAME}=coredns`, runs: "coredns=coredns", needs: "labels spec" }],
  ["network", "node-local dns", { ...system, ...agent, labels: "k8s-app=node-local-dns", runs: "node-cache=k8s-dns-node-cache" }],
  ["ordinary", "coredns for a public zone", { labels: `${NAME}=coredns`, runs: "coredns=coredns", ports: [53] }],
  ["ordinary", "dns autoscaler", { ...system, labels: "k8s-app=dns-autoscaler", runs: "autoscaler=cluster-proportional-autoscaler" }],

  ["network", "kube-proxy", { ...system, ...agent, labels: "k8s-app=kube-proxy", runs: "kube-proxy=kube-proxy-amd64", privileged: true }],
  ["ordinary", "an exporter behind kube-rbac-proxy", { ...agent, runs: "exporter=exporter kube-rbac-proxy=kube-rbac-proxy" }],

  ["network", "kube-router", { ...agent, labels: "k8s-app=kube-router", privileged: true, mounts: "/lib/modules:ro /etc/cni/net.d" }],
  ["network", "a plugin with its folder elsewhere", { ...ds, mounts: "/etc/kubernetes/cni/net.d/" }],
  ["network", "a host agent that reads the CNI configuration", { ...agent, mounts: "/etc/cni/net.d:ro" }],
  ["network", "a privileged agent that reads the CNI configuration", { ...ds, privileged: true, mounts: "/etc/cni/net.d:ro" }],
  ["network", "a plugin that also is a kubelet plugin", { ...ds, mounts: `${K}/plugins_registry /opt/cni/bin` }],
  ["ordinary", "kube-bench", { owner: "Job", labels: "app=kube-bench", mounts: `${K}:ro /etc/cni/net.d/:ro /opt/cni/bin/:ro`, needs: "spec" }],

  // By their names alone, as under a custom image.
  ["network", "speaker-c4d6f", { ...agent, namespace: "metallb-system" }],
  ["network/API address", "kube-vip-ds-g7h9j", agent],
  ["network", "konnectivity-agent-k2l4m", { owner: "DaemonSet" }],
];
