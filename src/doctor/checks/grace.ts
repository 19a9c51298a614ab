import { formatDuration } from "../../config/duration.ts";
import type { Settings } from "../../config/settings.ts";
import { sum } from "../../plan/budget.ts";
import type { Plan, PlannedPod, Stage } from "../../plan/plan.ts";
import { podName } from "../../plan/pod.ts";
import { counted, seconds, someOf } from "../../text/words.ts";
import { type Check, pass, warn } from "../check.ts";
import { configure } from "../remedies.ts";

const shortfallMs = ({ pod, graceMs }: PlannedPod): number => Math.max(0, (pod.graceMs ?? 0) - graceMs);
const stageShortfallMs = ({ pods }: Stage): number => Math.max(0, ...pods.map(shortfallMs));

export const checkGrace: Check = async ({ probes: { settings }, planWithin, limitMs }) => {
  // Without logind's answer, what the periods themselves cut is still worth knowing.
  const [plan, unlimited] = await Promise.all([
    limitMs()
      .catch(() => Infinity)
      .then(planWithin),
    planWithin(Infinity),
  ]);
  const planned = plan.stages.flatMap(({ pods }) => pods);
  const cut = planned.filter((entry) => shortfallMs(entry) > 0).sort((a, b) => shortfallMs(b) - shortfallMs(a));
  if (cut.length === 0) return pass(`No grace is cut among ${counted(planned.length, "pod")}.`);

  const names = cut.map(({ pod, graceMs }) => `${podName(pod)} (${seconds(graceMs)} of ${seconds(pod.graceMs ?? 0)})`);
  const lines = longerPeriods(settings, unlimited);
  return warn(
    `If earlier pods use all their time, the grace is cut for ${cut.length} of ${counted(planned.length, "pod")}: ${someOf(names)}.`,
    ...(plan.windowMs < plan.budgetMs ? ['Raise logind\'s limit, as "logind-limit" says.'] : []),
    ...(lines.length > 0
      ? ["Lower terminationGracePeriodSeconds where a pod needs less, or allow more time.", configure(...lines)]
      : []),
  );
};

/** A stage that cuts a pod hands no time on, so lengthening it by its shortfall takes nothing from a later one. */
function longerPeriods({ periods }: Settings, { stages }: Plan): string[] {
  const enoughMs = (stage: Stage): number => Math.ceil((stage.periodMs + stageShortfallMs(stage)) / 1000) * 1000;
  const groups = stages.filter(({ tier }) => tier === "workloads");
  const tiers = stages.filter((stage) => stage.tier !== "workloads" && stageShortfallMs(stage) > 0);
  const groupLines = periods
    ? [
        `shutdownGracePeriod: ${formatDuration(sum(groups.map(enoughMs)))}`,
        `shutdownGracePeriodCriticalPods: ${formatDuration(sum(groups.slice(1).map(enoughMs)))}`,
      ]
    : [
        "shutdownGracePeriodByPodPriority:",
        ...groups.map(
          (group) => `  - { priority: ${group.priority}, shutdownGracePeriodSeconds: ${enoughMs(group) / 1000} }`,
        ),
      ];
  const tierLines = stages
    .filter(({ tier }) => tier !== "workloads")
    .map((stage) => `${stage.tier}: ${formatDuration(enoughMs(stage))}`);
  return [
    ...(groups.some((group) => stageShortfallMs(group) > 0) ? groupLines : []),
    ...(tiers.length > 0 ? [`tierGracePeriods: { ${tierLines.join(", ")} }`] : []),
  ];
}
