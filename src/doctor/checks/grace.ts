import { stagedPods } from "../../plan/plan.ts";
import { adviceFor } from "../../report/plan/advice.ts";
import { cutsOf, describeCuts } from "../../report/plan/cuts.ts";
import { explain, yamlOf } from "../../report/plan/explain.ts";
import { recommend } from "../../report/plan/recommendation.ts";
import { printable } from "../../text/printable.ts";
import { pass, toPaste, warn } from "../check.ts";
import type { Check } from "../evidence.ts";
import { configure } from "../remedies.ts";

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
  const cuts = cutsOf(plan);
  const facts = describeCuts(cuts, stagedPods(plan).length);
  const suggestion = recommend(pods, probes.settings, await host(), { reports, batteryMs });
  if (cuts.length === 0 && !suggestion.isShortOfMeasured) return pass(facts);

  return warn(
    cuts.length > 0 ? facts : "Pods or volumes may get less time than this node's reports show that they need.",
    ...(plan.windowMs < plan.budgetMs
      ? ['First fix "logind-limit": logind allows less time than the agent needs.']
      : []),
    ...adviceFor(plan).flatMap(({ message, command }) => [printable(message), toPaste(...command.split("\n"))]),
    ...explain(suggestion),
    ...(Object.keys(suggestion.settings).length > 0 ? [configure(...yamlOf(suggestion.settings))] : []),
  );
};
