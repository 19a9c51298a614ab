/** Rows of [place, name, facts]. `needs` names what a pod cannot be placed without: its "labels", or its "spec". */
import { K } from "./specimen.ts";

const ds = { owner: "DaemonSet" };
const ceph = (kind, container = kind) => ({
  labels: `app=rook-ceph-${kind}`,
  runs: `${container}=ceph/ceph log-collector=ceph/ceph`,
  mounts: "/var/lib/rook/rook-ceph/log /var/lib/rook/rook-ceph/crash",
});
const byLabel = (labels, facts = {}) => ({ labels, needs: "labels", ...facts });
const nodeDriver = (plugin, runs, labels) => ({
  ...ds,
  labels,
  runs,
  privileged: true,
  mounts: `/dev ${K}/plugins/${plugin} ${K}/plugins_registry/ ${K}/pods:both`,
});
const SIDECARS = "csi-provisioner=csi-provisioner csi-attacher=csi-attacher";
const REGISTRAR = "node-driver-registrar=csi-node-driver-registrar";
const RELEASE = "openebs.io/release=openebs";
const COMPONENT = "app.kubernetes.io/component";
const NAME = "app.kubernetes.io/name";

// prettier-ignore
export const STORAGE_PODS = [
  ["storage/gateways", "rook rgw", ceph("rgw")],
  ["storage/gateways", "rook mds", ceph("mds")],
  ["storage/gateways", "rook nfs", { ...ceph("nfs", "nfs-ganesha"), needs: "labels" }],
  ["storage/gateways", "rook nvmeof", byLabel("app=rook-ceph-nvmeof", { runs: "nvmeof-gateway=ceph/nvmeof" })],
  ["storage/disk servers", "rook osd", { ...ceph("osd"), privileged: true, mounts: "/dev /run/udev /var/lib/rook" }],
  ["storage/monitors", "rook mon", { ...ceph("mon"), ports: [3300, 6789] }],
  ["storage/monitors", "rook floating mon", ceph("floating-mon", "mon")],
  ["storage/monitors", "rook mgr", ceph("mgr")],
  ["storage", "rook rbd provisioner", { labels: "app=csi-rbdplugin-provisioner", runs: `${SIDECARS} csi-rbdplugin=cephcsi`, mounts: "/dev /sys" }],
  ["storage", "ceph-csi-operator controller", { labels: "app=rook-ceph.rbd.csi.ceph.com-ctrlplugin", runs: `csi-rbdplugin=cephcsi ${SIDECARS}`, needs: "spec" }],
  ["storage", "rook rbd plugin", nodeDriver("rook-ceph.rbd.csi.ceph.com", "driver-registrar=csi-node-driver-registrar csi-rbdplugin=cephcsi", "app=csi-rbdplugin")],
  ["storage", "rook network holder", { ...ds, labels: "app=csi-rbdplugin-holder", runs: "csi-rbdplugin-holder=cephcsi", mounts: `${K}/plugins:both` }],
  ["workloads", "rook operator", byLabel("app=rook-ceph-operator", { runs: "rook-ceph-operator=rook/ceph" })],
  ["workloads", "rook toolbox", byLabel("app=rook-ceph-tools", { runs: "rook-ceph-tools=ceph/ceph" })],
  ["workloads", "rook direct mount", byLabel("app=rook-direct-mount", { runs: "rook-direct-mount=rook/ceph", hostNetwork: true, privileged: true, mounts: "/dev /sys/bus /lib/modules" })],
  ["workloads", "rook exporter", { ...ceph("exporter", "ceph-exporter"), needs: "labels" }],
  ["workloads", "rook osd prepare", { ...ceph("osd-prepare", "provision"), owner: "Job", privileged: true, mounts: "/dev /run/udev /:ro", needs: "labels" }],

  ["storage/gateways", "longhorn share manager", { owner: "ShareManager", labels: "longhorn.io/component=share-manager", runs: "share-manager=longhorn-share-manager", mounts: "/dev /sys /proc" }],
  ["storage", "longhorn instance manager", { owner: "InstanceManager", labels: "longhorn.io/component=instance-manager", runs: "instance-manager=longhorn-instance-manager", mounts: "/:follow" }],
  ["storage", "longhorn 1.4 replica manager", { owner: "InstanceManager", labels: "longhorn.io/component=instance-manager", runs: "replica-manager=longhorn-instance-manager" }],
  ["storage", "longhorn manager, which pre-pulls the share manager", { ...ds, labels: `app=longhorn-manager ${NAME}=longhorn`, runs: "longhorn-manager=longhorn-manager pre-pull-share-manager-image=longhorn-share-manager", mounts: "/dev/ /var/lib/longhorn/:both" }],
  ["storage", "longhorn manager from Rancher's mirror", { ...ds, labels: "app=longhorn-manager", runs: "longhorn-manager=rancher/mirrored-longhornio-longhorn-manager" }],
  ["storage", "longhorn csi plugin", nodeDriver("driver.longhorn.io", `${REGISTRAR} longhorn-csi-plugin=longhorn-manager`, "app=longhorn-csi-plugin")],
  ["storage", "longhorn attacher", { labels: "app=csi-attacher", runs: "csi-attacher=csi-attacher", mounts: `${K}/plugins/driver.longhorn.io` }],
  ["storage", "longhorn resizer", { labels: "app=csi-resizer", runs: "csi-resizer=csi-resizer", mounts: `${K}/plugins/driver.longhorn.io` }],
  ["storage", "longhorn engine image", { ...ds, labels: "longhorn.io/component=engine-image", runs: "engine-image-ei-1=longhorn-engine" }],
  ["storage", "longhorn 1.4 webhook", byLabel("app=longhorn-admission-webhook", { runs: "longhorn-admission-webhook=longhorn-manager" })],
  ["workloads", "longhorn ui", byLabel(`app=longhorn-ui ${NAME}=longhorn`, { runs: "longhorn-ui=longhorn-ui" })],
  ["workloads", "longhorn driver deployer", byLabel("app=longhorn-driver-deployer", { runs: "longhorn-driver-deployer=longhorn-manager" })],
  ["workloads", "longhorn backing images", byLabel("longhorn.io/component=backing-image-manager", { owner: "BackingImageManager" })],
  ["ordinary", "longhorn uninstall", { owner: "Job", runs: "longhorn-uninstall=longhorn-manager" }],

  ["storage", "mayastor io engine", { ...ds, labels: `app=io-engine ${RELEASE}`, hostNetwork: true, runs: "metrics-exporter-io-engine=mayastor-metrics-exporter-io-engine io-engine=mayastor-io-engine", mounts: "/dev /run/udev" }],
  ["storage", "mayastor core agent", { labels: `app=agent-core ${RELEASE}`, runs: "agent-core=mayastor-agent-core agent-ha-cluster=mayastor-agent-ha-cluster" }],
  ["storage", "mayastor rest api", { labels: `app=api-rest ${RELEASE}`, runs: "api-rest=mayastor-api-rest" }],
  ["storage", "mayastor csi controller", { labels: `app=csi-controller ${RELEASE}`, runs: `${SIDECARS} csi-controller=mayastor-csi-controller` }],
  ["storage", "mayastor csi node", { ...nodeDriver("io.openebs.mayastor/", "csi-node=mayastor-csi-node csi-driver-registrar=csi-node-driver-registrar", `app=csi-node ${RELEASE}`) }],
  ["storage", "mayastor etcd", byLabel("app=etcd openebs.io/logging=true", { owner: "StatefulSet", runs: "etcd=etcd" })],
  ["workloads", "mayastor pool operator", byLabel(`app=operator-diskpool ${RELEASE}`, { runs: "operator-diskpool=mayastor-operator-diskpool" })],
  ["ordinary", "mayastor nats", { owner: "StatefulSet", labels: "app=nats openebs.io/logging=true", runs: "nats=nats" }],
  ["ordinary", "an app called api-rest", { labels: "app=api-rest", runs: "api-rest=shop/api-rest" }],
  ["ordinary", "an app called io-engine", { labels: "app=io-engine", runs: "io-engine=shop/io-engine" }],
  ["ordinary", "an app's own etcd", { owner: "StatefulSet", labels: "app=etcd", runs: "etcd=etcd" }],

  ["storage/disk servers", "cstor target", { labels: "app=cstor-volume-manager openebs.io/target=cstor-target", runs: "cstor-istgt=cstor-istgt", ports: [3260] }],
  ["storage", "cstor pool", { labels: "app=cstor-pool", runs: "cstor-pool-mgmt=cstor-pool-manager cstor-pool=cstor-pool", mounts: "/dev" }],
  ["storage/disk servers", "jiva target", { labels: "openebs.io/component=jiva-controller", runs: "jiva-controller=jiva", ports: [3260, 9501] }],
  ["storage", "jiva replica", { owner: "StatefulSet", labels: "openebs.io/component=jiva-replica", runs: "jiva-replica=jiva" }],
  ["storage/disk servers", "jiva target from before CSI", { labels: "openebs.io/controller=jiva-controller", runs: "pvc-1-ctrl-con=jiva", ports: [3260] }],
  ["storage", "jiva replica from before CSI", byLabel("openebs.io/replica=jiva-replica", { runs: "pvc-1-rep-con=jiva" })],
  ["storage", "openebs lvm node", { ...ds, labels: "app=openebs-lvm-node role=openebs-lvm", runs: "csi-node-driver-registrar=csi-node-driver-registrar openebs-lvm-plugin=lvm-driver", mounts: `${K}/plugins_registry/ ${K}/:both` }],
  ["storage", "openebs cstor controller", { owner: "StatefulSet", labels: "role=openebs-cstor-csi", runs: SIDECARS }],
  ["workloads", "openebs disk manager", byLabel("openebs.io/component-name=ndm", { ...ds, hostNetwork: true, privileged: true, mounts: "/run/udev /proc:ro /dev" })],
  ["workloads", "openebs host-path provisioner", byLabel("openebs.io/component-name=openebs-localpv-provisioner")],

  ["storage", "linstor satellite", { ...ds, labels: `${COMPONENT}=linstor-satellite`, runs: "linstor-satellite=piraeus-server drbd-reactor=drbd-reactor", privileged: true, mounts: "/dev /var/lib/drbd" }],
  ["storage", "linstor controller", { labels: `${COMPONENT}=linstor-controller`, runs: "linstor-controller=piraeus-server", ports: [3370] }],
  ["storage", "linstor csi controller", { labels: `${COMPONENT}=linstor-csi-controller`, runs: `linstor-csi=piraeus-csi ${SIDECARS}` }],
  ["workloads", "piraeus ha controller", { ...ds, labels: `${NAME}=piraeus-datastore ${COMPONENT}=ha-controller`, runs: "ha-controller=piraeus-ha-controller", privileged: true }],

  ["storage", "topolvm lvmd", { ...ds, labels: `${NAME}=topolvm ${COMPONENT}=lvmd`, runs: "lvmd=topolvm-with-sidecar", mounts: "/dev /run/topolvm" }],
  ["storage", "topolvm node", nodeDriver("topolvm.io/node", "topolvm-node=topolvm-with-sidecar csi-registrar=topolvm-with-sidecar", `${NAME}=topolvm ${COMPONENT}=node`)],
  ["storage", "topolvm controller", { labels: `${NAME}=topolvm ${COMPONENT}=controller`, runs: "topolvm-controller=topolvm-with-sidecar csi-provisioner=topolvm-with-sidecar", needs: "spec", servesDisks: false }],
  ["workloads", "topolvm scheduler", { ...ds, labels: `${NAME}=topolvm ${COMPONENT}=scheduler`, runs: "topolvm-scheduler=topolvm-with-sidecar", hostNetwork: true }],

  ["storage/disk servers", "juicefs mount pod", byLabel(`${NAME}=juicefs-mount`, { owner: null, runs: "jfs-mount=juicedata/mount", privileged: true, mounts: "/var/lib/juicefs/volume:both" })],
  ["storage", "juicefs node", { ...ds, labels: "app=juicefs-csi-node", runs: `juicefs-plugin=juicefs-csi-driver ${REGISTRAR}`, mounts: `${K}:both ${K}/csi-plugins/csi.juicefs.com/ ${K}/plugins_registry/` }],
  ["workloads", "juicefs dashboard", byLabel(`app=juicefs-csi-dashboard ${NAME}=juicefs-csi-driver`)],
  ["ordinary", "an app with JuiceFS's sidecar", { runs: "jfs-mount=juicedata/mount app=app", privileged: true, mounts: "/var/lib/juicefs/volume:both" }],
  ["ordinary", "a Job with the mount pod's label", { owner: "Job", labels: `${NAME}=juicefs-mount`, runs: "jfs-mount=juicedata/mount" }],
  ["storage/disk servers", "mountpoint pod", byLabel("s3.csi.aws.com/mountpoint-version=1.19.0", { owner: null, runs: "mountpoint=aws-s3-csi-driver" })],

  ["storage", "hostpath driver", { ...nodeDriver("csi-hostpath", `hostpath=hostpathplugin ${REGISTRAR} ${SIDECARS}`, `${NAME}=csi-hostpathplugin`), owner: "StatefulSet" }],
  ["storage", "ebs controller", { labels: "app=ebs-csi-controller", runs: `ebs-plugin=aws-ebs-csi-driver ${SIDECARS}`, needs: "spec" }],
  ["storage", "an attacher under another name", { runs: "driver=driver attach=csi-attacher", needs: "spec" }],
  ["storage", "smb controller", { labels: "app=csi-smb-controller", runs: "csi-provisioner=csi-provisioner smb=smbplugin", needs: "spec", servesDisks: false }],
  ["storage", "nfs node driver", { ...nodeDriver("csi-nfsplugin", `${REGISTRAR} nfs=nfsplugin`, "app=csi-nfs-node"), hostNetwork: true }],
  ["storage", "a driver with an NFS server built in", { ...nodeDriver("x", `driver=driver ${REGISTRAR}`), ports: [2049] }],
  ["storage", "a driver with a log sidecar", { ...ds, runs: "driver=driver logs=fluent-bit", mounts: `${K}/plugins/x /var/log/pods:ro` }],
  ["storage", "a driver that reaches the kubelet's folder by a link", { ...ds, mounts: "/mnt/kubelet/plugins_registry /mnt/kubelet/plugins/x" }],
  ["storage", "a mounter without a socket", { ...ds, mounts: `${K}/pods:both /dev`, needs: "spec" }],
  ["workloads", "snapshot controller", { needs: "labels", labels: "app=snapshot-controller", runs: "snapshot-controller=snapshot-controller" }],
  ["ordinary", "node exporter", { ...ds, labels: `${NAME}=node-exporter`, hostNetwork: true, mounts: "/:follow /sys:follow" }],
  ["ordinary", "a monitor that reads the plugins folder", { ...ds, mounts: `${K}/plugins:ro ${K}/pods:follow`, needs: "spec" }],
  ["ordinary", "a device plugin", { ...ds, privileged: true, mounts: `${K}/device-plugins /dev` }],

  ["storage/front ends", "ganesha from its manifest", { labels: "app=nfs-provisioner", runs: "nfs-provisioner=nfs-provisioner", ports: [2049, 20048, 111], mounts: "/srv" }],
  ["storage/front ends", "ganesha from its chart", { owner: "StatefulSet", labels: "app=nfs-server-provisioner", runs: "nfs-server-provisioner=nfs-provisioner", ports: [2049] }],
  ["storage/front ends", "csi-driver-nfs's example server", { labels: "app=nfs-server", runs: "nfs-server=nfs-server-alpine", ports: [2049, 111], privileged: true }],
  ["storage/front ends", "Kubernetes' example server", { labels: "role=nfs-server", runs: "nfs-server=volume-nfs", ports: [2049, 20048, 111] }],
  ["storage/front ends", "openebs nfs server", { labels: "openebs.io/nfs-server=nfs-pvc-1", runs: "nfs-server=nfs-server-alpine", ports: [2049, 111] }],
  ["storage/front ends", "an NFS server from a chart", byLabel(`${NAME}=nfs-server`)],
  ["storage/front ends", "an NFS server with only its port", { ports: [2049], needs: "spec" }],
  ["storage/front ends", "csi-driver-smb's example server", { labels: "app=smb-server", runs: "smb-server=samba", ports: [445] }],
  ["storage/disk servers", "an iSCSI target", { ports: [3260], needs: "spec" }],
  ["workloads", "nfs-subdir provisioner", { labels: "app=nfs-client-provisioner", runs: "nfs-client-provisioner=nfs-subdir-external-provisioner", volumes: [{ name: "root", nfs: { server: "192.0.2.9" } }] }],
  ["workloads", "nfs-subdir provisioner under a server's label", { labels: "app=nfs-provisioner", runs: "main=nfs-subdir-external-provisioner", needs: "spec" }],
  ["ordinary", "openebs nfs provisioner", { labels: "name=openebs-nfs-provisioner", runs: "openebs-provisioner-nfs=provisioner-nfs" }],
  ["ordinary", "a Job that checks an NFS server", { owner: "Job", labels: "app=nfs-server" }],

  // By their names alone, as under a custom image.
  ["storage", "rook-ceph.rbd.csi.ceph.com-ctrlplugin-7d9f6c5b8-x2x7q", {}],
  ["storage", "ebs-csi-controller-6c8f9d7b5-k4m2p", { servesDisks: false }],
  ["storage", "csi-nfs-controller-5b7d8c9f4-w8z6t", { servesDisks: false }],
  ["storage", "ceph-csi-rbd-provisioner-8f6d5c7b9-q3v5n", { servesDisks: false }],
  ["workloads", "csi-snapshot-controller-7c5d9b8f6-h6j4l", {}],
  ["workloads", "ceph-csi-controller-manager-9b8c7d6f5-r7t9w", {}],
  ["storage", "openebs-io-engine-b5n7m", ds],
  ["storage", "mayastor-z4c6v", { ...ds, labels: "app=mayastor", mounts: "/dev", needs: "labels" }],
  ["storage", "mayastor-agent-core-6d7f8b9c5-g2h4j", {}],
  ["storage", "openebs-etcd-0", { owner: "StatefulSet" }],
  ["ordinary", "shop-api-rest-5c6d7f8b9-p2q4r", {}],
  ["storage", "openebs-zfs-localpv-controller-7f8b9c5d6-s5t7v", {}],
  ["storage", "topolvm-lvmd-0-k8l2m", ds],
  ["storage", "topolvm-controller-8b9c5d6f7-w2x4z", { servesDisks: false }],
];
