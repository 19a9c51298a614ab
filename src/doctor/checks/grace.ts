import type { PlannedPod } from "../../plan/plan.ts";
import { podName } from "../../plan/pod.ts";
import { adviceFor } from "../../report/plan/advice.ts";
import { explain, yamlOf } from "../../report/plan/explain.ts";
import { recommend } from "../../report/plan/recommendation.ts";
import { printable } from "../../text/printable.ts";
import { counted, seconds, someOf } from "../../text/words.ts";
import { pass, toPaste, warn } from "../check.ts";
import type { Check } from "../evidence.ts";
import { configure } from "../remedies.ts";

const shortfallMs = ({ pod, graceMs }: PlannedPod): number => (pod.graceMs ?? 0) - graceMs;

export const checkGrace: Check = async (evidence) => {
  const { probes, host, inventory, planWithin, limitMs } = evidence;
  // Without logind's answer, what the periods themselves cut is still worth knowing.
  const [allowedMs, pods, reports, batteryMs] = await Promise.all([
    limitMs().catch(() => Infinity),
    inventory(),
    probes.reports().catch(() => []),
    evidence.batteryMs(),
  ]);
  const plan = await planWithin(allowedMs);
  const planned = plan.stages.flatMap((stage) => stage.pods);
  const cut = planned.filter((entry) => shortfallMs(entry) > 0).sort((a, b) => shortfallMs(b) - shortfallMs(a));
  const suggestion = recommend(pods, probes.settings, await host(), { reports, batteryMs });
  if (cut.length === 0 && !suggestion.isShortOfMeasured)
    return pass(`No grace is cut among ${counted(planned.length, "pod")}.`);

  const names = cut.map(({ pod, graceMs }) => `${podName(pod)} (${seconds(graceMs)} of ${seconds(pod.graceMs ?? 0)})`);
  return warn(
    cut.length > 0
      ? `If earlier pods use all their time, the grace is cut for ${cut.length} of ${counted(planned.length, "pod")}: ${someOf(names)}.`
      : "Pods or volumes may get less time than this node's reports show that they need.",
    ...(plan.windowMs < plan.budgetMs ? ['Raise logind\'s limit, as "logind-limit" says.'] : []),
    ...adviceFor(plan).flatMap(({ message, command }) => [printable(message), toPaste(...command.split("\n"))]),
    ...explain(suggestion),
    ...(Object.keys(suggestion.settings).length > 0 ? [configure(...yamlOf(suggestion.settings))] : []),
  );
};
