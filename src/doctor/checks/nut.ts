/** The file holds passwords, and SHUTDOWNCMD may too. So no word of it goes into a finding, only its path and a line number. */
import { fail, pass, skip, toPaste, type Verdict, warn } from "../check.ts";
import type { Check, Evidence } from "../evidence.ts";
import { judgeFallback } from "../fallback.ts";
import { shutdownCommandsIn } from "../readers/shutdown-commands.ts";
import { parseUpsmonConfig } from "../readers/upsmon-config.ts";

const FILES = ["/etc/nut/upsmon.conf", "/etc/ups/upsmon.conf"];
const GOOD_LINE = toPaste('SHUTDOWNCMD "/bin/systemctl poweroff"');
const RESTART = `A reload does not pick that up, so restart upsmon:\n${toPaste("systemctl restart nut-monitor")}`;

export const checkNut: Check = async (evidence) => {
  const verdicts: Verdict[] = [];
  for (const file of FILES) {
    const text = await evidence.probes.files.read(file);
    if (text !== undefined) verdicts.push(await judgeFile(file, text, evidence));
  }
  const [worst] = ["fail", "warn", "pass", "skip"].flatMap((wanted) =>
    verdicts.filter(({ result }) => result === wanted),
  );
  return worst ?? skip("Network UPS Tools is not set up here.");
};

async function judgeFile(file: string, text: string, evidence: Evidence): Promise<Verdict> {
  const directives = parseUpsmonConfig(text);
  const directive = directives.findLast(({ words }) => words[0] === "SHUTDOWNCMD" && words.length > 1);
  if (!directive) {
    if (!directives.some(({ words }) => words[0] === "MONITOR")) return skip(`${file} monitors no UPS.`);
    return warn(
      `${file} has no SHUTDOWNCMD, so the host runs until the battery is empty.`,
      `Add to ${file}:`,
      GOOD_LINE,
      RESTART,
    );
  }

  const version = await evidence.systemdVersion();
  const subject = `SHUTDOWNCMD at ${file}:${directive.line}`;
  if (directive.hasQuotedHash) {
    return warn(
      `${subject} has a # between its quotes, and some versions of NUT drop such a line.`,
      "Write \\# in its place.",
      RESTART,
    );
  }
  // upsmon runs the first word only, so a command that lacks its quotes loses its arguments.
  const commands = shutdownCommandsIn(directive.words[1] ?? "", version);
  const command =
    commands.find(({ passage }) => passage === "forced") ??
    commands.find(({ passage }) => passage === "bypass") ??
    commands[0];
  if (!command) {
    return warn(
      `${subject} runs a script or program that doctor cannot judge.`,
      "Make sure that it ends in systemctl poweroff, without --force. Or have it only prepare, and put that last:",
      toPaste('SHUTDOWNCMD "/PATH/TO/SCRIPT; /bin/systemctl poweroff"'),
      RESTART,
    );
  }

  const facts = `${subject} runs ${command.name}`;
  if (command.passage === "logind") return pass(`${facts}, which goes through logind on systemd ${version}.`);
  const fix = [`In ${file}, put this in that command's place, and keep any others on the line:`, GOOD_LINE, RESTART];
  if (command.passage === "forced")
    return fail(`${facts}, which takes the host down with no warning to the agent.`, ...fix);
  const bypasses = `${facts}, which bypasses logind on systemd ${version}`;
  const fallback = await judgeFallback(evidence).catch(() => undefined);
  if (fallback?.covers)
    return warn(`${bypasses}. The fallback covers it, but other host services stop meanwhile.`, ...fix);
  return fail(`${bypasses}, and the fallback ${fallback ? "does not" : "is not known to"} cover it.`, ...fix);
}
