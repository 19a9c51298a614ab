/** Storage pods of any make, known by what they do. */
import { type AddOn, KUBELET } from "./entry.ts";
import { BESIDE_DRIVERS, DISK_SERVERS, DRIVERS, FRONT_ENDS, WORKLOADS } from "./places.ts";

const REGISTRARS = ["csi-node-driver-registrar", "node-driver-registrar", "csi-driver-registrar", "csi-registrar"];
const ATTACHERS = ["csi-attacher", "external-attacher", "csi-external-attacher"];
const PROVISIONERS = ["csi-provisioner", "external-provisioner", "csi-external-provisioner"];
const NFS_SERVERS = "(nfs-server,nfs-server-provisioner,nfs-provisioner,nfs-ganesha)";

export const CSI: AddOn = {
  name: "Any CSI driver",
  note: "A pod that only reads or follows the `plugins` folder, as backup and monitoring agents do, is no driver.",
  roles: [
    {
      pods: "Attachers",
      signs: [{ containers: ATTACHERS }, { images: ATTACHERS }, { words: ["csi attacher", "ctrlplugin"] }],
      place: DRIVERS,
      reason: "runs a CSI attacher, which detaches volumes",
    },
    {
      pods: "Node drivers",
      signs: [{ containers: REGISTRARS }, { images: ["csi-node-driver-registrar"] }],
      place: DRIVERS,
      reason: "is a CSI node driver, which unmounts volumes",
    },
    {
      pods: "Other kubelet plugins",
      signs: [
        { mounts: [`${KUBELET}/plugins/**`], modes: ["writes", "shares"] },
        { mounts: [`${KUBELET}/plugins_registry/**`, "**/plugins_registry"] },
        { mounts: [KUBELET, `${KUBELET}/pods`], modes: ["shares"] },
      ],
      place: DRIVERS,
      reason: "mounts {path}",
      alsoJobs: true,
    },
    {
      pods: "Snapshot controllers and drivers' operators",
      signs: [{ words: ["snapshot controller", "csi controller manager", "csi operator"] }],
      place: WORKLOADS,
      reason: "is a controller that no volume's release needs",
    },
    {
      pods: "Other controllers",
      signs: [{ containers: PROVISIONERS }, { images: PROVISIONERS }, { words: ["csi controller", "csi provisioner"] }],
      place: BESIDE_DRIVERS,
      reason: "is a CSI controller",
    },
  ],
  sources: {
    "kubernetes-csi/csi-driver-nfs": ["deploy"],
    "kubernetes-sigs/kubespray": ["roles/kubernetes-apps/csi_driver"],
  },
  runForReal: false,
};

export const VOLUME_SERVERS: AddOn = {
  name: "NFS, SMB and iSCSI servers",
  note: "A hard mount hangs once its server is gone, so a server outlives its clients' unmounts. Planning reads no Services: a Service's DNS name leads to the pods in its namespace that have its name as their own, their controller's, or their `app` or `app.kubernetes.io/name`.",
  roles: [
    {
      pods: "Provisioners that are NFS clients",
      signs: [
        { firstImage: ["nfs-subdir-external-provisioner", "nfs-client-provisioner"] },
        { labels: "app in (nfs-subdir-external-provisioner,nfs-client-provisioner)" },
      ],
      place: WORKLOADS,
      reason: "is a client of an NFS server",
    },
    {
      pods: "NFS servers",
      signs: [
        { ports: [2049] },
        { images: ["nfs-provisioner", "nfs-server", "nfs-server-alpine", "nfs-ganesha", "volume-nfs"] },
        { labels: `app in ${NFS_SERVERS}` },
        { labels: `app.kubernetes.io/name in ${NFS_SERVERS}` },
        { labels: "role=nfs-server" },
        { labels: "openebs.io/nfs-server" },
      ],
      place: FRONT_ENDS,
      reason: "is an NFS server, without which its clients hang",
    },
    {
      pods: "SMB servers",
      signs: [{ ports: [445] }, { labels: "app=smb-server" }],
      place: FRONT_ENDS,
      reason: "is an SMB server, which may serve volumes",
    },
    {
      pods: "iSCSI targets",
      signs: [{ ports: [3260] }],
      place: DISK_SERVERS,
      reason: "is an iSCSI target, which serves disks",
    },
    {
      pods: "Other servers",
      signs: [{ servesNeighbour: true }],
      place: FRONT_ENDS,
      reason: "serves a volume of another pod on this node",
    },
  ],
  sources: {
    "kubernetes-sigs/nfs-ganesha-server-and-external-provisioner": ["deploy/kubernetes", "charts"],
    "kubernetes-csi/csi-driver-nfs": ["deploy/example/nfs-provisioner/nfs-server.yaml"],
    "kubernetes/examples": ["_archived/volumes/nfs/nfs-server-deployment.yaml"],
    "kubernetes-csi/csi-driver-smb": ["deploy/example/smb-provisioner"],
    "openebs/dynamic-nfs-provisioner": ["provisioner/helper_kernel_nfs_server.go"],
    "kubernetes-sigs/nfs-subdir-external-provisioner": ["deploy/deployment.yaml"],
  },
  runForReal: false,
};
