import { isDeepStrictEqual } from "node:util";
import { causeOf, groupProblems } from "../model/problem-causes.ts";
import type { HookReport, PodReport, Problem, StageReport, VolumeReport } from "../model/report.ts";
import { wasKilled } from "../model/summary.ts";
import { stageName } from "../plan/plan.ts";
import { podName } from "../plan/pod.ts";
import { resultOfHook } from "../report/render/hooks.ts";
import { printable } from "../text/printable.ts";
import type { Style, Tone } from "../text/style.ts";
import { counted, seconds, someOf } from "../text/words.ts";
import type { DrillProgress } from "./protocol.ts";

interface Remark {
  readonly subject: string;
  readonly text: string;
  readonly tone?: Tone;
  readonly isDetail?: boolean;
}

/** Turns a drill's progress into lines. The agent repeats itself, as each message holds all that is known of its subject. */
export class Commentary {
  readonly #style: Style;
  readonly #said = new Set<string>();
  readonly #stopping = new Map<string, string>();
  readonly #firstOfCause = new Map<string, Problem>();
  #phase = "stopping the kubelet";

  constructor(style: Style) {
    this.#style = style;
  }

  /** What the drill is waiting for at this moment. */
  get waitingFor(): string {
    const names = [...this.#stopping.values()];
    return printable(names.length > 0 ? `waiting for ${counted(names.length, "pod")}: ${someOf(names)}` : this.#phase);
  }

  linesFor(progress: DrillProgress, elapsedMs: number): string[] {
    const remark = this.#remarkOn(progress);
    const key = JSON.stringify(remark);
    if (!remark || this.#said.has(key)) return [];
    this.#said.add(key);
    const { subject, text, tone, isDetail } = remark;
    const head = isDetail ? `  ${printable(subject)}` : this.#style.paint("accent", printable(subject));
    const time = this.#style.paint("dim", `${(elapsedMs / 1000).toFixed(1)}s`.padStart(7));
    return [`${time}  ${head}: ${this.#style.paint(tone, printable(text))}`];
  }

  #remarkOn(progress: DrillProgress): Remark | undefined {
    switch (progress.kind) {
      case "begun":
        if (progress.preview.plan.hooks?.some(({ when }) => when === "before-workloads"))
          return {
            subject: "start",
            text: "cordoning the node and running its hooks, then stopping the kubelet; Ctrl-C cancels the drill",
          };
        return { subject: "start", text: "stopping the kubelet; Ctrl-C cancels the drill" };
      case "stage":
        return this.#onStage(progress.report);
      case "pod":
        return this.#onPod(progress.report);
      case "volume":
        return onVolume(progress.report);
      case "host-hook":
        return this.#onHook(progress.report);
      case "problem":
        return this.#onProblem(progress.problem);
      case "hold":
        this.#enter(`holding for ${seconds(progress.holdMs)}`);
        return { subject: "hold", text: `the node stays as it is for ${seconds(progress.holdMs)}` };
      case "return":
        this.#enter("waiting for the node to be back in service");
        return { subject: "return", text: "starting the kubelet, and removing the cordon and taints" };
    }
  }

  #enter(phase: string): void {
    this.#stopping.clear();
    this.#phase = phase;
  }

  /** Only the first of each cause is told in full. */
  #onProblem(problem: Problem): Remark {
    const first = this.#firstOfCause.get(causeOf(problem)) ?? problem;
    this.#firstOfCause.set(causeOf(problem), first);
    const { title, message } = groupProblems([first])[0] ?? { ...first, title: first.step };
    const say = (subject: string, text: string): Remark => ({ subject, text, tone: "warn", isDetail: true });
    if (!isDeepStrictEqual(first, problem)) return say(title, "more of the same; the report at the end lists them");
    return first.pod === undefined ? say(title, message) : say(first.pod, `${title}: ${message}`);
  }

  #onStage(stage: StageReport): Remark | undefined {
    if (stage.startMs === undefined) return undefined;
    const isVolumes = stage.tier === "volumes";
    this.#phase =
      isVolumes && stage.endMs === undefined ? "waiting for volumes" : "waiting for the runtime and the API";
    return { subject: stageName(stage), text: isVolumes ? "releasing" : `stopping ${counted(stage.pods, "pod")}` };
  }

  /** One that goes wrong is told as a problem. */
  #onHook(hook: HookReport): Remark | undefined {
    const subject = `hook ${hook.name}`;
    if (hook.result === "waiting") return undefined;
    this.#phase = hook.result === "running" ? `waiting for the ${subject}` : "waiting for the runtime and the API";
    if (hook.result === "running") return { subject, text: `running, for up to ${seconds(hook.timeoutMs)}` };
    return hook.result === "ok" ? { subject, text: resultOfHook(hook).text, tone: "good" } : undefined;
  }

  #onPod(pod: PodReport): Remark | undefined {
    const say = (text: string, tone?: Tone): Remark => ({ subject: podName(pod), text, tone, isDetail: true });
    if (pod.result === "stopping") this.#stopping.set(pod.uid, podName(pod));
    else this.#stopping.delete(pod.uid);
    const took = seconds((pod.endMs ?? 0) - (pod.startMs ?? 0));
    const codes = (pod.containers ?? []).map(({ exitCode }) => exitCode).join(",");
    switch (pod.result) {
      case "waiting":
        return undefined;
      case "stopping":
        return say(`stopping; it has ${seconds(pod.graceMs ?? 0)} to exit`, "dim");
      case "terminated":
        return wasKilled(pod) ? say(`killed after ${took}`, "bad") : say(`stopped in ${took}, exit ${codes}`, "good");
      case "finished":
        return say("had finished by itself");
      case "rejected":
        return say("rejected");
      case "left":
        return say("left Pending");
    }
  }
}

/** One that is kept is told as a problem. */
function onVolume({ name, result, detachedMs }: VolumeReport): Remark | undefined {
  if (result !== "released") return undefined;
  const text = detachedMs === undefined ? "released" : "detached";
  return { subject: `volume ${name}`, text, tone: "good", isDetail: true };
}
