import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { SettingsInForce } from "../../../src/config/in-force.ts";
import { toFileForm } from "../../../src/config/show.ts";
import { parseStatus } from "../../../src/fleet/annotation.ts";
import { FileJournal } from "../../../src/state/journal.ts";
import { FileStore } from "../../../src/state/store.ts";
import { shutdownReport } from "../report/samples.ts";
import { FakeNode, giveVolume } from "../support/fake-node.ts";
import { makePod } from "../support/pods.ts";
import { scratchFolder } from "../support/temporary.ts";

// Written by the agent on a lab node. Never edit these: every later version has to open them.
const FORMAT_1 = fileURLToPath(new URL("../fixtures/format-1", import.meta.url));
const fixture = (name) => JSON.parse(readFileSync(join(FORMAT_1, name), "utf8"));

const DRILL_AND_CUTS = "drill-and-power-cuts";
const WAY_BACK = "way-back";

describe.each([".", DRILL_AND_CUTS, WAY_BACK])("format 1, in the folder %s", (folder) => {
  const store = new FileStore(join(FORMAT_1, folder));

  test("the state opens whole", async () => {
    expect({ formatVersion: 1, ...(await store.readShutdown()) }).toEqual(fixture(`${folder}/shutdown.json`));
    expect(await store.readPods("node-a")).toEqual(fixture(`${folder}/pods.json`).pods);
  });

  test("the journal opens whole", () => {
    const file = join(FORMAT_1, folder, "journal.jsonl");
    const lines = readFileSync(file, "utf8").trim().split("\n");
    const entries = new FileJournal(file, console).read();
    expect(entries.map((entry) => ({ formatVersion: 1, ...entry }))).toEqual(lines.map((line) => JSON.parse(line)));
  });
});

test("reports of a drill and of power cuts, of format 1, open whole", async () => {
  const { reports, damaged } = await new FileStore(join(FORMAT_1, DRILL_AND_CUTS)).readReports();
  const names = readdirSync(join(FORMAT_1, DRILL_AND_CUTS, "reports")).sort();
  expect([reports.map(({ outcome }) => outcome), damaged]).toEqual([
    ["unclean", "degraded", "interrupted", "clean"],
    [],
  ]);
  expect(reports.map((report) => ({ formatVersion: 1, ...report }))).toEqual(
    names.reverse().map((name) => fixture(`${DRILL_AND_CUTS}/reports/${name}`)),
  );
});

test("a boot's note and the status annotation, of format 1, open whole", async () => {
  const note = await new FileStore(join(FORMAT_1, DRILL_AND_CUTS)).readBoot();
  expect({ formatVersion: 1, ...note }).toEqual(fixture(`${DRILL_AND_CUTS}/boot.json`));
  const status = fixture(`${DRILL_AND_CUTS}/status-annotation.json`);
  expect(parseStatus(JSON.stringify(status))).toEqual(status);
});

test("the webhooks, the last good settings, a boot's start and a report with pods in place, of format 1, open whole", async () => {
  const folder = join(FORMAT_1, WAY_BACK);
  const store = new FileStore(folder);
  const [report] = readdirSync(join(folder, "reports"));
  const read = [
    { webhooks: await store.readWebhooks() },
    await store.readBoot(),
    (await store.readReports()).reports[0],
  ];
  expect(read.map((content) => ({ formatVersion: 1, ...content }))).toEqual(
    ["webhooks.json", "boot.json", `reports/${report}`].map((name) => fixture(`${WAY_BACK}/${name}`)),
  );
  const settings = new SettingsInForce(join(folder, "none"), join(folder, "settings.json")).lastGood({});
  expect(toFileForm(settings)).toMatchObject(fixture(`${WAY_BACK}/settings.json`));
});

test.each(readdirSync(join(FORMAT_1, "reports")))("a report still has every field of format 1's %s", async (name) => {
  const node = await new FakeNode([
    makePod("a", { graceMs: 1000, behaviour: { preStop: { kind: "exec" } } }),
  ]).startAgent();
  giveVolume(node, "uid-a");
  node.api = "refusing";
  await node.announce(true, 100_000);
  const fields = (value, path = "") =>
    typeof value === "object"
      ? Object.entries(value).flatMap(([key, child]) => fields(child, Array.isArray(value) ? path : `${path}.${key}`))
      : [path];
  const stored = fixture(join("reports", name));
  expect(fields({ formatVersion: 1, ...node.reports[0] })).toEqual(expect.arrayContaining(fields(stored)));
});

test("saved pods are for root only, and for their own node only", async () => {
  const folder = scratchFolder();
  const store = new FileStore(folder);
  await Promise.all([store.writePods("n", [makePod("old")]), store.writePods("n", [makePod("new")])]);
  expect([await store.readPods("n"), await store.readPods("other")]).toEqual([[makePod("new")], []]);
  expect(statSync(join(folder, "pods.json")).mode & 0o777).toBe(0o600);
  expect(readdirSync(folder)).toEqual(["pods.json"]);
});

test.each([
  ['{"formatVersion":1,"boot', "is damaged or unreadable"],
  ['{"formatVersion":1}', "is damaged at bootId"],
  ['{"formatVersion":2}', "has format 2, and this version reads format 1"],
])("the record %s is refused", async (content, message) => {
  const folder = scratchFolder();
  writeFileSync(join(folder, "shutdown.json"), content);
  await expect(new FileStore(folder).readShutdown()).rejects.toThrow(message);
});

test("the newest twenty reports are kept, and so is one written under a wrong clock", async () => {
  const folder = scratchFolder();
  const store = new FileStore(folder);
  for (let year = 2001; year <= 2025; year++) await store.writeReport({ startedAt: `${year}-01-01T00:00:00.000Z` });
  await store.writeReport({ startedAt: "1970-01-01T00:00:00.000Z" });
  expect(readdirSync(join(folder, "reports")).map((name) => Number(name.slice(0, 4)))).toEqual([
    1970,
    ...Array.from({ length: 19 }, (_, n) => 2007 + n),
  ]);
});

test("the report written last is the newest, wherever the clock has jumped", async () => {
  const years = fc.uniqueArray(fc.integer({ min: 1970, max: 2040 }), { minLength: 2, maxLength: 24, size: "max" });
  const check = async (all) => {
    const folder = scratchFolder();
    const reports = all.map((year) => shutdownReport({ startedAt: `${year}-01-01T00:00:00.000Z` }));
    for (const report of reports) await new FileStore(folder).writeReport(report);
    // As after a hook that ran on the return.
    await new FileStore(folder).writeReport(reports.at(-2));
    expect(await new FileStore(folder).readReports()).toEqual({
      reports: reports.slice(-20).reverse(),
      damaged: [],
      lastId: `${all.at(-1)}0101T000000000Z`,
    });
  };
  await fc.assert(fc.asyncProperty(years, check), { seed: 17, numRuns: 8 });
});

test("of records that queue for the disk the last counts, and a removal between them keeps its place", async () => {
  const store = new FileStore(scratchFolder());
  const record = fixture("shutdown.json");
  const write = (startMs) => store.writeShutdown({ ...record, startMs });
  await Promise.all([write(1), write(2), write(3)]);
  expect((await store.readShutdown()).startMs).toBe(3);
  await Promise.all([write(4), store.clearShutdown(), write(5)]);
  expect((await store.readShutdown()).startMs).toBe(5);
});
