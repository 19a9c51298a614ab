/** A storage pod on one node and its client on another; ledger.sh is their program. */
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { container, deployment, hostPath, preferring, statefulSet } from "./workloads.ts";

const PORT = 7100;

/** The apps "ledger" and "writer". The writer goes on writing for `graceSeconds` after its SIGTERM. */
export function ledgerPods(serverNode, clientNode, { graceSeconds = 3, ...writerSpec } = {}) {
  const volumeMounts = [{ name: "host", mountPath: "/data" }];
  const write = `ledger write ${serverNode.network.address} ${PORT}`;
  return [
    statefulSet("ledger", {
      ...hostPath("/srv/ledger"),
      annotations: { "kubelet-shutdown-agent/tier": "storage" },
      nodeSelector: { "kubernetes.io/hostname": serverNode.name },
      hostNetwork: true,
      containers: [container("main", { program: `ledger serve ${PORT} /data/records`, onTerm: 1, volumeMounts })],
    }),
    deployment("writer", {
      affinity: preferring(clientNode.name),
      containers: [container("main", { program: write, onTerm: graceSeconds })],
      terminationGracePeriodSeconds: graceSeconds + 5,
      ...writerSpec,
    }),
  ];
}

/** What the running server says that it has. */
export async function recordsOf(serverNode) {
  const socket = connect(PORT, serverNode.network.address);
  socket.write("list\n");
  return (await text(socket)).split("\n").filter(Boolean);
}
