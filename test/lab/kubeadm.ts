/** A cluster of two nodes that real `kubeadm init` and `kubeadm join` make, with kube-proxy and CoreDNS. */
import { copyFileSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import https from "node:https";
import { join } from "node:path";
import { parse } from "yaml";
import { waitUntilArmed } from "./agent.ts";
import { ControlPlane } from "./control-plane.ts";
import { COREDNS_VERSION, ETCD, REGISTRY } from "./kubeadm-images.ts";
import { namesOfNodes } from "./lab.ts";
import { createBridge } from "./network.ts";
import { LabNode } from "./node.ts";
import { KUBELET_IN_LAB } from "./provision.ts";
import { waitFor } from "./shell.ts";
import { Timeline } from "./timeline.ts";

const KUBEADM_API = "kubeadm.k8s.io/v1beta4";
const NO_ELECTION = { extraArgs: [{ name: "leader-elect", value: "false" }] };

/** As Kubernetes' packages have it. Unlike on other lab nodes, nothing orders it after the runtime. */
const KUBELET_UNIT = `[Unit]
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
ExecStart=/usr/bin/kubelet
Restart=always
RestartSec=10

[Install]
WantedBy=multi-user.target
`;

const BOOTSTRAP_DROP_IN = `[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
`;

/** A node's network namespace outlives its boots. With the last boot's rules, Services would work without kube-proxy. */
const FORGET_RULES_UNIT = `[Unit]
Before=kubelet.service

[Service]
Type=oneshot
ExecStart=sh -c 'for table in filter nat mangle; do echo "*$$table"; echo COMMIT; done | iptables-restore'
`;

/** kubeadm's own forwards to the host's resolvers, of which a lab has none, and needs a later CoreDNS. */
const COREFILE = `.:53 {
  errors
  health {
    lameduck 5s
  }
  ready
  kubernetes cluster.local in-addr.arpa ip6.arpa
}
`;

function initConfiguration(version, kubeletSettings) {
  return [
    {
      apiVersion: KUBEADM_API,
      kind: "InitConfiguration",
      nodeRegistration: { imagePullPolicy: "Never" },
      timeouts: { controlPlaneComponentHealthCheck: "2m" },
    },
    {
      apiVersion: KUBEADM_API,
      kind: "ClusterConfiguration",
      // By default kubeadm asks the internet for the latest version.
      kubernetesVersion: version,
      imageRepository: REGISTRY,
      etcd: { local: { imageTag: ETCD.tag } },
      dns: { imageTag: COREDNS_VERSION },
      // After each boot the two would wait out their last lease.
      controllerManager: NO_ELECTION,
      scheduler: NO_ELECTION,
      networking: { podSubnet: "10.78.0.0/16" },
    },
    {
      apiVersion: "kubelet.config.k8s.io/v1beta1",
      kind: "KubeletConfiguration",
      ...KUBELET_IN_LAB,
      ...kubeletSettings,
    },
    {
      apiVersion: "kubeproxy.config.k8s.io/v1alpha1",
      kind: "KubeProxyConfiguration",
      // The pod is privileged, and by default resizes the connection table, which all network namespaces share.
      conntrack: { maxPerCore: 0, tcpEstablishedTimeout: "0s", tcpCloseWaitTimeout: "0s" },
    },
  ];
}

/** An admin's access to the static pods that kubeadm starts. */
class KubeadmControlPlane extends ControlPlane {
  isKubeadms = true;

  connect(adminConf) {
    const { clusters, users } = parse(adminConf);
    const [{ cluster }, { user }] = [clusters[0], users[0]];
    this.server = cluster.server;
    this.agent = new https.Agent({
      ca: atob(cluster["certificate-authority-data"]),
      cert: atob(user["client-certificate-data"]),
      key: atob(user["client-key-data"]),
      keepAlive: true,
    });
    this.adminKubeconfig = join(this.dir, "admin.conf");
    writeFileSync(this.adminKubeconfig, adminConf);
  }

  /** kube-proxy does. */
  async serveServiceAddress() {
    return async () => {};
  }
}

/** Boots a machine that has the packages and the images, and the agent too, but belongs to no cluster. */
async function bootFresh(node, images) {
  copyFileSync(node.lab.kubeadm.program, join(node.root, "usr/bin/kubeadm"));
  const units = "/usr/lib/systemd/system";
  node.write("/etc/hostname", `${node.name}\n`);
  node.write("/etc/hosts", `127.0.0.1 localhost\n${node.network.address} ${node.name}\n`);
  node.write(`${units}/kubelet.service`, KUBELET_UNIT);
  node.write(`${units}/kubelet.service.d/11-bootstrap.conf`, BOOTSTRAP_DROP_IN);
  node.write(`${units}/forget-rules.service`, FORGET_RULES_UNIT);
  symlinkSync(
    `${units}/forget-rules.service`,
    join(node.root, "etc/systemd/system/multi-user.target.wants/forget-rules.service"),
  );
  mkdirSync(join(node.root, "opt/images"));
  for (const [index, archive] of images.entries()) copyFileSync(archive, join(node.root, `opt/images/${index}.tar`));
  await node.boot();
  await node.sh(`
    for archive in /opt/images/*; do ctr --namespace k8s.io images import $archive; done
    rm -r /opt/images
    pause=$(kubeadm config images list --image-repository=${REGISTRY} --kubernetes-version=${node.lab.kubeadm.version} | grep pause)
    ctr --namespace k8s.io images tag ${REGISTRY}/pause:1 $pause
    dpkg --install /opt/agent.deb`);
  node.agentIsPod = false;
}

async function kubeadm(node, args) {
  // The kernel and the processors are the host's, and what the lab needs of them it has checked itself.
  await node.sh(`kubeadm ${args} --ignore-preflight-errors=SystemVerification,NumCPU`).catch(async (cause) => {
    const logs = await node.trySh("journalctl --unit=kubelet --lines=30; tail --lines=10 /var/log/pods/*/*/*");
    throw new Error(`kubeadm failed on ${node.name}:\n${logs.stdout}`, { cause });
  });
}

/**
 * Stands in for `startLab`. The node named `controlPlaneOn` gets `kubeadm init`, and the other joins it. Both have the
 * agent's package from before that, and it has to arm by itself.
 */
export async function startKubeadmCluster({ lab, controlPlaneOn, firstKubelet = {} }) {
  await createBridge();
  const controlPlane = Object.assign(new KubeadmControlPlane(), { dir: lab.dir, binaries: lab.binaries });
  const timeline = await Timeline.start(controlPlane);
  const nodes = [];
  for (const [offset, name] of namesOfNodes(2).entries())
    nodes.push(await LabNode.create({ name, index: offset + 1, lab, controlPlane, timeline }));
  const first = nodes.find(({ name }) => name === controlPlaneOn);
  const worker = nodes.find((node) => node !== first);
  const { version, images } = lab.kubeadm;

  const init = async () => {
    await bootFresh(first, [...images.everyNode, ...images.controlPlane]);
    const documents = initConfiguration(version, firstKubelet).map((document) => JSON.stringify(document));
    first.write("/root/kubeadm.yaml", documents.join("\n---\n"));
    await kubeadm(first, "init --config=/root/kubeadm.yaml");
  };
  await Promise.all([init(), bootFresh(worker, images.everyNode)]);
  controlPlane.connect(first.read("/etc/kubernetes/admin.conf"));
  await controlPlane.patch("/api/v1/namespaces/kube-system/configmaps/coredns", { data: { Corefile: COREFILE } });
  await controlPlane.send("DELETE", "/api/v1/namespaces/kube-system/pods?labelSelector=k8s-app=kube-dns");
  const joinCommand = await first.sh("kubeadm token create --print-join-command");
  await kubeadm(worker, joinCommand.replace(/^kubeadm /, ""));

  await controlPlane.waitForControllers();
  await timeline.watchCluster();
  await Promise.all(nodes.map((node) => node.waitUntilReady().then(() => waitUntilArmed(node))));
  await waitFor("kubeadm's pods to run", async () => {
    const { items } = await controlPlane.get("/api/v1/namespaces/kube-system/pods");
    return items.length === 8 && items.every(({ status }) => status.containerStatuses[0].state.running);
  });
  return { controlPlane, timeline, nodes };
}
