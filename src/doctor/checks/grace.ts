import { stringify } from "yaml";
import type { PlannedPod } from "../../plan/plan.ts";
import { podName } from "../../plan/pod.ts";
import { adviceFor } from "../../report/plan/advice.ts";
import { findRemedy } from "../../report/plan/remedy.ts";
import { printable } from "../../text/printable.ts";
import { counted, seconds, someOf } from "../../text/words.ts";
import { pass, toPaste, warn } from "../check.ts";
import type { Check } from "../evidence.ts";
import { configure } from "../remedies.ts";

const shortfallMs = ({ pod, graceMs }: PlannedPod): number => (pod.graceMs ?? 0) - graceMs;

export const checkGrace: Check = async ({ probes: { settings }, host, inventory, planWithin, limitMs }) => {
  // Without logind's answer, what the periods themselves cut is still worth knowing.
  const [allowedMs, pods] = await Promise.all([limitMs().catch(() => Infinity), inventory()]);
  const plan = await planWithin(allowedMs);
  const planned = plan.stages.flatMap((stage) => stage.pods);
  const cut = planned.filter((entry) => shortfallMs(entry) > 0).sort((a, b) => shortfallMs(b) - shortfallMs(a));
  if (cut.length === 0) return pass(`No grace is cut among ${counted(planned.length, "pod")}.`);

  const names = cut.map(({ pod, graceMs }) => `${podName(pod)} (${seconds(graceMs)} of ${seconds(pod.graceMs ?? 0)})`);
  return warn(
    `If earlier pods use all their time, the grace is cut for ${cut.length} of ${counted(planned.length, "pod")}: ${someOf(names)}.`,
    ...(plan.windowMs < plan.budgetMs ? ['Raise logind\'s limit, as "logind-limit" says.'] : []),
    ...adviceFor(plan).flatMap(({ message, command }) => [printable(message), toPaste(...command.split("\n"))]),
    ...longerPeriods(findRemedy(pods, settings, await host()).settings),
  );
};

function longerPeriods(keys: object | null): string[] {
  const lower = "Lower terminationGracePeriodSeconds where a pod needs less";
  if (keys === null) return [`${lower}: no period may be that long.`];
  if (Object.keys(keys).length === 0) return [];
  return [`${lower}, or allow more time.`, configure(...stringify(keys).trimEnd().split("\n"))];
}
