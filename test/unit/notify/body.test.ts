import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { bodyOf } from "../../../src/notify/body.ts";
import { backNotice, begunNotice, endedNotice, loneNotice } from "../../../src/notify/compose.ts";
import { killedPod, shutdownReport } from "../report/samples.ts";
import { begunOf, endedOf, recordOf } from "./samples.ts";

const chat = (notice, late = false) => bodyOf(notice, "slack", late).text;
const kept = (name) => ({ id: name, name, pods: [], result: "kept" });
const hook = (name, result) => ({ name, when: "after-pods", result, timeoutMs: 1000, output: "a password" });
const backOf = (how) => backNotice(endedOf(), undefined, new Date(0), how);
const drill = { drill: { reason: "first try" } };

test.each([
  [begunOf(), "`node-1` is shutting down. Its pods have up to 100s to stop."],
  [begunOf({ declared: { cluster: true, reason: "mains" } }), /, with the whole cluster\. .*\nReason: `mains`$/],
  [begunOf(drill), /^Drill: `node-1` rehearses a shutdown, and stays up\. .*\nReason: `first try`$/],
  [begunOf({}, true), "Observing only: `node-1` is shutting down. The agent stops no pod."],
  [endedOf(), "The shutdown of `node-1` has ended: clean. 1 pod stopped in 10s."],
  [endedOf({}, drill), /^Drill: The drill of `node-1` has ended: clean/],
  [endedOf({ outcome: "cancelled" }), /was cancelled, and the host stays up/],
  [endedNotice(begunOf(), undefined), /was interrupted before its end/],
  [endedNotice(begunOf({}, true), shutdownReport()), /^Observing only: .* has stopped no pod\.$/],
  [backOf({ rebooted: true, ready: true }), /^`node-1` has booted and is back in service\. .* was clean\.$/],
  [backOf({ rebooted: false, ready: false }), /^`node-1` has stayed up, but was not seen Ready/],
  [loneNotice("unclean", "node-1", false, "2026-01-02T03:04:05.500Z"), /no shutdown was seen before/],
])("notice %# says %s", (notice, words) => {
  expect(chat(notice)).toEqual(typeof words === "string" ? words : expect.stringMatching(words));
});

test("a late one says so, and when it happened", () => {
  expect(chat(endedOf(), true)).toMatch(/^Late notice, from 2026-01-02 03:04:15 UTC\. The shutdown/);
});

test("it names ten of each kind of harm and counts the rest, and has no hook's output", () => {
  const notice = endedOf({
    outcome: "degraded",
    pods: Array.from({ length: 250 }, (_, at) => killedPod(`db-${at}`)),
    volumes: [kept("data"), { ...kept("free"), result: "released" }],
    hooks: [hook("good", "ok"), hook("noout", "timeout")],
  });
  expect(chat(notice).split("\n").slice(1)).toEqual([
    expect.stringMatching(/^Killed pods: `shop\/db-0`, .*`shop\/db-9` and 240 more$/),
    "Kept volumes (not released): `data`",
    "Failed hooks: `noout`",
    "For the details, run on the node: `kubelet-shutdown-agent report 20260102T030405500Z`",
  ]);
  expect(JSON.stringify(bodyOf(notice, "json", false))).not.toContain("a password");
});

const PIECES = ["<!channel>", "<@U1>", "@here", "@", "`", "```", "\n", "\r", "\u2028", "\\", "*", "&lt;", " ", "a"];
const LINKS = ["<https://x.example|y>", "[y](http://x.example)", "www.example.com", "example\u3002com", "mailto:a"];

test("whatever a name or a reason holds stays in one span of code, with no mention or link", () => {
  const piece = fc.oneof(fc.constantFrom(...PIECES, ...LINKS), fc.string({ unit: "binary" }));
  const hostile = fc.array(piece, { maxLength: 6 }).map((pieces) => `a${pieces.join("")}`);
  const chatOf = (text) =>
    chat(
      endedOf(
        {
          pods: [killedPod(text)],
          volumes: [kept(text)],
          problems: [{ step: text, message: text }],
          outcome: "degraded",
        },
        { declared: { cluster: false, reason: text } },
      ),
    );
  const outsideCode = (message) => message.replace(/`[^`\n]+`/g, "CODE");
  const property = fc.property(hostile, (text) => {
    expect(outsideCode(chatOf(text))).toBe(outsideCode(chatOf("plain")));
    expect(chatOf(text)).not.toMatch(/[<>\r\u2028]|&(?!amp;|lt;|gt;)|@\w|:\/\/|mailto:\w|[.\u3002][a-z]/);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("the json has names as they are, and no text for a chat to show", () => {
  const body = bodyOf(endedOf({ pods: [killedPod("a.b")] }, { declared: { reason: "<!here>" } }), "json", false);
  expect(body).toMatchObject({ shutdown: { reason: "<!here>" }, result: { killedPods: { names: ["shop/a.b"] } } });
  expect(body).not.toHaveProperty("text");
});

test("the examples in the docs are what is sent", () => {
  const page = readFileSync("docs/notices.md", "utf8");
  const record = recordOf({ startedAt: "2026-01-02T03:04:05.678Z", declared: { reason: "kernel update" } });
  const begun = begunNotice("node-3", false, record);
  const ended = endedNotice(
    begun,
    shutdownReport({ outcome: "degraded", durationMs: 32_400, pods: [killedPod("db-0")] }),
  );
  const documented = JSON.parse(/```json\n([^]*?)```/.exec(page)[1]);
  expect(bodyOf(ended, "json", false)).toEqual({
    ...documented,
    message: expect.stringContaining(documented.message.replace("...", "")),
  });
  expect(page).toContain(`${chat(begun)}\n\n${chat(ended)}\n`);
});
