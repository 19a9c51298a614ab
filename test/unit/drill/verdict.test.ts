import { expect, test } from "vitest";
import { renderVerdict } from "../../../src/drill/render.ts";
import { judgeDrill } from "../../../src/drill/verdict.ts";
import { createStyle } from "../../../src/text/style.ts";
import { orderOf, reportOf } from "../support/drill-orders.ts";
import { makePod, settingsOf, SITE } from "../support/pods.ts";

const NODE = { pods: [makePod("db", { graceMs: 600_000 })], settings: settingsOf(), site: SITE, reports: [] };
const took = (seconds) => [
  { namespace: "default", name: "db", result: "terminated", startMs: 0, endMs: seconds * 1000 },
];

test.each([
  ["clean", took(1), true, true],
  ["clean", [], true, false],
  ["degraded", took(1), false, true],
  ["cancelled", took(1), false, false],
  ["interrupted", took(1), false, false],
])("a drill that is %s, with the pods %j: passed is %s, and a suggestion %s", (outcome, pods, passed, suggests) => {
  const verdict = judgeDrill(reportOf({ outcome, pods }), orderOf(), NODE);
  expect([verdict.passed, verdict.suggestion !== undefined]).toEqual([passed, suggests]);
});

test("earlier reports count too, and the drill's own only once", () => {
  const on = (day, seconds) => reportOf({ startedAt: `2026-01-0${day}T00:00:00Z`, pods: took(seconds) });
  const { suggestion } = judgeDrill(on(3, 1), orderOf(), { ...NODE, reports: [on(3, 1), on(2, 1), on(1, 40)] });
  expect(suggestion.config.shutdownGracePeriod).toBe("80s");
});

test("the suggestion of an older agent is still shown", () => {
  const verdict = {
    passed: true,
    notProven: [],
    suggestion: { budgetMs: 90_000, config: { shutdownGracePeriod: "50s" } },
  };
  expect(renderVerdict(reportOf(), verdict, createStyle(false)).join("\n")).toContain(
    "Suggested budget: 90s.\n  shutdownGracePeriod: 50s",
  );
});

test.each([
  [/did not run: network, static, etcd/, { through: "storage" }, { through: "etcd" }],
  [/the selector left out/, { selector: "app" }, {}],
  [/accepts the agent's updates/, { noApi: true }, {}],
  [/a shutdown without the API/, {}, { noApi: true }],
])("%s is unproven by %j, but not by %j", (text, leavesOpen, proves) => {
  const notProven = (fields) => judgeDrill(reportOf(), orderOf(fields), NODE).notProven.join("\n");
  expect(notProven(leavesOpen)).toMatch(text);
  expect(notProven(proves)).not.toMatch(text);
});
