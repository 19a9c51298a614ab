import { systemClock } from "../base/clock.ts";
import { formatDuration } from "../base/duration.ts";
import { USER_AGENT } from "../base/version.ts";
import { ConfigError } from "../config/errors.ts";
import { loadSettings } from "../config/load.ts";
import type { Settings } from "../config/settings.ts";
import { budgetMs } from "../plan/budget.ts";
import { type ApiTie, foldersOf } from "../plan/distributions.ts";
import type { Site } from "../plan/policy.ts";
import { examplePods } from "../preview/example.ts";
import { type NodeSubject, previewNode } from "../preview/node-plan.ts";
import type { PodList } from "../preview/pod-list.ts";
import { describeBothProspects, prospectOf } from "../preview/prospect.ts";
import { readPodFile } from "../preview/read-input.ts";
import { renderRecommendation } from "../report/plan/explain.ts";
import { renderPlan } from "../report/plan/render.ts";
import { counted } from "../text/words.ts";
import type { FoundVolume } from "../volumes/find-volumes.ts";
import { findStuck } from "../volumes/stuck.ts";
import { printData } from "./options.ts";
import { endPlan, headLines, type PlanOptions } from "./plan-output.ts";
import { requireRoot } from "./root.ts";
import { printLines, terminalStyle } from "./terminal.ts";

interface Subject extends PodList, NodeSubject {
  readonly source: "node" | "file" | "example";
  readonly volumes?: readonly FoundVolume[];
  readonly apiTie?: ApiTie;
}

const ELSEWHERE = "give it the pods with --pods FILE, or try --example";

export async function plan(options: PlanOptions): Promise<never> {
  if (options.within === 0)
    throw new ConfigError("--within: 0s leaves no time at all; write how long the battery lasts, as in 60s");
  if (options.context !== undefined && (!options.cluster || options.pods !== undefined))
    throw new ConfigError("--context is only for --cluster without --pods; leave it out");
  const { settings } = loadSettings(options);
  const site = { kubeletRootDir: settings.host.kubeletRootDir ?? foldersOf(settings.host.distribution).kubeletRootDir };
  if (options.cluster) return (await import("./plan-cluster.ts")).planCluster(settings, site, options);

  const subject = await findSubject(settings, site, options);
  const { source, node, pods, volumes = [] } = subject;
  const stuck = findStuck(pods, volumes).map(({ description }) => `A shutdown cannot release ${description}.`);
  const distribution = prospectOf(settings.host.distribution, subject.apiTie);
  const notes = [...describeBothProspects(distribution), ...subject.notes, ...stuck];
  const { view, remedy } = previewNode({ ...subject, withinMs: options.within }, settings);

  if (options.output !== "text") {
    printData(options.output, { source, node: node ?? null, distribution, notes, ...view, remedy });
  } else {
    const style = terminalStyle();
    const where = source === "example" ? "a sample node" : (node ?? "a node");
    printLines([
      ...headLines(`A shutdown of ${where}, with ${counted(pods.length, "pod")}`, notes, style),
      ...renderPlan(view, style),
      ...(remedy ? ["", ...renderRecommendation(remedy, view.limitMs, style)] : []),
    ]);
  }
  return endPlan(options, view.cutPods);
}

async function findSubject(settings: Settings, site: Site, { pods, example, limit }: PlanOptions): Promise<Subject> {
  if (example) return { source: "example", node: undefined, pods: examplePods(site), notes: [], site, limitMs: limit };
  if (pods === undefined) return onThisNode(settings, limit);
  return { source: "file", ...(await readPodFile(pods, settings.host.nodeName)), site, limitMs: limit };
}

async function onThisNode(settings: Settings, givenLimitMs: number | undefined): Promise<Subject> {
  requireRoot("plan", `run it with sudo, ${ELSEWHERE}`);
  const { readThisNode } = await import("../preview/this-node.ts");
  const { readBatteryMs } = await import("../doctor/ups/this-host.ts");
  const battery = readBatteryMs(settings, systemClock);
  const found = await readThisNode(settings, USER_AGENT, systemClock).catch((cause: unknown) => {
    if (cause instanceof ConfigError) throw cause;
    throw new Error(`this host cannot be inspected as a Kubernetes node (on a workstation, ${ELSEWHERE})`, { cause });
  });
  const { observeOnly, manageLogindLimit } = settings;
  // An observer does not raise logind's limit, and reports the plan for the one that it would have set.
  const limitMs = givenLimitMs ?? (observeOnly && manageLogindLimit ? undefined : found.limitMs);
  const notes = [...found.notes];
  if (observeOnly) notes.push("observeOnly is set, so the agent would only report this plan.");
  else if (givenLimitMs === undefined && manageLogindLimit && found.limitMs < budgetMs(settings)) {
    const budget = formatDuration(budgetMs(settings));
    notes.push(
      `An agent that starts with these settings tries to raise logind's limit; add --limit ${budget} to see the plan then.`,
    );
  }
  return { ...found, source: "node", limitMs, notes, batteryMs: await battery };
}
