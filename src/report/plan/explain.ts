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
    Object.keys(settings).length > 0 ? `it is now ${formatDuration(presentBudgetMs)}` : "keep the periods";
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
      "Killed, so known only to need more",
      withBasis("killed").filter((pod) => !hadAll(pod)),
      (pod) => `had ${seen(pod)}, ${gets(pod)}`,
      " Check that each reacts to SIGTERM.",
    ),
    ...sentence(
      "Killed after all the grace that they ask for",
      withBasis("killed").filter(hadAll),
      seen,
      " No budget helps: make each exit on SIGTERM, or raise its terminationGracePeriodSeconds.",
    ),
    ...sentence("Not measured", withBasis("unmeasured"), gets, " A drill shows what a pod needs."),
  ];
}

/** What has kept the budget from giving more, and what to do about the graces that stay cut. */
function boundSentences({ pods, budgetMs, batteryMs, coversMeasured }: Recommendation): string[] {
  if (batteryMs !== null && budgetMs > batteryMs)
    return [`No periods fit the battery's ${seconds(batteryMs)}. Have the UPS begin the shutdown earlier.`];
  const cut = pods.filter(({ graceMs, wantedGraceMs }) => graceMs < (wantedGraceMs ?? 0));
  const isGuess = cut.some(({ basis }) => basis !== "measured");
  const ceiling =
    `The battery's time is not known, so no more than ${seconds(CEILING_MS)} is suggested for what was not ` +
    "measured; plan --within states another time.";
  return [
    isGuess && batteryMs === null && ceiling,
    !coversMeasured &&
      batteryMs !== null &&
      "The battery is too short for what was measured. Have the UPS begin earlier.",
    cut.length > 0 && "A grace counts as cut until the pod's terminationGracePeriodSeconds is no more than it gets.",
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
    `Raise logind's limit to ${formatDuration(budgetMs)}. The agent does that when it starts, unless ` +
    "manageLogindLimit is off or a later file sets InhibitDelayMaxSec (systemd-analyze cat-config systemd/logind.conf).";
  const keys = ["Set these keys, alike on every node:", ...yamlOf(settings).map((line) => `  ${line}`)];
  return [
    ...prose(first).map((line) => style.paint("bold", line)),
    ...reasons.flatMap(prose),
    ...(Object.keys(settings).length > 0 ? keys : []),
    ...(limitMs !== null && limitMs < budgetMs ? prose(raise) : []),
  ];
}
