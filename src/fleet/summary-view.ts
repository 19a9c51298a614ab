/** A summary in the words of a report, so that every format of one can show it. */
import { OUTCOMES } from "../model/report.ts";
import { reportId } from "../model/summary.ts";
import type { ConcernView } from "../report/render/concerns.ts";
import { foreign, OUTCOME_TONES, type Table } from "../report/render/parts.ts";
import { describeStops, type Fact, type ReportView } from "../report/render/view.ts";
import { counted, utcTime } from "../text/words.ts";
import { type ShutdownSummary, SUMMARY_LISTS, type SummaryList } from "./last-shutdown.ts";

const NO_TABLE: Table = { columns: [], rows: [] };
const LISTS: Readonly<Record<SummaryList, { readonly title?: string; readonly noun: string }>> = {
  killedPods: { title: "killed pod", noun: "more killed pod" },
  keptVolumes: { title: "kept volume", noun: "more kept volume" },
  failedHooks: { title: "failed hook", noun: "more failed hook" },
  problems: { noun: "more problem" },
};

export function viewOfSummary(node: string, summary: ShutdownSummary): ReportView {
  const { outcome, reason, durationMs, pods } = summary;
  // A newer agent may know more outcomes.
  const known = OUTCOMES.find((one) => one === outcome) ?? "degraded";
  return {
    kind: "Shutdown",
    node,
    outcome: { text: plain(outcome), tone: OUTCOME_TONES[known] },
    why: reason ? ` (${plain(reason)})` : "",
    summary: describeStops({ outcome: known, durationMs }, pods),
    facts: factsOf(summary),
    concerns: SUMMARY_LISTS.flatMap((list) => concernsIn(summary, list)),
    timeline: { spanMs: 0, lanes: [] },
    pods: NO_TABLE,
    volumes: NO_TABLE,
    hooks: [],
  };
}

/** The formats take a title for the agent's own words, which need nothing that a terminal or a tracker would obey. */
function plain(text: string): string {
  return text.replace(/[^A-Za-z0-9 ,'-]/g, "?");
}

function factsOf({ outcome, startedAt, declared, agentVersion, bootId }: ShutdownSummary): Fact[] {
  const whole = "the cluster's summary; for the whole report, run on the node: sudo kubelet-shutdown-agent report";
  return [
    { label: outcome === "unclean" ? "Noticed" : "Started", value: { text: utcTime(Date.parse(startedAt)) } },
    ...(declared?.cluster ? [{ label: "Declared", value: { text: "a shutdown of the whole cluster" } }] : []),
    ...(declared?.reason ? [{ label: "Reason", value: foreign(declared.reason) }] : []),
    { label: "Version", value: foreign(agentVersion) },
    { label: "Boot", value: foreign(bootId) },
    { label: "Source", value: { text: `${whole} ${reportId({ startedAt })}` } },
  ];
}

function concernsIn(summary: ShutdownSummary, list: SummaryList): ConcernView[] {
  const { title, noun } = LISTS[list];
  const tone = list === "killedPods" ? "bad" : "warn";
  const cut = summary.totals[list] - summary[list].length;
  const rest = { name: counted(cut, noun), detail: "see the whole report on the node" };
  return [
    ...summary[list].map(({ name, detail }) => ({ name: title ? `${title} ${name}` : name, detail })),
    ...(cut > 0 ? [rest] : []),
  ].map(({ name, detail }) => ({ tone, title: name, message: detail, lists: [] }));
}
