import { fail, pass, warn } from "../check.ts";
import type { Check } from "../evidence.ts";
import { judgeFallback } from "../fallback.ts";
import { everydayBypasses } from "../readers/shutdown-commands.ts";

export const checkBypass: Check = async (evidence) => {
  const version = await evidence.systemdVersion();
  const everyday = everydayBypasses(version);
  const commands =
    everyday.length > 0
      ? `root's ${everyday.join(", ")} and systemctl start reboot.target bypass logind`
      : "reboot, poweroff and shutdown ask logind; systemctl start reboot.target bypasses it";
  const facts = `On systemd ${version}, ${commands}.`;

  const fallback = await judgeFallback(evidence);
  if (fallback.covers) return pass(`${facts} The fallback covers that: ${fallback.proof}. Nothing covers --force.`);
  return (everyday.length > 0 ? fail : warn)(
    `${facts} The fallback does not cover that: ${fallback.gap}.`,
    fallback.fix,
  );
};
