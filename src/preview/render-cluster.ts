/** As long for a thousand nodes as for five. */
import { sum } from "../plan/budget.ts";
import { groupBy } from "../plan/group.ts";
import { deepestFirst, nameCut } from "../report/plan/cuts.ts";
import { explainWindow } from "../report/plan/render.ts";
import { printable } from "../text/printable.ts";
import type { Style } from "../text/style.ts";
import { counted, seconds, someOf, wrap } from "../text/words.ts";
import type { ClusterPlanView, Overtaking, StepView } from "./cluster-view.ts";

const NAMED = 3;
const SHOWN_BUDGETS = 3;

export function renderCluster(view: ClusterPlanView, style: Style): string[] {
  const prose = (text: string): string[] => wrap(printable(text), style.columns);
  const warning = (text: string): string[] => prose(text).map((line) => style.paint("warn", line));
  return [
    [...view.steps.flatMap((step) => stepLines(step, view, style)), ...prose(holdSentence(view))],
    view.overtaking.map(overtakingSentence).flatMap(warning),
    [...fateSentences(view).flatMap(prose), ...cutSentences(view).flatMap(warning)],
    timeSentences(view).flatMap(prose),
    prose("Add --node-name for one node's pods. For a suggested budget, run plan on a node."),
  ]
    .filter((lines) => lines.length > 0)
    .flatMap((lines, index) => (index > 0 ? ["", ...lines] : lines));
}

function stepLines(step: StepView, view: ClusterPlanView, style: Style): string[] {
  const { waitsFor, pods, nodes, latestStartMs, latestEndMs } = step;
  const awaited = waitsFor
    ? `waits for ${waitsFor.step} on ${nameNodes(waitsFor.nodes, view)}`
    : "waits for every node to begin and cordon";
  const times = `begins by ${seconds(latestStartMs)}, ends by ${seconds(latestEndMs)}`;
  const details = [awaited, `stops ${counted(pods, "pod")} on ${nameNodes(nodes, view)}`];
  return [
    `${style.paint("accent", step.step)}: ${times}`,
    ...details.flatMap((text) => wrap(printable(text), style.columns - 2)).map((line) => `  ${line}`),
  ];
}

function nameNodes(names: readonly string[], { nodes }: ClusterPlanView): string {
  return names.length === nodes.length && names.length > NAMED ? `all ${names.length} nodes` : someOf(names, NAMED);
}

function holdSentence({ steps }: ClusterPlanView): string {
  if (steps.length === 0) return "No node has a pod to stop.";
  return "No host goes down before the others have only static pods left, or its own time is up.";
}

function overtakingSentence({ tier, nodes, aheadOf }: Overtaking): string {
  return (
    `The order may break: ${tier} on ${someOf(nodes, NAMED)} may have to stop without waiting for ` +
    `${someOf(aheadOf, NAMED)}. Give all nodes the same grace periods.`
  );
}

function fateSentences({ nodes }: ClusterPlanView): string[] {
  const listed = (lead: string, names: readonly string[]): string[] =>
    names.length > 0 ? [`${lead}: ${counted(names.length, "pod")} (${someOf(names, NAMED)}).`] : [];
  return [
    `Start again on the same node after the boot: ${counted(sum(nodes.map((node) => node.podsInPlace)), "pod")}.`,
    ...listed(
      "May return on another node, as their Longhorn volumes must detach",
      nodes.flatMap((node) => node.podsThatMayMove),
    ),
    ...listed(
      "Do not start again, as they lack restartPolicy: Always or are being deleted",
      nodes.flatMap((node) => node.podsThatEnd),
    ),
  ];
}

function cutSentences({ nodes }: ClusterPlanView): string[] {
  const names = nodes
    .flatMap(({ name, cut }) => cut.map((entry) => ({ ...entry, pod: `${entry.pod} on ${name}` })))
    .sort(deepestFirst)
    .map(nameCut);
  if (names.length === 0) return [];
  return [`${counted(names.length, "pod")} may get less time than asked for: ${someOf(names, NAMED)}.`];
}

function timeSentences(view: ClusterPlanView): string[] {
  const { nodes, worstCaseMs, deadlineMs, limitMs, withinMs } = view;
  const byBudget = groupBy(nodes, ({ budgetMs }) => budgetMs);
  const groups = [...byBudget.values()].sort((a, b) => b.length - a.length);
  const budgets = groups.slice(0, SHOWN_BUDGETS).map((group) => {
    const names = group.map(({ name }) => name);
    const words = explainWindow({ ...group[0], limitMs, withinMs }).join(" ");
    return groups.length > 1 ? `On ${nameNodes(names, view)}: ${words}` : words;
  });
  const rest = groups.length - SHOWN_BUDGETS;
  return [
    `Worst case: ${seconds(worstCaseMs)}. Even if something hangs, no node delays its power-off by more than ${seconds(deadlineMs)}.`,
    ...budgets,
    ...(rest > 0 ? [`There ${rest > 1 ? "are" : "is"} ${counted(rest, "more budget")}; -o json has each node's.`] : []),
  ];
}
