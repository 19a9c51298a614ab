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

/** Oldest first, drafts included. */
export function keptReports(node) {
  const names = node.list(`${STATE_DIR}/reports`).filter((name) => name.endsWith(".json"));
  return names.map((name) => JSON.parse(node.read(`${STATE_DIR}/reports/${name}`)));
}

/** Throws while there is only a draft of it. */
export function lastReport(node) {
  const report = keptReports(node).at(-1);
  if (report.outcome === "interrupted") throw new Error(`The last report is a draft: ${JSON.stringify(report)}`);
  return report;
}

export const lockHolder = (node) => node.sh("systemctl show --property=MainPID --value kubelet-shutdown-agent-lock");
