import { basename } from "node:path";
import { quote } from "shlex";
import { formatDuration } from "../../base/duration.ts";
import {
  ADMIN_FOLDER,
  DEFAULT_LIMIT_MS,
  ENDLESS_MS,
  hiddenLimit,
  isUnusable,
  LIMIT_DROP_IN,
  type LogindConfig,
  LONGEST_LIMIT_MS,
  outranksAll,
  readLogindConfig,
  winningLimit,
} from "../../host/logind-config.ts";
import { budgetMs } from "../../plan/budget.ts";
import { fail, pass, toPaste, warn } from "../check.ts";
import type { Check } from "../evidence.ts";
import { applyChange, restartAgent } from "../remedies.ts";

const RELOAD_LOGIND = "systemctl kill --signal=HUP systemd-logind";

const describeLimit = (ms: number): string => (ms >= ENDLESS_MS ? "any time" : formatDuration(ms));

export const checkLogindLimit: Check = async ({ probes: { settings, files, pod }, systemdVersion, limitMs }) => {
  const config = await readLogindConfig(files, await systemdVersion());
  const [limit, hidden] = [winningLimit(config), hiddenLimit(config)];
  const [loadedMs, onDiskMs, wantedMs] = [await limitMs(), limit?.ms ?? DEFAULT_LIMIT_MS, budgetMs(settings)];
  const [loaded, onDisk, budget] = [loadedMs, onDiskMs, wantedMs].map(describeLimit);
  const source = limit ? `${limit.file}:${limit.line}` : "its default";
  const origin = loaded === onDisk ? `from ${source}` : `but has not loaded the ${onDisk} of ${source}`;
  const facts = `For a shutdown, logind allows ${loaded}, ${origin}. The agent needs up to ${budget}`;
  const agentRaises = settings.manageLogindLimit && outranksAll(config);

  const [failsNow, failsLater] = [loadedMs, onDiskMs].map((ms) => isUnusable(ms, config.systemdVersion));
  if (failsNow || failsLater) {
    return (failsNow ? fail : warn)(
      `${facts}. systemd ${config.systemdVersion} cannot use an endless limit: its shutdowns fail while a delay lock is held, so the agent then takes none.`,
      failsLater ? outrank(config, LONGEST_LIMIT_MS) : `Have logind read its files again:\n${toPaste(RELOAD_LOGIND)}`,
    );
  }
  if (loadedMs >= wantedMs) {
    if (hidden && !isUnusable(hidden.ms, config.systemdVersion)) {
      return warn(
        `${facts}. Its file hides the higher limit of ${hidden.file}:${hidden.line}, ${describeLimit(hidden.ms)}.`,
        "A running agent removes its file within half a minute. To do that now:",
        toPaste(`rm -f ${LIMIT_DROP_IN}`, RELOAD_LOGIND),
      );
    }
    if (onDiskMs >= wantedMs || (agentRaises && !settings.observeOnly)) return pass(`${facts}.`);
    return warn(`${facts}, so pods will get less time after logind's next reload.`, outrank(config, wantedMs));
  }
  if (settings.observeOnly && agentRaises) {
    return warn(
      `${facts}. With observeOnly the agent does not raise the limit.`,
      "There is nothing to do: the agent raises the limit once you turn observeOnly off.",
    );
  }
  return fail(
    `${facts}, so pods get less time than is configured.`,
    onDiskMs >= wantedMs
      ? `Have logind read its files again:\n${toPaste(RELOAD_LOGIND)}`
      : agentRaises
        ? letAgentRaise(pod !== undefined)
        : outrank(config, wantedMs),
  );
};

/** A pod has always started with its present settings. A reload that finds no change leaves the limit alone. */
function letAgentRaise(isPod: boolean): string {
  if (isPod) return `The agent raises the limit when it starts. ${restartAgent()}`;
  return `The agent raises the limit itself. ${applyChange()}\nIf there was no change, it does so at its start. ${restartAgent()}`;
}

/** Edits the admin's own drop-in. A vendor's, or one in /run, would come back, so it gets a successor. */
function outrank(config: LogindConfig, wantedMs: number): string {
  const [{ dropIns }, limit] = [config, winningLimit(config)];
  const assignment = `InhibitDelayMaxSec=${Math.ceil(wantedMs / 1000)}`;
  const raise = (...steps: string[]): string => `Set logind's limit:\n${toPaste(...steps, RELOAD_LOGIND)}`;
  if (limit?.file.startsWith(`${ADMIN_FOLDER}/`)) {
    return raise(`sed -i '${limit.line}s/.*/${assignment}/' ${quote(limit.file)}`);
  }
  const last = basename(dropIns.at(-1) ?? "");
  const name = last < "zz-shutdown.conf" ? "zz-shutdown.conf" : last.replace(/\.conf$/, "_shutdown.conf");
  const write = `printf '[Login]\\n${assignment}\\n' > ${quote(`${ADMIN_FOLDER}/${name}`)}`;
  return raise(`mkdir -p ${ADMIN_FOLDER}`, write);
}
