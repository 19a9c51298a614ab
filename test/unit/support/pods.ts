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
