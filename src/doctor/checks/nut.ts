/** The file holds passwords, and SHUTDOWNCMD may too. So no word of it goes into a finding, only its path and a line number. */
import { skip, toPaste, type Verdict, warn } from "../check.ts";
import type { Check, Evidence } from "../evidence.ts";
import { judgeCommand } from "../ups/judge-command.ts";
import { commandFor, plainPoweroff, RESTART_UPSMON, upsmonLine } from "../ups/lines.ts";
import { type NutSetup, readNutSetups } from "../ups/setup.ts";

const UPSMON_UNIT = "nut-monitor.service";

export const checkNut: Check = async (evidence) => {
  const verdicts: Verdict[] = [];
  for (const setup of await readNutSetups(evidence.probes)) verdicts.push(await judgeSetup(setup, evidence));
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
  const { script, flaw } = command;
  const asides = flaw ? [`That line ${flaw.problem}. ${flaw.remedy}`] : [];
  const fixWith = (replacement: string): string[] => [
    ...asides,
    `In ${file}, replace that command as follows. Keep any other commands that the line has:`,
    upsmonLine(replacement),
    RESTART_UPSMON,
  ];
  const verdict = await judgeCommand({ subject, script, fixWith }, evidence);
  if (!verdict) {
    return warn(
      `${subject} runs a script or program that doctor cannot judge, so it may bypass logind and the agent.`,
      ...asides,
      "Take the shutdown out of the script, and run it afterwards. Or make sure that the script ends in the same command:",
      upsmonLine(`/PATH/TO/SCRIPT; ${plainPoweroff(await evidence.systemdVersion(), !pod)}`),
      RESTART_UPSMON,
    );
  }
  if (verdict.result === "pass" && flaw) return warn(`${subject} ${flaw.problem}.`, flaw.remedy, RESTART_UPSMON);
  if (verdict.result !== "pass" || supplies.length === 0 || !(await systemd.isDown(UPSMON_UNIT))) return verdict;
  return warn(
    `${subject} is right, but ${UPSMON_UNIT} does not run, so a low battery may start no shutdown.`,
    "Set MODE in nut.conf, then start upsmon:",
    toPaste("systemctl enable --now nut-monitor"),
  );
}
