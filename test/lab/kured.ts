/** Stands in for kured, which no source of the lab's has: a pod like its chart's, whose process has its name and flags. */
import { container, daemonSet, mounting } from "./workloads.ts";

const FOLDER = "/opt/kured";

/** It waits for an order, so that a test says when it reboots the node. */
const PROGRAM = `#!/bin/sh
printf kured >/proc/$$/comm
until [ -f ${FOLDER}/order ]; do sleep 0.5; done
order=$(cat ${FOLDER}/order)
busybox rm ${FOLDER}/order
$order
while :; do sleep 1; done
`;

/** What kured does with its defaults, for each method. */
export const KURED_REBOOTS = {
  command: "busybox nsenter -m/proc/1/ns/mnt -- /bin/systemctl reboot",
  signal: "kill -39 1",
};

export async function kuredOn(node, flags) {
  node.write(`${FOLDER}/kured`, PROGRAM);
  await node.sh(`chmod +x ${FOLDER}/kured`);
  const { volumes, volumeMounts } = mounting({ [FOLDER]: {} });
  const main = container("main", {
    program: `${FOLDER}/kured ${flags}`,
    volumeMounts,
    securityContext: { privileged: true },
  });
  return daemonSet("kured", { hostPID: true, containers: [main], volumes });
}

export const orderKured = (node, command) =>
  node.sh(`echo '${command}' >${FOLDER}/draft; mv ${FOLDER}/draft ${FOLDER}/order`);
