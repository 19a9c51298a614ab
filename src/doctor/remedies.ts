/** Parts of fixes that several checks give. */
import { quote } from "shlex";
import { DEFAULT_CONFIG_FILE } from "../config/load.ts";
import { ownPod } from "../host/own-pod.ts";
import { toPaste } from "./check.ts";

export const AGENT = "kubelet-shutdown-agent";

export function restartAgent(): string {
  const pod = ownPod();
  return toPaste(pod ? `kubectl --namespace=${pod.namespace} delete pod ${pod.name}` : `systemctl restart ${AGENT}`);
}

export function configure(...lines: readonly string[]): string {
  if (ownPod()) {
    const values = toPaste("config:", ...lines.map((line) => `  ${line}`));
    return `Set this in the chart's values, and run helm upgrade, which stops no workload:\n${values}`;
  }
  return [
    `Set this in the agent's configuration (${DEFAULT_CONFIG_FILE}):`,
    toPaste(...lines),
    "Then restart the agent, which stops no pod:",
    restartAgent(),
  ].join("\n");
}

/** A role for each resource, since one command would grant every verb on all of them. */
export function grantCommands(rules: readonly { verb: string; resource: string }[], user = "USER"): string[] {
  return [...new Set(rules.map(({ resource }) => resource))].flatMap((resource) => {
    const verbs = [...new Set(rules.filter((rule) => rule.resource === resource).map(({ verb }) => verb))];
    const role = [AGENT, resource.replace(/\..*/, "").replace("/", "-"), ...verbs].join("-");
    return [
      `kubectl create clusterrole ${role} --verb=${verbs.join()} --resource=${resource}`,
      `kubectl create clusterrolebinding ${role} --clusterrole=${role} --user=${quote(user)}`,
    ];
  });
}
