import { basename } from "node:path";
import { quote } from "shlex";
import { formatDuration } from "../../base/duration.ts";
import { LIMIT_DROP_IN } from "../../host/logind.ts";
import { budgetMs } from "../../plan/budget.ts";
import { fail, pass, toPaste, warn } from "../check.ts";
import type { Check } from "../evidence.ts";
import { DEFAULT_LIMIT_MS, type LogindConfig, readLogindConfig } from "../readers/logind-config.ts";
import { restartAgent } from "../remedies.ts";

const ADMIN_FOLDER = "/etc/systemd/logind.conf.d";
const RELOAD_LOGIND = "systemctl kill --signal=HUP systemd-logind";
/** logind gives "infinity" as the largest number that it has. */
const ENDLESS_MS = 1e16;

const describeLimit = (ms: number): string => (ms >= ENDLESS_MS ? "any time" : formatDuration(ms));

export const checkLogindLimit: Check = async ({ probes: { settings, files }, systemdVersion, limitMs }) => {
  const config = await readLogindConfig(files, await systemdVersion());
  const [loadedMs, onDiskMs, wantedMs] = [await limitMs(), config.limit?.ms ?? DEFAULT_LIMIT_MS, budgetMs(settings)];
  const [loaded, onDisk, budget] = [loadedMs, onDiskMs, wantedMs].map(describeLimit);
  const source = config.limit ? `${config.limit.file}:${config.limit.line}` : "its default";
  const origin = loaded === onDisk ? `from ${source}` : `but has not loaded the ${onDisk} of ${source}`;
  const facts = `logind allows ${loaded}, ${origin}. The budget is ${budget}`;
  const agentRaises = settings.manageLogindLimit && ownFileWins(config);

  if (loadedMs >= wantedMs) {
    if (onDiskMs >= wantedMs || (agentRaises && !settings.observeOnly)) return pass(`${facts}.`);
    return warn(`${facts}, so it will not fit after logind's next reload.`, outrank(config, wantedMs));
  }
  if (settings.observeOnly && agentRaises) {
    return warn(
      `${facts}. With observeOnly the agent does not raise the limit.`,
      "Nothing, until you turn observeOnly off: the agent then raises it.",
    );
  }
  return fail(
    `${facts}, so the pods' time is scaled down to fit.`,
    onDiskMs >= wantedMs
      ? toPaste(RELOAD_LOGIND)
      : agentRaises
        ? `The agent raises the limit when it starts:\n${restartAgent()}`
        : outrank(config, wantedMs),
  );
};

function ownFileWins({ dropIns, limit }: LogindConfig): boolean {
  const ownName = basename(LIMIT_DROP_IN);
  if (dropIns.includes(`${ADMIN_FOLDER}/${ownName}`)) return false;
  return !limit || !dropIns.includes(limit.file) || basename(limit.file) <= ownName;
}

/** Edits the admin's own drop-in. A vendor's, or one in /run, would come back, so it gets a successor. */
function outrank({ dropIns, limit }: LogindConfig, wantedMs: number): string {
  const assignment = `InhibitDelayMaxSec=${Math.ceil(wantedMs / 1000)}`;
  if (limit?.file.startsWith(`${ADMIN_FOLDER}/`)) {
    return toPaste(`sed -i '${limit.line}s/.*/${assignment}/' ${quote(limit.file)}`, RELOAD_LOGIND);
  }
  const last = basename(dropIns.at(-1) ?? "");
  const name = last < "zz-shutdown.conf" ? "zz-shutdown.conf" : last.replace(/\.conf$/, "_shutdown.conf");
  const write = `printf '[Login]\\n${assignment}\\n' > ${quote(`${ADMIN_FOLDER}/${name}`)}`;
  return toPaste(`mkdir -p ${ADMIN_FOLDER}`, write, RELOAD_LOGIND);
}
