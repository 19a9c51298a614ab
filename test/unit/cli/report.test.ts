import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { chooseReport, isShelfOf } from "../../../src/cli/report.ts";
import { ConfigError } from "../../../src/config/errors.ts";
import { listEntries, listTable } from "../../../src/report/render/list.ts";
import { layOutTable } from "../../../src/report/render/text-table.ts";
import { FileStore } from "../../../src/state/store.ts";
import { createStyle } from "../../../src/text/style.ts";
import {
  drillReport,
  fixture,
  FIXTURES,
  shutdownReport,
  uncleanReport,
  WITH_VOLUMES,
  WITHOUT_VOLUMES,
} from "../report/samples.ts";
import { scratchFolder } from "../support/temporary.ts";

const older = shutdownReport({ startedAt: "2026-01-01T00:00:00.000Z" });
const newer = drillReport({ startedAt: "2026-01-03T00:00:00.000Z" });
const [OLDER_ID, NEWER_ID] = ["20260101T000000000Z", "20260103T000000000Z"];

async function shelf({ damagedFile, underWaySince } = {}) {
  const folder = scratchFolder();
  const store = new FileStore(folder);
  for (const report of [older, newer]) await store.writeReport(report);
  if (damagedFile) writeFileSync(join(folder, "reports", damagedFile), '{"formatVersion": 1, "node"');
  return { ...(await store.readReports()), underWaySince };
}

/** As the program would end. */
function refusal(kept, id?) {
  try {
    return chooseReport(kept, id);
  } catch (error) {
    return `${error instanceof ConfigError ? 2 : 1}: ${error.message}`;
  }
}

test("released reports open whole", async () => {
  const { reports, damaged } = await new FileStore(FIXTURES).readReports();
  expect(damaged).toEqual([]);
  for (const file of [WITH_VOLUMES, WITHOUT_VOLUMES]) {
    expect(reports.find(({ startedAt }) => startedAt === fixture(file).startedAt)).toStrictEqual(fixture(file));
  }
});

test("the last report is the newest of either kind, and an id gives another", async () => {
  expect(chooseReport(await shelf(), undefined)).toEqual(newer);
  expect(chooseReport(await shelf(), OLDER_ID)).toEqual(older);
});

test("having no report is a failure, and an unknown id is wrong usage", async () => {
  expect(refusal({ reports: [], damaged: [] })).toMatch(/^1: this node has no report yet/);
  expect(refusal(await shelf(), "20260102T000000000Z")).toMatch(/^2: no report 20260102T000000000Z is kept/);
});

test("an older report does not stand in for a damaged last one", async () => {
  const kept = await shelf({ damagedFile: "20260104T000000000Z.json" });
  expect(refusal(kept)).toMatch(/^1: .*20260104T000000000Z.json is damaged/);
  expect(chooseReport(kept, NEWER_ID)).toEqual(newer);
});

test("a damaged older report only matters when it is asked for", async () => {
  const kept = await shelf({ damagedFile: "20260102T000000000Z.drill.json" });
  expect(chooseReport(kept, undefined)).toEqual(newer);
  expect(refusal(kept, "20260102T000000000Z")).toMatch(/^1: .* is damaged/);
});

test("while one is under way there is no last report, even before its first save", async () => {
  const kept = await shelf({ underWaySince: newer.startedAt });
  for (const id of [undefined, NEWER_ID]) expect(refusal(kept, id)).toMatch(/^1: .* is still under way/);
  expect(chooseReport(kept, OLDER_ID)).toEqual(older);
  expect(refusal(await shelf({ underWaySince: "2026-01-05T00:00:00.000Z" }))).toMatch(/^1: .* is still under way/);
});

test("this machine answers for a node only if it has, or may have, that node's reports", async () => {
  const none = { reports: [], damaged: [] };
  const shelves = [await shelf(), none, { ...none, damaged: [new Error("x")] }, { ...none, underWaySince: "now" }];
  expect(shelves.map((one) => isShelfOf("node-1", one))).toEqual([true, false, true, true]);
  expect(isShelfOf("node-2", await shelf({ damagedFile: "20260104T000000000Z.json" }))).toBe(false);
});

test("the list marks the one under way, and gives no duration where there was no end", () => {
  const cut = shutdownReport({ outcome: "interrupted", startedAt: "2026-01-02T12:00:00.000Z" });
  const entries = listEntries([{ ...newer, outcome: "interrupted" }, cut, uncleanReport(), older], newer.startedAt);
  expect(entries[0]).toMatchObject({ id: NEWER_ID, underWay: true, outcome: null, durationMs: null });
  expect(layOutTable(listTable(entries), createStyle(false, 80))).toEqual([
    "ID                   KIND      STARTED (UTC)     OUTCOME      TOOK  STOPPED",
    "20260103T000000000Z  drill     2026-01-03 00:00  under way       -        1",
    "20260102T120000000Z  shutdown  2026-01-02 12:00  interrupted     -        1",
    "20260102T030405500Z  shutdown  2026-01-02 03:04  unclean         -        -",
    "20260101T000000000Z  shutdown  2026-01-01 00:00  clean         10s        1",
  ]);
});
