import { systemClock } from "../base/clock.ts";
import { formatDuration } from "../base/duration.ts";
import { VERSION } from "../base/version.ts";
import { ConfigError } from "../config/errors.ts";
import { loadSettings } from "../config/load.ts";
import type { Settings } from "../config/settings.ts";
import { budgetMs } from "../plan/budget.ts";
import type { ClusterView } from "../plan/in-place.ts";
import { planShutdown } from "../plan/plan.ts";
import type { Site } from "../plan/policy.ts";
import { examplePods } from "../preview/example.ts";
import type { PodList } from "../preview/pod-list.ts";
import { readPodFile } from "../preview/read-input.ts";
import { findRemedy, renderRemedy } from "../report/plan/remedy.ts";
import { renderPlan } from "../report/plan/render.ts";
import { viewOfPlan } from "../report/plan/view.ts";
import { printable } from "../text/printable.ts";
import { counted, wrap } from "../text/words.ts";
import type { FoundVolume } from "../volumes/find-volumes.ts";
import { findStuck } from "../volumes/stuck.ts";
import { type CommonOptions, printJson } from "./options.ts";
import { requireRoot } from "./root.ts";
import { exitWith, printLines, terminalStyle } from "./terminal.ts";

export interface PlanOptions extends CommonOptions {
  readonly pods?: string;
  readonly example?: boolean;
  readonly limit?: number;
  readonly strict?: boolean;
}

interface Subject extends PodList {
  readonly source: "node" | "file" | "example";
  readonly site: Site;
  readonly limitMs: number | undefined;
  readonly cluster?: ClusterView;
  readonly volumes?: readonly FoundVolume[];
}

const ELSEWHERE = "give it the pods with --pods FILE, or try --example";

export async function plan(options: PlanOptions): Promise<never> {
  const { settings } = loadSettings(options);
  const subject = await findSubject(settings, options);
  const { source, node, pods, volumes = [], site, limitMs, cluster } = subject;
  const stuck = findStuck(pods, volumes).map(({ description }) => `A shutdown cannot release ${description}.`);
  const notes = [...subject.notes, ...stuck];
  const view = viewOfPlan(planShutdown(pods, settings, site, limitMs ?? Infinity, cluster), limitMs);
  const remedy = view.cutPods > 0 ? findRemedy(pods, settings, site) : null;

  if (options.output === "json") {
    printJson({ source, node: node ?? null, notes, ...view, remedy });
  } else {
    const style = terminalStyle();
    const where = source === "example" ? "a sample node" : printable(node ?? "a node");
    printLines([
      style.paint("bold", `A shutdown of ${where}, with ${counted(pods.length, "pod")}`),
      ...notes.flatMap((note) => wrap(printable(note), style.columns).map((line) => style.paint("warn", line))),
      "",
      ...renderPlan(view, style),
      ...(remedy ? ["", ...renderRemedy(remedy, view.limitMs, style)] : []),
    ]);
  }
  if (options.strict && remedy) throw new Error(`--strict: the grace of ${counted(view.cutPods, "pod")} is cut`);
  return exitWith(0);
}

async function findSubject(settings: Settings, { pods, example, limit }: PlanOptions): Promise<Subject> {
  const site = { kubeletRootDir: settings.host.kubeletRootDir ?? "/var/lib/kubelet" };
  if (example) return { source: "example", node: undefined, pods: examplePods(site), notes: [], site, limitMs: limit };
  if (pods === undefined) return onThisNode(settings, limit);
  return { source: "file", ...(await readPodFile(pods, settings.host.nodeName)), site, limitMs: limit };
}

async function onThisNode(settings: Settings, givenLimitMs: number | undefined): Promise<Subject> {
  requireRoot("plan", `run it with sudo, ${ELSEWHERE}`);
  const { readThisNode } = await import("../preview/this-node.ts");
  const found = await readThisNode(settings, `kubelet-shutdown-agent/${VERSION}`, systemClock).catch(
    (cause: unknown) => {
      if (cause instanceof ConfigError) throw cause;
      throw new Error(`this host cannot be read as a node (elsewhere, ${ELSEWHERE})`, { cause });
    },
  );
  const { observeOnly, manageLogindLimit } = settings;
  // An observer does not raise logind's limit, and reports the plan for the one that it would have set.
  const limitMs = givenLimitMs ?? (observeOnly && manageLogindLimit ? undefined : found.limitMs);
  const notes = [...found.notes];
  if (observeOnly) notes.push("observeOnly is set, so the agent would only report this plan.");
  else if (givenLimitMs === undefined && manageLogindLimit && found.limitMs < budgetMs(settings)) {
    const budget = formatDuration(budgetMs(settings));
    notes.push(`An agent that starts with these settings tries to raise logind's limit; --limit ${budget} shows that.`);
  }
  return { ...found, source: "node", limitMs, notes };
}
