import { parseSettings } from "../../../src/config/load.ts";

export const SITE = { kubeletRootDir: "/var/lib/kubelet" };

export const settingsOf = (file = {}) => parseSettings(Buffer.from(JSON.stringify(file)), "config.yaml");

export const main = (name = "main", restartPolicy = "Always") => ({ name, role: "main", restartPolicy });

/** A running bare pod, as the planner sees one. */
export function makePod(name, fields = {}) {
  return {
    namespace: "default",
    name,
    uid: `uid-${name}`,
    runtimeUid: `uid-${name}`,
    source: "api",
    labels: {},
    priority: 0,
    hostNetwork: false,
    hostPaths: [],
    externalStorage: false,
    containers: [main()],
    keep: false,
    started: true,
    ready: false,
    terminal: false,
    deleting: false,
    ...fields,
  };
}

export const ownedBy = (kind, uid = kind) => ({ owner: { kind, uid } });

/** What makes the catalogue put a pod into each part of a tier. */
export const OF_PARTS = {
  shipper: { ...ownedBy("DaemonSet"), hostPaths: ["/var/log/pods"] },
  gateway: { labels: { app: "rook-ceph-rgw" } },
  osd: { labels: { app: "rook-ceph-osd" } },
  monitor: { labels: { app: "rook-ceph-mon" } },
};

/** An instance of a CloudNativePG Cluster, with the default stopDelay. */
export const postgres = (name, fields = {}, cluster = "pg") =>
  makePod(name, {
    ...ownedBy("Cluster", cluster),
    labels: { "cnpg.io/cluster": cluster, "cnpg.io/instanceName": name, "cnpg.io/podRole": "instance" },
    graceMs: 1_800_000,
    ...fields,
  });
