import { skip, toPaste, warn } from "../check.ts";
import type { Check } from "../evidence.ts";
import { APCUPSD_UNIT } from "../ups/chain.ts";
import { judgeCommand } from "../ups/judge-command.ts";
import { apcupsdScript, commandFor } from "../ups/lines.ts";
import { readApcupsdSetup } from "../ups/setup.ts";

export const checkApcupsd: Check = async (evidence) => {
  const { files, systemd, pod } = evidence.probes;
  const setup = await readApcupsdSetup(files);
  if (!setup) return skip("apcupsd is not set up here.");
  if (await systemd.isDown(APCUPSD_UNIT)) return skip(`${APCUPSD_UNIT} does not run.`);

  const { script, scriptFile } = setup;
  const fixWith = (command: string): string[] => [
    `Save this as ${scriptFile}. Exit status 99 keeps apcupsd from running a shutdown of its own:`,
    apcupsdScript(command),
    "It runs only if it is executable:",
    toPaste(`chmod +x ${scriptFile}`),
  ];
  return (
    (await judgeCommand({ subject: "On a low battery, apcupsd", script, fixWith }, evidence)) ??
    warn(
      `${scriptFile} exits with 99, so apcupsd runs no shutdown of its own, but has no shutdown command that doctor knows. The host may run until the battery is empty.`,
      ...fixWith(commandFor({ cluster: true }, !pod)),
    )
  );
};
