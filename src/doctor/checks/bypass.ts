import { fail, pass, warn } from "../check.ts";
import type { Check } from "../evidence.ts";
import { judgeFallback } from "../fallback.ts";
import { everydayBypasses } from "../readers/shutdown-commands.ts";

export const checkBypass: Check = async (evidence) => {
  const version = await evidence.systemdVersion();
  const everyday = everydayBypasses(version);
  const commands =
    everyday.length > 0
      ? `root's ${everyday.join(", ")} and systemctl start reboot.target bypass logind, which is what waits for the agent`
      : "reboot, poweroff and shutdown ask logind, which waits for the agent. Rare commands such as systemctl start reboot.target bypass it";
  const facts = `On systemd ${version}, ${commands}.`;

  const fallback = await judgeFallback(evidence);
  if (fallback.covers)
    return pass(`${facts} The pods stop in order even then: ${fallback.proof}. Only --force gives them no time.`);
  return (everyday.length > 0 ? fail : warn)(
    `${facts} The pods would then not stop in order, because ${fallback.gap}.`,
    fallback.fix,
  );
};
