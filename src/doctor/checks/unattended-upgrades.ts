/** Never fails: an admin may have given each node a time of its own, which no node can see. */
import { quote } from "shlex";
import { pass, skip, toPaste, warn } from "../check.ts";
import type { Check } from "../evidence.ts";
import { judgeBypass } from "../fallback.ts";
import { shutdownCommandsIn } from "../readers/shutdown-commands.ts";
import { readUnattendedUpgrades } from "../readers/unattended-upgrades.ts";

const APT_TIMER = "apt-daily-upgrade.timer";
const ALL_AT_ONCE = "Nothing keeps all nodes from rebooting at the same time.";

/** The last file by name wins. */
const setInApt = (setting: string): string =>
  toPaste(`echo 'Unattended-Upgrade::${setting};' > /etc/apt/apt.conf.d/zz-automatic-reboot`);

export const checkUnattendedUpgrades: Check = async (evidence) => {
  const { shell, systemd } = evidence.probes;
  const version = await evidence.systemdVersion();
  const setup = await readUnattendedUpgrades(shell);
  if (!setup) return skip("unattended-upgrades is not installed.");
  if (!setup.reboots) return pass("unattended-upgrades does not reboot this node.");
  if (!setup.isPeriodic || (await systemd.isDown(APT_TIMER)))
    return pass("apt's timer does not run unattended-upgrades, so it reboots this node only if someone else runs it.");

  const when = setup.time === "now" ? "as soon as an upgrade needs it" : `at ${setup.time} if an upgrade needs it`;
  const facts = `unattended-upgrades reboots this node by itself, ${when}.`;
  const fix = [
    "Turn its reboots off, and reboot one node at a time with kured or Ansible. The upgrades go on:",
    setInApt('Automatic-Reboot "false"'),
    "Or give each node a time of its own, far enough apart for one to be back before the next. This warning then stays:",
    setInApt('Automatic-Reboot-Time "02:00"'),
  ];
  if (shutdownCommandsIn(`/sbin/shutdown -r ${quote(setup.time)}`, version)[0]?.passage !== "bypass")
    return warn(`${facts} That goes through logind, so the agent stops the pods. ${ALL_AT_ONCE}`, ...fix);
  const { outcome } = await judgeBypass(evidence);
  return warn(
    `${facts} With no time set, that bypasses logind on systemd ${version}. ${outcome} ${ALL_AT_ONCE}`,
    ...fix,
  );
};
