/** Parts of fixes that several checks give. */
import { DEFAULT_CONFIG_FILE } from "../config/load.ts";
import { toPaste } from "./check.ts";

export const AGENT = "kubelet-shutdown-agent";
export const RESTART_AGENT = `systemctl restart ${AGENT}`;

export function configure(...lines: readonly string[]): string {
  return [
    `Set this in the agent's configuration (${DEFAULT_CONFIG_FILE}):`,
    toPaste(...lines),
    "Then restart the agent, which stops no pod:",
    toPaste(RESTART_AGENT),
  ].join("\n");
}
