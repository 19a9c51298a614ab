/** Never fails: kured drains the node first, and the agent's own shutdown is sound whatever kured does. */
import { pass, skip, toPaste, warn } from "../check.ts";
import type { Check } from "../evidence.ts";
import { judgeBypass } from "../fallback.ts";
import { readKured } from "../readers/kured.ts";
import { worstOf } from "../readers/shutdown-commands.ts";

const USE_SYSTEMCTL = [
  "Have kured run systemctl reboot, for which its container must be privileged. In the values of kured's chart:",
  toPaste(
    "configuration:",
    "  rebootMethod: command",
    "  rebootCommand: /bin/systemctl reboot",
    "containerSecurityContext:",
    "  privileged: true",
  ),
  "Without the chart, remove --reboot-method and --reboot-command from its DaemonSet. Either way, remove the " +
    "variables KURED_REBOOT_METHOD and KURED_REBOOT_COMMAND, which outrank them.",
];

export const checkKured: Check = async (evidence) => {
  const reboots = await readKured(evidence.probes, evidence.systemdVersion);
  if (reboots.length === 0) return skip("kured does not run on this node.");

  const unknown = reboots.find(({ commands }) => commands.length === 0);
  const command = worstOf(reboots.flatMap(({ commands }) => commands));
  if (!command || (unknown && command.passage === "logind")) {
    return unknown?.method === "signal"
      ? warn("kured's signal method is set to a signal that does not make systemd reboot.", ...USE_SYSTEMCTL)
      : warn(
          "kured reboots with a script or program that doctor does not know, so it may bypass logind and the agent.",
          "If it ends in systemctl reboot, without --force, all is well.",
          ...USE_SYSTEMCTL,
        );
  }

  const isSignal = reboots.some(({ method, commands }) => method === "signal" && commands.includes(command));
  const facts = `kured reboots this node with ${isSignal ? `its signal method (${command.name})` : command.name}`;
  if (command.fault) return warn(`${facts}, but ${command.fault}.`, ...USE_SYSTEMCTL);
  if (command.passage === "logind") return pass(`${facts}, which goes through logind, so the agent stops the pods.`);
  if (command.passage === "forced")
    return warn(`${facts}, which kills at once every pod that its drain has left.`, ...USE_SYSTEMCTL);
  return warn(`${facts}, which bypasses logind. ${(await judgeBypass(evidence)).outcome}`, ...USE_SYSTEMCTL);
};
