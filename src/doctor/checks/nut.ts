/** The file holds passwords, and SHUTDOWNCMD may too. So no word of it goes into a finding, only its path and a line number. */
import { skip, toPaste, type Verdict, warn } from "../check.ts";
import type { Check, Evidence } from "../evidence.ts";
import { judgeCommand } from "../ups/judge-command.ts";
import { commandFor, RESTART_UPSMON, upsmonLine } from "../ups/lines.ts";
import { type NutSetup, readNutSetups } from "../ups/setup.ts";

const UPSMON_UNIT = "nut-monitor.service";

export const checkNut: Check = async (evidence) => {
  const verdicts: Verdict[] = [];
  for (const setup of await readNutSetups(evidence.probes.files)) verdicts.push(await judgeSetup(setup, evidence));
  const [worst] = ["fail", "warn", "pass", "skip"].flatMap((wanted) =>
    verdicts.filter(({ result }) => result === wanted),
  );
  return worst ?? skip("Network UPS Tools is not set up here.");
};

async function judgeSetup({ file, isUnused, supplies, command }: NutSetup, evidence: Evidence): Promise<Verdict> {
  const { pod, systemd } = evidence.probes;
  if (isUnused) return skip(`${file} monitors no UPS.`);
  if (!command) {
    return warn(
      `${file} has no SHUTDOWNCMD, so the host runs until the battery is empty.`,
      `If the UPS feeds every node, add to ${file}:`,
      upsmonLine(commandFor({ cluster: true }, !pod)),
      RESTART_UPSMON,
    );
  }

  const subject = `SHUTDOWNCMD at ${file}:${command.line}`;
  if (command.hasQuotedHash) {
    return warn(
      `${subject} has a # between its quotes, and some versions of NUT drop such a line.`,
      "Write \\# in its place.",
      RESTART_UPSMON,
    );
  }
  // Up to 2.8.5 upsmon runs the first word only, so a command that lacks its quotes loses its arguments.
  const [, script = "", ...dropped] = command.words;
  const quoting = "upsmon runs only the first word or quoted string. Inside double quotes, use single ones.";
  const fixWith = (replacement: string): string[] => [
    ...(dropped.length > 0 ? [quoting] : []),
    `In ${file}, replace that command as follows. Keep any other commands that the line has:`,
    upsmonLine(replacement),
    RESTART_UPSMON,
  ];
  const verdict = await judgeCommand({ subject, script, fixWith }, evidence);
  if (!verdict) {
    return warn(
      `${subject} runs a script or program that doctor cannot judge, so it may bypass logind and the agent.`,
      ...(dropped.length > 0 ? [quoting] : []),
      "Make sure that it ends in the agent's poweroff or systemctl poweroff, without --force. Or take the shutdown out of the script, and run it afterwards:",
      upsmonLine("/PATH/TO/SCRIPT; /bin/systemctl poweroff"),
      RESTART_UPSMON,
    );
  }
  if (verdict.result !== "pass" || supplies.length === 0 || !(await systemd.isDown(UPSMON_UNIT))) return verdict;
  return warn(
    `${subject} is right, but ${UPSMON_UNIT} does not run, so a low battery may start no shutdown.`,
    "Set MODE in nut.conf, then start upsmon:",
    toPaste("systemctl enable --now nut-monitor"),
  );
}
