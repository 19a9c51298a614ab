// Work is counted as the reads of the input's fields. Four times the pods take four times the reads, or sixteen.
import { expect, test } from "vitest";
import { hintsFor } from "../../../src/plan/hints.ts";
import { planShutdown } from "../../../src/plan/plan.ts";
import { slowDatabases } from "../../../src/plan/smart-shutdown.ts";
import { ALL_AT_ONCE } from "../../../src/plan/whole-cluster.ts";
import { viewOfCluster } from "../../../src/preview/cluster-view.ts";
import { needsOf } from "../../../src/report/plan/needs.ts";
import { renderHtml } from "../../../src/report/render/html.ts";
import { renderMarkdown } from "../../../src/report/render/markdown.ts";
import { renderText } from "../../../src/report/render/text.ts";
import { viewOf } from "../../../src/report/render/view.ts";
import { createStyle } from "../../../src/text/style.ts";
import { troubledReport } from "../../bench/large-samples.ts";
import { makePod, ownedBy, postgres, settingsOf, SITE } from "../support/pods.ts";
import { podReport, shutdownReport } from "./samples.ts";

function readsOf(input, work) {
  let reads = 0;
  const proxies = new WeakMap();
  const watched = (value) => {
    if (typeof value !== "object" || value === null) return value;
    if (!proxies.has(value)) proxies.set(value, new Proxy(value, { get: (_, key) => (reads++, watched(value[key])) }));
    return proxies.get(value);
  };
  work(watched(input));
  return reads;
}

const SETTINGS = settingsOf();
const some = (make) => (count) => Array.from({ length: count }, (_, at) => make(at));
const planOf = (pods, cluster?) => planShutdown(pods, SETTINGS, SITE, Infinity, cluster);
const suspect = (at, owner) =>
  makePod(`san-${at}`, { ...ownedBy("ReplicaSet", owner), labels: { app: owner }, hostPaths: ["/etc/iscsi"] });
const bare = some((at) => makePod(`db-${at}`));
const detaching = (count) => ({ pods: bare(count), mustDetach: bare(count).map(({ uid }) => uid) });

test.each([
  ["a report as text", troubledReport, (report) => renderText(report, createStyle(false))],
  ["a report as Markdown", troubledReport, renderMarkdown],
  ["a report as HTML", troubledReport, renderHtml],
  ["the links in a page", (count) => viewOf(troubledReport(count)), renderHtml],
  ["hints for many owners", (count) => planOf(some((at) => suspect(at, `own${at}`))(count)), hintsFor],
  ["hints for many replicas", (count) => planOf(some((at) => suspect(at, "one"))(count)), hintsFor],
  ["advice on databases", (count) => planOf(some((at) => postgres(`pg${at}-1`, {}, `pg${at}`))(count)), slowDatabases],
  [
    "the needs of replicas",
    (count) => ({
      pods: some((at) => makePod(`db-${at}`, { namespace: "shop", ...ownedBy("StatefulSet") }))(count),
      report: shutdownReport({ pods: some((at) => podReport(`db-${at}`))(count) }),
    }),
    ({ pods, report }) => needsOf(pods, [report]),
  ],
  [
    "the servers of volumes",
    some((at) => makePod(`db-${at}`, { traits: { ports: [], capabilities: [], volumeServers: [`nfs${at}.default`] } })),
    (pods) => planOf(pods),
  ],
  [
    "volumes to detach in a cluster shutdown",
    detaching,
    ({ pods, mustDetach }) => {
      const plan = planOf(pods, { webhooks: [], whole: { ...ALL_AT_ONCE, mustDetach } });
      viewOfCluster([{ name: "node-1", plan, isBudgetOwn: true, mustDetach }], {});
    },
  ],
])("the work for %s grows as the pods do", (_, make, work) => {
  const growth = readsOf(make(400), work) / readsOf(make(100), work);
  expect(growth).toBeGreaterThan(3);
  expect(growth).toBeLessThan(5);
});
