/** Never fails: such a lock is taken on purpose, and usually not for long. `nut` and `apcupsd` judge a UPS's command. */
import { needs, pass, toPaste, warn } from "../check.ts";
import type { Check } from "../evidence.ts";
import { describeHolders, readBlockLocks } from "../../host/block-locks.ts";
import { LOCKS_BLOCK_ROOT_SINCE } from "../readers/shutdown-commands.ts";
import { SURE_POWEROFF } from "../ups/lines.ts";
import { AGENT } from "../remedies.ts";

export const checkBlockLocks: Check = async ({ probes: { logind, pod }, systemdVersion }) => {
  const version = await systemdVersion();
  if (version < LOCKS_BLOCK_ROOT_SINCE) return pass(`On systemd ${version}, no program can block root's shutdown.`);
  const locks = await needs("lock", readBlockLocks(logind));
  if (locks.length === 0) return pass("No program blocks shutdowns.");
  return warn(
    `Shutdowns are blocked by ${describeHolders(locks)}. On systemd ${version}, logind then refuses root's reboot, poweroff and shutdown too, and so those of a UPS or kured.`,
    "See why, and let that program finish or stop it:",
    toPaste("systemd-inhibit --list"),
    "To power off in spite of it, with the pods stopped in order:",
    toPaste(pod ? SURE_POWEROFF : `${AGENT} poweroff`),
  );
};
