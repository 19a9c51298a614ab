import fc from "fast-check";
import { expect, test } from "vitest";
import { concernsOf, describeOutcome, whyDegraded } from "../../../src/model/concerns.ts";
import { groupProblems } from "../../../src/model/problem-causes.ts";
import { renderHtml } from "../../../src/report/render/html.ts";
import { listEntries, listTable } from "../../../src/report/render/list.ts";
import { renderMarkdown } from "../../../src/report/render/markdown.ts";
import { renderText } from "../../../src/report/render/text.ts";
import { layOutTable } from "../../../src/report/render/text-table.ts";
import { createStyle } from "../../../src/text/style.ts";
import { fixture, killedPod, podReport, shutdownReport, WITHOUT_VOLUMES } from "../report/samples.ts";

const degraded = (changes) => shutdownReport({ outcome: "degraded", ...changes });
const ofPods = (step, messageOf, names = ["a", "b"]) =>
  names.map((name, at) => ({ step, pod: `shop/${name}`, message: messageOf(name, at) }));
const messagesOf = (problems) => groupProblems(problems).map(({ message }) => message);

test("a stored report of a shutdown without the API has one cause for its eight problems", () => {
  const report = fixture(WITHOUT_VOLUMES);
  expect(concernsOf(report)).toMatchObject([
    {
      problems: { length: 8 },
      pods: ["default/db-0", "default/batch-xdd7p", "default/unpullable"],
      message:
        "no answer (connect EACCES 10.77.0.1:6443 - Local (0.0.0.0:0)), so 8 updates may be missing: " +
        "removal from Services, final pod status, node readiness, cordon, node condition",
    },
  ]);
  expect(describeOutcome(report)).toBe("degraded (the API did not answer)");
});

test.each([
  [
    (name) => `refused: PATCH /api/v1/namespaces/shop/pods/${name}/status: 403 pods "${name}" is forbidden`,
    "the API refused it: 403 pods … is forbidden",
  ],
  [(name, at) => `container ${name}: no end after ${at + 1}.5s`, "container a or b: no end after …"],
  [(name, at) => `GET http://10.0.0.${at}:80/${name} failed after 2s`, "GET … failed after 2s"],
  [(name) => `sandbox ${name.repeat(64)} of shop/${name} hangs`, "sandbox … of … hangs"],
])("problems that differ only in details are one: %#", (messageOf, shared) => {
  expect(groupProblems(ofPods("stop", messageOf))).toMatchObject([{ pods: ["shop/a", "shop/b"], message: shared }]);
});

test.each([
  ["exit codes", (_, at) => `container main: the command exited with ${at + 1}`],
  ["answers of the API", (name, at) => `unconfirmed: GET /api/${name}: ${[500, 429][at]} no`],
  ["an answer and none", (name, at) => `unconfirmed: GET /api/${name}: ${["500 webhook", "no answer for 5s"][at]}`],
])("%s are causes of their own", (_, messageOf) => {
  expect(groupProblems(ofPods("status", messageOf))).toHaveLength(2);
});

test("each way in which the API was away is kept", () => {
  const errors = ["connect ECONNREFUSED", "certificate has expired"];
  expect(messagesOf(ofPods("status", (name, at) => `unconfirmed: GET /${name}: ${errors[at]}`))).toEqual([
    expect.stringContaining(`(${errors.join("; ")})`),
  ]);
});

test("volumes that are kept for one reason are named together", () => {
  const problems = ["pv-a", "pv-b, pv-c"].map((names, at) => ({
    step: "volume",
    message: `${names} stays in use: unmount failed after 0.${at}1s: /var/lib/${at} is busy`,
  }));
  expect(groupProblems(problems)).toMatchObject([
    { volumes: ["pv-a", "pv-b", "pv-c"], message: "each stays in use: unmount failed after …: … is busy" },
  ]);
});

test("no format loses a pod or a cause, however many there are", () => {
  const causes = ["busy", "denied", "unconfirmed: GET /api: reset", "refused: GET /api: 403 nope"];
  const problem = fc.record({
    step: fc.constantFrom("status", "stop", "new"),
    pod: fc.nat(40).map((at) => `shop/p${at}x`),
    message: fc.constantFrom(...causes),
  });
  const check = (problems) => {
    const report = degraded({ pods: [], problems });
    for (const lines of [renderText(report, createStyle(false)), renderMarkdown(report), renderHtml(report)])
      for (const { pod, message } of problems)
        for (const word of [pod, message.split(" ").at(-1)]) expect(lines.join(" ")).toContain(word);
    expect(concernsOf(report).length).toBeLessThanOrEqual(10);
  };
  fc.assert(fc.property(fc.array(problem, { maxLength: 60, size: "max" }), check), { seed: 17, numRuns: 25 });
});

test.each([
  [{ pods: [killedPod("a"), killedPod("b", { graceMs: 1000 })] }, "2 pods killed"],
  [{ pods: [podReport("a", { api: "unconfirmed" })] }, "the API did not answer"],
  [{ problems: [{ step: "host-hook", message: "x" }] }, "1 hook failed"],
  [{ problems: [{ step: "\x1b[2J", message: "x" }] }, "a step failed"],
  [
    {
      pods: [killedPod("a")],
      problems: ["taints", "state", "deadline", "volume"].map((step) => ({ step, message: "" })),
    },
    "1 pod killed, not all volumes released, time ran out, and 2 more",
  ],
])("why %# is degraded", (changes, why) => {
  expect(whyDegraded(degraded(changes))).toBe(why);
});

test("another outcome needs no reason", () => {
  expect(describeOutcome(shutdownReport({ outcome: "cancelled", pods: [killedPod("a")] }))).toBe("cancelled");
});

test("the list has the reason on the report's own line, also in a narrow terminal", () => {
  const entries = listEntries([fixture(WITHOUT_VOLUMES)], undefined);
  expect(layOutTable(listTable(entries), createStyle(false, 80))[1]).toMatch(/^2026.* degraded .* API did not answer$/);
});
