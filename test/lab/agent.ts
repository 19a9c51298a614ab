import { waitFor } from "./shell.ts";

export const AGENT_UNIT = "kubelet-shutdown-agent.service";
export const CONFIG_FILE = "/etc/kubelet-shutdown-agent/config.yaml";
export const STATE_DIR = "/var/lib/kubelet-shutdown-agent";

export const statusLine = (node) => node.sh(`systemctl show --property=StatusText --value ${AGENT_UNIT}`);

export const agentLocks = async (node) => (await node.locks()).filter(({ who }) => who === "kubelet-shutdown-agent");

export function waitUntilArmed(node) {
  return waitFor(
    `the agent on ${node.name} to arm`,
    async () => /^(Armed|Observing)/.test(await statusLine(node)),
    30_000,
  );
}

export async function installAgent(node) {
  await node.sh("dpkg --install /opt/agent.deb");
  await waitUntilArmed(node);
}

export function lastReport(node) {
  return JSON.parse(node.read(`${STATE_DIR}/reports/${node.list(`${STATE_DIR}/reports`).at(-1)}`));
}

export const lockHolder = (node) => node.sh("systemctl show --property=MainPID --value kubelet-shutdown-agent-lock");
