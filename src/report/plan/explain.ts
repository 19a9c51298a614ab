/** A recommendation in words, the same for every command. */
import { stringify } from "yaml";
import { formatDuration } from "../../base/duration.ts";
import { printable } from "../../text/printable.ts";
import type { Style } from "../../text/style.ts";
import { seconds, someOf, wrap } from "../../text/words.ts";
import { CEILING_MS, type PodBasis, type Recommendation } from "./recommendation.ts";

const NAMED_PODS = 3;

/** The first sentence gives the budget, and the others say why. They are printable. */
export function explain(recommendation: Recommendation): string[] {
  const { volumesTookMs } = recommendation;
  return [
    headline(recommendation),
    ...podSentences(recommendation),
    ...(volumesTookMs === null ? [] : [`Releasing the volumes took ${seconds(volumesTookMs)}.`]),
    ...boundSentences(recommendation),
  ].map(printable);
}

function headline({ settings, budgetMs, presentBudgetMs, batteryMs }: Recommendation): string {
  const fit = batteryMs !== null && budgetMs <= batteryMs ? `, within the battery's ${seconds(batteryMs)}` : "";
  const present =
    Object.keys(settings).length > 0 ? `it is now ${formatDuration(presentBudgetMs)}` : "no setting needs to change";
  return `Suggested budget: ${formatDuration(budgetMs)}${fit}; ${present}.`;
}

function podSentences({ pods, settings }: Recommendation): string[] {
  const verb = Object.keys(settings).length > 0 ? "would get" : "gets";
  const gets = ({ graceMs, wantedGraceMs }: PodBasis): string =>
    `${verb} ${seconds(graceMs)}${wantedGraceMs === null ? "" : ` of ${seconds(wantedGraceMs)}`}`;
  const sentence = (lead: string, some: readonly PodBasis[], detail: (pod: PodBasis) => string, end = ""): string[] => {
    const names = some.map((pod) => `${pod.pod} (${detail(pod)})`);
    return some.length > 0 ? [`${lead}: ${someOf(names, NAMED_PODS)}.${end}`] : [];
  };
  const withBasis = (wanted: PodBasis["basis"]): PodBasis[] => pods.filter(({ basis }) => basis === wanted);
  const hadAll = ({ seenMs, wantedGraceMs }: PodBasis): boolean => (seenMs ?? 0) >= (wantedGraceMs ?? Infinity);
  const seen = ({ seenMs }: PodBasis): string => seconds(seenMs ?? 0);
  return [
    ...sentence("Measured", withBasis("measured"), (pod) => `took ${seen(pod)}, ${gets(pod)}`),
    ...sentence(
      "Killed last time, and may need more",
      withBasis("killed").filter((pod) => !hadAll(pod)),
      (pod) => `had ${seen(pod)}, ${gets(pod)}`,
      " Check that each reacts to SIGTERM.",
    ),
    ...sentence(
      "Killed after all the time that they ask for",
      withBasis("killed").filter(hadAll),
      seen,
      " A longer budget does not help: make each exit on SIGTERM, or raise its terminationGracePeriodSeconds.",
    ),
    ...sentence("Not measured", withBasis("unmeasured"), gets, " Run a drill to measure what they need."),
  ];
}

/** What has kept the budget from giving more, and what to do about the graces that stay cut. */
function boundSentences({ pods, budgetMs, batteryMs, coversMeasured }: Recommendation): string[] {
  if (batteryMs !== null && budgetMs > batteryMs)
    return [`No shutdown fits into the battery's ${seconds(batteryMs)}. Have the UPS begin the shutdown earlier.`];
  const cut = pods.filter(({ graceMs, wantedGraceMs }) => graceMs < (wantedGraceMs ?? 0));
  const isGuess = cut.some(({ basis }) => basis !== "measured");
  const ceiling =
    `For pods that were not measured, the suggestion stops at ${seconds(CEILING_MS)}. If the host can wait longer, ` +
    "give that time to plan --within.";
  return [
    isGuess && batteryMs === null && ceiling,
    !coversMeasured &&
      batteryMs !== null &&
      "The battery does not last as long as the pods took. Have the UPS begin the shutdown earlier.",
    cut.length > 0 &&
      "If a pod needs no more than it gets, lower its terminationGracePeriodSeconds to end the warning.",
  ].filter((sentence) => sentence !== false);
}

export function yamlOf(keys: object): string[] {
  return stringify(keys).trimEnd().split("\n");
}

/** `limitMs` is logind's, if it is known. */
export function renderRecommendation(recommendation: Recommendation, limitMs: number | null, style: Style): string[] {
  const prose = (text: string): string[] => wrap(text, style.columns);
  const { settings, budgetMs } = recommendation;
  const [first = "", ...reasons] = explain(recommendation);
  const raise =
    `Raise logind's limit (InhibitDelayMaxSec) to ${formatDuration(budgetMs)}. The agent does that when it starts, unless ` +
    "manageLogindLimit is off or another file overrides it (see systemd-analyze cat-config systemd/logind.conf).";
  const keys = ["Set these keys in the configuration of every node:", ...yamlOf(settings).map((line) => `  ${line}`)];
  return [
    ...prose(first).map((line) => style.paint("bold", line)),
    ...reasons.flatMap(prose),
    ...(Object.keys(settings).length > 0 ? keys : []),
    ...(limitMs !== null && limitMs < budgetMs ? prose(raise) : []),
  ];
}
