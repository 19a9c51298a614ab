import { podName } from "../../plan/pod.ts";
import type { Style } from "../../text/style.ts";
import type { Column } from "../../text/table.ts";
import { counted, seconds, wrap } from "../../text/words.ts";
import { renderAdvice } from "./advice.ts";
import { renderHints } from "./hints.ts";
import { renderHooks } from "./hooks.ts";
import { type PodRow, podTable } from "./pod-table.ts";
import type { IdlePodView, PlanView, PodView, StageView } from "./view.ts";

const COLUMNS: readonly (Column | string)[] = [
  "POD",
  { title: "START", alignRight: true },
  { title: "WANTS", alignRight: true },
  "GETS",
];
const ACTIONS: Readonly<Record<IdlePodView["action"], string>> = {
  reject: "rejected",
  leave: "left",
  delete: "deleted",
};

/** Tells only of the stages that the view holds, so it also suits the part of a plan that a drill runs. */
export function renderPlan(view: PlanView, style: Style): string[] {
  const prose = (sentences: readonly string[]): string[] => sentences.flatMap((text) => wrap(text, style.columns));
  // A drill's view comes from the running agent, which may be of an older version.
  const { hooks = [], hints = [], advice = [] } = view;
  const suggestions = [...renderHints(hints, style), ...advice.map((one) => renderAdvice(one, style))];
  return [
    stageLines(view, style),
    idleLines(view, style),
    prose(legend(view)),
    renderHooks(hooks, style),
    prose(timing(view)),
    ...suggestions,
  ]
    .filter((lines) => lines.length > 0)
    .flatMap((lines, index) => (index > 0 ? ["", ...lines] : lines));
}

function stageLines(view: PlanView, style: Style): string[] {
  const rows = view.stages.flatMap((stage) => stage.pods.map((pod) => rowOf(stage, pod)));
  const [titles = [], ...pods] = podTable(COLUMNS, rows, style);
  return [
    ...(rows.length > 0 ? titles : []),
    ...view.stages.flatMap((stage) => [heading(stage, view, style), ...pods.splice(0, stage.pods.length).flat()]),
  ];
}

function heading(stage: StageView, view: PlanView, style: Style): string {
  const { tier, priority, part, periodMs, latestEndMs, pods } = stage;
  const name = [tier, priority === null ? part : `priority ${priority}`].filter(Boolean).join(", ");
  const time = `has ${seconds(periodMs)}, ends by ${seconds(latestEndMs)}`;
  if (tier === "volumes" && view.podsWithVolumes > 0) {
    return `${style.paint("accent", name)}: unmounts the volumes of ${counted(view.podsWithVolumes, "pod")}; ${time}`;
  }
  if (pods.length === 0) return style.paint("dim", `${name}: ${tier === "volumes" ? "none to unmount" : "no pods"}`);
  return `${style.paint("accent", name)}: ${time}`;
}

function rowOf({ latestStartMs }: StageView, pod: PodView): PodRow {
  const [least, most] = [seconds(pod.graceMs), seconds(pod.bestGraceMs)];
  const gets = least === most ? least : `${least.slice(0, -1)}-${most}`;
  return {
    name: podName(pod),
    cells: [
      seconds(latestStartMs),
      pod.wantedGraceMs === null ? "?" : seconds(pod.wantedGraceMs),
      pod.cut ? { text: `${gets}*`, tone: "warn" } : gets,
    ],
    reason: pod.restartInPlace ? `${pod.reason}; restarts in place: ${pod.restartInPlace}` : pod.reason,
  };
}

function idleLines({ idlePods }: PlanView, style: Style): string[] {
  if (idlePods.length === 0) return [];
  const rows = idlePods.map(({ namespace, name, action, reason }) => ({
    name: `${namespace}/${name}`,
    cells: [ACTIONS[action]],
    reason,
  }));
  return podTable(["POD WITH NOTHING TO STOP", "IS"], rows, style).flat();
}

function legend({ stages, cutPods }: PlanView): string[] {
  const pods = stages.flatMap((stage) => stage.pods);
  if (pods.length === 0) return [];
  const mayInherit = pods.some(({ graceMs, bestGraceMs }) => bestGraceMs > graceMs);
  const deleted = pods.filter(({ withdrawal }) => withdrawal === "delete").length;
  const inPlace = pods.filter(({ restartInPlace }) => restartInPlace).length;
  return [
    "WANTS is the pod's terminationGracePeriodSeconds. START and GETS assume that earlier pods use all their time." +
      (mayInherit ? " If they stop sooner, a pod gets up to the top of its range." : ""),
    ...(cutPods > 0
      ? [`* May get less time than it asks for, and is killed if it still runs then (${counted(cutPods, "pod")}).`]
      : []),
    ...(deleted > 0 ? [`Deleted, so that replacements start at once: ${counted(deleted, "stateless replica")}.`] : []),
    ...(inPlace > 0
      ? [`Restart in place (not replaced, but started again on this node): ${counted(inPlace, "pod")}.`]
      : []),
  ];
}

function timing(view: PlanView): string[] {
  const { worstCaseMs, reserveMs } = view;
  return [
    `Worst case: ${seconds(worstCaseMs)}, including ${seconds(reserveMs)} to stop the kubelet and update the API.`,
    ...explainWindow(view),
  ];
}

type Window = Pick<PlanView, "budgetMs" | "limitMs" | "withinMs" | "joinMs" | "scale">;

/** What bounds the plan, and what that does to the tiers. An older agent's view lacks `withinMs` and `joinMs`. */
export function explainWindow({ budgetMs, limitMs, withinMs = null, joinMs = 0, scale }: Window): string[] {
  const budget = `the configured ${seconds(budgetMs)} budget`;
  const bounds = [
    ...(withinMs === null ? [] : [{ ms: withinMs, name: `--within ${seconds(withinMs)}` }]),
    ...(limitMs === null ? [] : [{ ms: limitMs, name: `logind's limit of ${seconds(limitMs)}` }]),
  ];
  const [lowest] = bounds.sort((a, b) => a.ms - b.ms);
  const isBelow = lowest !== undefined && lowest.ms < budgetMs;
  const bound = lowest
    ? `${lowest.name} ${isBelow ? "is below" : "covers"} ${budget}`
    : `This assumes that logind delays the shutdown for ${budget}, as the agent asks it to`;
  const share = `only ${Math.floor(scale * 100)}% of the configured time`;
  if (joinMs > 0) {
    const join = `Up to ${seconds(joinMs)} go to waiting for the other nodes to begin, so the pods get ${share}.`;
    return [`${bound}.`, join];
  }
  if (!isBelow) return [`${bound}.`];
  return [
    scale < 1 ? `${bound}, so the pods get ${share}.` : `${bound}, but skipping the empty tiers makes up for that.`,
  ];
}
