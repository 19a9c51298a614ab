/** The summary of its last shutdown that a node carries. A stored format: fields may be added, and none changes its meaning. */
import * as z from "zod";
import { concernsOf, whyDegraded } from "../model/concerns.ts";
import { failedHooks, problemOfHook } from "../model/hook-faults.ts";
import type { Report } from "../model/report.ts";
import { countPods } from "../model/summary.ts";
import { counted, someOf } from "../text/words.ts";

export const SUMMARY_ANNOTATION = "kubelet-shutdown-agent/last-shutdown";
/** Every watcher of nodes gets it with each change of the node. */
export const MOST_SUMMARY_BYTES = 4096;
export const SUMMARY_LISTS = ["killedPods", "keptVolumes", "failedHooks", "problems"] as const;

const MOST_ENTRIES = 50;
const LONGEST_WORD = 64;
/** A namespace and a pod's name fit. */
const LONGEST_NAME = 320;
const LONGEST_SENTENCE = 200;

const clipped = (most: number): z.ZodType<string> => z.string().transform((text) => clip(text, most));
const count = z.int().nonnegative();
const entry = z.object({ name: clipped(LONGEST_NAME), detail: clipped(LONGEST_SENTENCE) });
const entries = z.array(entry).transform((all) => all.slice(0, MOST_ENTRIES));

/** It bounds every value, on the way out as on the way in: anyone who may patch the node can have written one. */
const summarySchema = z.object({
  outcome: clipped(LONGEST_WORD),
  reason: clipped(LONGEST_SENTENCE).optional(),
  trigger: clipped(LONGEST_WORD),
  startedAt: z.iso.datetime().max(LONGEST_WORD),
  durationMs: z.number().nonnegative(),
  bootId: clipped(LONGEST_WORD),
  agentVersion: clipped(LONGEST_WORD),
  declared: z.object({ cluster: z.boolean(), reason: clipped(LONGEST_SENTENCE).optional() }).optional(),
  pods: z.object({ stopped: count, killed: count, rejected: count }),
  killedPods: entries,
  keptVolumes: entries,
  failedHooks: entries,
  problems: entries,
  /** How many each list would have had, were it whole. */
  totals: z.object({ killedPods: count, keptVolumes: count, failedHooks: count, problems: count }),
});

export type ShutdownSummary = Readonly<z.output<typeof summarySchema>>;
/** What `report -o json` prints of a summary, and so also what a saved file may hold. */
export type NodeSummary = { readonly isSummary: true; readonly node: string } & ShutdownSummary;
export type SummaryList = (typeof SUMMARY_LISTS)[number];
type Entry = z.output<typeof entry>;

/** Undefined if it is damaged. */
function readSummary(value: unknown): ShutdownSummary | undefined {
  return summarySchema.safeParse(value).data;
}

export function parseSummary(text: string): ShutdownSummary | undefined {
  try {
    return readSummary(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** The annotation's text, of at most MOST_SUMMARY_BYTES. The list that takes the most room gives way first. */
export function summarise(report: Report): string | undefined {
  const lists = listsOf(report);
  const totals = Object.fromEntries(SUMMARY_LISTS.map((list) => [list, lists[list].length]));
  const summary = readSummary({ ...report, reason: whyDegraded(report), pods: countPods(report), ...lists, totals });
  if (!summary) return undefined;
  const sizes = SUMMARY_LISTS.map((list) => ({ kept: summary[list], bytes: bytesOf(summary[list]) }));
  for (let excess = bytesOf(summary) - MOST_SUMMARY_BYTES; excess > 0;) {
    const largest = sizes.reduce((a, b) => (b.bytes > a.bytes ? b : a));
    const dropped = largest.kept.pop();
    if (!dropped) return undefined;
    // With it goes the comma before it.
    const freed = bytesOf(dropped) + (largest.kept.length > 0 ? 1 : 0);
    largest.bytes -= freed;
    excess -= freed;
  }
  return JSON.stringify(summary);
}

function listsOf(report: Report): Record<SummaryList, Entry[]> {
  const concerns = concernsOf(report);
  const kills = concerns.filter(({ step }) => step === "SIGKILL").flatMap(({ problems }) => problems);
  const kept = (report.volumes ?? []).filter(({ result }) => result === "kept");
  const told = new Set(kept.map(({ name, reason }) => `${name} stays in use: ${reason}`));
  return {
    killedPods: kills.map(({ pod = "", message }) => ({ name: pod, detail: message })),
    keptVolumes: kept.map(({ name, reason = "" }) => ({ name, detail: reason })),
    // Far more people may read a node than a report, so what a hook has printed stays in the report.
    failedHooks: failedHooks(report).map((hook) => ({
      name: hook.name,
      detail: problemOfHook({ ...hook, output: undefined })?.message.replace(`the hook ${hook.name} `, "") ?? "",
    })),
    problems: concerns
      .filter(({ step }) => step !== "SIGKILL" && step !== "host-hook")
      .filter(({ problems }) => !problems.every(({ message }) => told.has(message)))
      .map(({ title, pods, message }) => ({ name: subjectOf(title, pods), detail: message })),
  };
}

function subjectOf(title: string, pods: readonly string[]): string {
  return pods.length > 1
    ? `${title}, ${counted(pods.length, "pod")} (${someOf(pods, 2)})`
    : [title, ...pods].join(", ");
}

function bytesOf(value: object): number {
  return Buffer.byteLength(JSON.stringify(value));
}

/** Never splits a character. */
function clip(text: string, most: number): string {
  return text.length > most ? `${text.slice(0, most - 1).replace(/[\ud800-\udbff]$/, "")}…` : text;
}
