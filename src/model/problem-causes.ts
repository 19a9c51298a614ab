/**
 * Which problems have one cause. A stored problem is only a step and a sentence, also in the reports of earlier
 * releases, so the cause is read from the sentence.
 */
import { groupBy } from "../plan/group.ts";
import { counted } from "../text/words.ts";
import type { Problem } from "./report.ts";

export interface ProblemGroup {
  /** The step of the first problem, or API_AWAY. */
  readonly step: string;
  /** What was being done, in plain words. */
  readonly title: string;
  /** Never empty. */
  readonly problems: readonly Problem[];
  /** Each once, as namespace/name. */
  readonly pods: readonly string[];
  readonly volumes: readonly string[];
  /** What they all say. It may hold anything. */
  readonly message: string;
}

export const API_AWAY = "API";

const STEP_TITLES = new Map([
  ["fence", "stopping the kubelet"],
  ["inventory", "listing the pods"],
  ["withdraw", "removal from Services"],
  ["status", "final pod status"],
  ["preStop", "preStop hook"],
  ["host-hook", "hook"],
  ["sandbox", "pod network teardown"],
  ["rerun", "interrupted Job"],
  ["delete", "pod deletion"],
  ["volumesInUse", "volume list of the node"],
  ["peers", "other nodes"],
  ["state", "saving progress"],
  ["declaration", "poweroff options"],
  ["return", "return to service"],
]);

const REQUEST = /\b(?:GET|POST|PATCH|DELETE) \/\S*: /g;
const NO_ANSWER = "the API did not answer in time";
/** With an HTTP status the API did answer, and what it said is a cause of its own. */
const UNANSWERED = new RegExp(`^unconfirmed: (?:${NO_ANSWER}$|${REQUEST.source}(?!\\d{3} ))`);
const VOLUMES = /^([^\s,]+(?:, [^\s,]+)*) (?=stays in use: |was still attached )/;

const DURATION = /(?<![\w.-])(?:\d+(?:\.\d+)?(?:ms|h|m|s))+(?![\w-])/;
const CONTAINERS = /(?<=^containers? )[^\s,:]+(?:, [^\s,:]+)*/;
const PLACE = /(?:\bhttps?:\/|(?<![\w/.:-]))\/[^\s"]*[^\s":;,]/;
const ID = /\b(?:[0-9a-f]{12,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b/;
const ADDRESS = /\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?/;
/** Stands for the problem's own pod. No message holds it, as `partsOf` takes it out first. */
const OWN_POD = /\0/;
const DETAIL = new RegExp(`(${[CONTAINERS, PLACE, ID, ADDRESS, DURATION, OWN_POD].map((r) => r.source).join("|")})`);

/** Equal for problems that differ only in a name, an address, an id or a time. */
export function causeOf(problem: Problem): string {
  if (UNANSWERED.test(problem.message)) return API_AWAY;
  return JSON.stringify([problem.step, ...partsOf(problem).filter((_, at) => at % 2 === 0)]);
}

/** In the order in which each cause first appeared. */
export function groupProblems(problems: readonly Problem[]): ProblemGroup[] {
  return [...groupBy(problems, causeOf)].map(([cause, alike]) => {
    const step = cause === API_AWAY ? API_AWAY : alike[0].step;
    const volumes = alike.length > 1 ? distinct(alike.flatMap(volumesOf)) : [];
    return {
      step,
      title: titleOf(step),
      problems: alike,
      pods: distinct(alike.flatMap(({ pod }) => pod ?? [])),
      volumes,
      message: cause === API_AWAY ? describeAbsence(alike) : sharedMessage(alike, volumes),
    };
  });
}

function titleOf(step: string): string {
  return STEP_TITLES.get(step) ?? step;
}

function volumesOf({ message }: Problem): string[] {
  return VOLUMES.exec(message)?.[1]?.split(", ") ?? [];
}

/** The words that tell the cause are at the even places, and the details between them at the odd ones. */
function partsOf({ pod, message }: Problem): string[] {
  const names = pod === undefined ? [] : [pod, `"${pod.slice(pod.indexOf("/") + 1)}"`];
  const text = message.replaceAll("\0", "\\u0000").replace(VOLUMES, "").replace(REQUEST, "");
  return names.reduce((rest, name) => rest.replaceAll(name, "\0"), text).split(DETAIL);
}

function sharedMessage([first, ...others]: readonly [Problem, ...Problem[]], volumes: readonly string[]): string {
  if (others.length === 0) return explainWrite(first.message);
  const rest = others.map(partsOf);
  const parts = partsOf(first);
  const text = parts.map((part, at) => {
    const variants = distinct([part, ...rest.map((other) => other[at] ?? part)]);
    const areContainers = at === 1 && /^containers? $/.test(parts[0] ?? "");
    if (areContainers) return variants.join(" or ");
    return variants.length === 1 && !OWN_POD.test(part) ? part : "…";
  });
  const subject = volumes.length > 1 ? "each " : volumes.length === 1 ? "it " : "";
  return subject + explainWrite(text.join(""));
}

function explainWrite(message: string): string {
  return message.replace(/^refused: /, "the API refused it: ").replace(/^unconfirmed: /, "it did not get through: ");
}

function describeAbsence(problems: readonly Problem[]): string {
  const steps = distinct(problems.map(({ step }) => titleOf(step)));
  const errors = distinct(problems.map(({ message }) => message.replace(UNANSWERED, ""))).filter(Boolean);
  const why = errors.length > 0 ? ` (${errors.join("; ")})` : "";
  return `no answer${why}, so ${counted(problems.length, "update")} may be missing: ${steps.join(", ")}`;
}

function distinct(texts: readonly string[]): string[] {
  return [...new Set(texts)];
}
