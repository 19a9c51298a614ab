import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { MOST_PERMISSION_REQUESTS } from "../../../src/doctor/checks/permissions.ts";
import { READER_ROLE_REQUESTS } from "../../../src/doctor/checks/reader-role.ts";
import { CHECK_DEADLINE_MS, CHECKS, examine } from "../../../src/doctor/examine.ts";
import { Idleness } from "../../../src/doctor/idleness.ts";
import { repeatChecks } from "../../../src/doctor/periodic.ts";
import { diagnose, renderDiagnosis } from "../../../src/doctor/render.ts";
import { dryRunOnly } from "../../../src/kube/dry-run.ts";
import { createStyle } from "../../../src/text/style.ts";
import { FakeClock, never } from "../support/fake-node.ts";
import { makePod } from "../support/pods.ts";
import { failing, fakeHost, NOT_SET_UP, notPassing, refused } from "./fakes.ts";

const MINUTE_MS = 60_000;
const MANY_JOBS = Array.from({ length: 30 }, (_, n) =>
  makePod(`job${n}`, { owner: { kind: "Job", uid: `${n}`, name: `${n}` } }),
);
const TAINTS = { taints: ["a:NoSchedule"] };

test("the manual lists every check in order, and its JSON has the real shape", () => {
  const page = readFileSync("docs/doctor.md", "utf8");
  expect(
    [
      ...page
        .split("## The checks")[1]
        .split("\n## ")[0]
        .matchAll(/^\| `([\w-]+)` /gm),
    ].map(([, id]) => id),
  ).toEqual(Object.keys(CHECKS));
  const example = JSON.parse(/```json\n([^]*?)```/.exec(page)[1]);
  expect(diagnose(example.checks, false)).toEqual(example);
});

test("every write is a dry run, and a DELETE is never sent", async () => {
  const { probes, node, requests } = fakeHost({ config: TAINTS });
  expect(notPassing(await examine(probes))).toEqual(NOT_SET_UP);
  await expect(dryRunOnly(node.api).request({ method: "DELETE", path: "/pod" })).rejects.toThrow("never");
  expect(requests).toHaveLength(MOST_PERMISSION_REQUESTS + READER_ROLE_REQUESTS + 1);
  expect(requests.filter(({ method, query }) => method !== "GET" && query?.dryRun !== "All")).toEqual([]);
});

test.each([
  [
    "the API",
    { answer: never },
    {
      api: "fail",
      permissions: "skip",
      "reader-role": "skip",
      budgets: "skip",
      "bare-pods": "skip",
      webhooks: "skip",
      "stale-marks": "skip",
    },
  ],
  ["the runtime", { runtime: { sandboxes: never } }, { runtime: "fail", bypass: "skip" }],
  ["the kubelet's disk", { probes: { volumes: never } }, { "block-volumes": "warn" }],
])("when %s hangs, the other checks keep their results", async (_, changes, expected) => {
  const { probes } = fakeHost(changes);
  const findings = examine(probes);
  await probes.clock.advance(CHECK_DEADLINE_MS);
  expect(notPassing(await findings)).toEqual({ ...NOT_SET_UP, ...expected });
});

test("a host that is too slow to answer is not told to join a cluster", async () => {
  const { probes } = fakeHost({ probes: { node: never } });
  const findings = examine(probes);
  await probes.clock.advance(CHECK_DEADLINE_MS);
  expect((await findings).find(({ id }) => id === "host")).toMatchObject({
    result: "fail",
    message: expect.stringContaining("no answer within 5s"),
    fix: expect.stringMatching(/^The host may be overloaded/),
  });
});

test("a node that has not joined still has its host checked", async () => {
  const findings = await examine(fakeHost({ probes: { node: failing() } }).probes);
  const judged = findings.filter(({ result }) => result !== "skip").map(({ id, result }) => `${id} ${result}`);
  expect(judged).toEqual([
    "host fail",
    "config pass",
    "lock pass",
    "logind-limit pass",
    "block-locks pass",
    "built-in pass",
    "return pass",
  ]);
});

test("a check that throws becomes a warning", async () => {
  const broken = () => {
    throw new Error("a bug");
  };
  expect(await examine(fakeHost().probes, { broken, lock: CHECKS.lock })).toMatchObject([
    { id: "broken", result: "warn", message: expect.stringContaining("a bug") },
    { id: "lock", result: "pass" },
  ]);
});

test.each([
  ["skip", true, true],
  ["warn", false, true],
  ["warn", true, false],
  ["fail", false, false],
])("a %s, with strict %j, is ok: %j", (result, strict, ok) => {
  expect(diagnose([{ result: "pass" }, { result }], strict).ok).toBe(ok);
});

test("text is aligned and wrapped, a command stays whole, and foreign text cannot steer the terminal", () => {
  const checks = [
    { id: "api", result: "pass", message: "It answers \x1b[2J." },
    {
      id: "runtime",
      result: "fail",
      message: "It does not answer at that socket of its own.",
      fix: "Do this:\n  systemctl restart a-unit-with-a-long-name\r",
    },
  ];
  expect(renderDiagnosis(diagnose(checks, false), createStyle(false, 40))).toEqual([
    "PASS  api      It answers \\u001b[2J.",
    "FAIL  runtime  It does not answer at",
    "               that socket of its own.",
    "",
    "To fix runtime:",
    "  Do this:",
    "    systemctl restart a-unit-with-a-long-name ",
    "",
    "1 pass, 1 fail",
  ]);
});

function running(changes = {}) {
  const { probes, node, requests } = fakeHost(changes);
  const stop = new AbortController();
  const agent = { clock: probes.clock, requests, stop, idle: true, runs: [], logged: [] };
  const note = (level) => (fields) => agent.logged.push(`${level} ${fields.check}`);
  agent.done = repeatChecks(
    probes,
    node,
    { info: note("info"), warn: note("warn") },
    {
      isIdle: () => agent.idle,
      onFindings: changes.onFindings ?? ((findings) => agent.runs.push(findings)),
      stop: stop.signal,
    },
  );
  return agent;
}

test.each([
  ["cannot return the node", "armed", { isArmed: true, isReturned: false }],
  ["cannot arm", "unarmed", { isArmed: false, isReturned: true }],
])("an agent that %s is idle after three minutes, and never in a shutdown", async (_, kind, agent) => {
  const clock = new FakeClock();
  const idleness = new Idleness(clock);
  const isIdleAfter = async (kind, minutes) => {
    idleness.statusChanged({ kind });
    await clock.advance(minutes * MINUTE_MS);
    return idleness.isIdle(agent);
  };
  const seen = [];
  for (const step of [
    [kind, 2],
    [kind, 1],
    ["released", 10],
    [kind, 2],
  ])
    seen.push(await isIdleAfter(...step));
  expect([...seen, idleness.isIdle({ isArmed: true, isReturned: true })]).toEqual([false, true, false, false, true]);
});

test("the agent checks once it has been idle for a moment, then every quarter of an hour, and logs nothing", async () => {
  const agent = running();
  agent.idle = false;
  await agent.clock.advance(MINUTE_MS);
  agent.idle = true;
  await agent.clock.advance(3000);
  expect(agent.runs).toHaveLength(0);
  await agent.clock.advance(5000);
  expect(agent.runs).toHaveLength(1);
  await agent.clock.advance(59 * MINUTE_MS);
  expect([agent.runs.length, agent.logged]).toEqual([4, []]);
  agent.stop.abort();
  await agent.done;
});

test("a failure is rechecked within two minutes, and logged when it comes and when it goes", async () => {
  let isLocked = false;
  const agent = running({ logind: { isLocked: async () => isLocked } });
  await agent.clock.advance(10 * MINUTE_MS);
  isLocked = true;
  await agent.clock.advance(2 * MINUTE_MS);
  expect(agent.runs.length).toBeGreaterThan(6);
  expect([notPassing(agent.runs.at(-1)), agent.logged]).toEqual([NOT_SET_UP, ["warn lock", "info lock"]]);
});

test.each([
  ["healthy", {}],
  ["refused", { answer: ({ method }) => (method === "GET" ? undefined : Promise.reject(refused(403))) }],
  ["failing elsewhere, on port 443", { limitMs: 1000, credentials: { server: "https://10.0.0.1" } }],
  ["unanswered", { answer: failing() }],
  ["with many Jobs", { pods: MANY_JOBS, saved: MANY_JOBS }],
])("%s, it averages under one request a minute, and always reports every check", async (_, changes) => {
  const agent = running({ ...changes, config: TAINTS });
  await agent.clock.advance(6 * 60 * MINUTE_MS);
  expect(agent.requests.length).toBeLessThan(6 * 60);
  expect(new Set(agent.runs.map((findings) => findings.map(({ id }) => id).join()))).toEqual(
    new Set([Object.keys(CHECKS).join()]),
  );
});

test("a healthy node's checks leave most of a request a minute to the watch, and still repeat the costly ones", async () => {
  const agent = running({ config: TAINTS });
  await agent.clock.advance(12 * 60 * MINUTE_MS);
  agent.requests.length = 0;
  await agent.clock.advance(48 * 60 * MINUTE_MS);
  expect(agent.requests.length / (48 * 60)).toBeLessThan(0.14);
  expect(agent.requests.filter(({ path }) => path.endsWith("/events")).length).toBeGreaterThan(5);
});

test("the agent's checks have four requests under way at most, beside the page of Leases", async () => {
  let [underWay, most] = [0, 0];
  const agent = running({
    answer: async ({ path }) => {
      if (path.endsWith("/leases")) return;
      most = Math.max(most, ++underWay);
      await agent.clock.sleep(100);
      underWay--;
    },
  });
  await agent.clock.advance(MINUTE_MS);
  expect([most, agent.runs.length]).toEqual([4, 1]);
});

test("findings are dropped if a drill came and went while they were gathered", async () => {
  const agent = running({ probes: { volumes: () => agent.clock.sleep(10_000).then(() => []) } });
  await agent.clock.advance(7000);
  agent.idle = false;
  await agent.clock.advance(2000);
  agent.idle = true;
  await agent.clock.advance(MINUTE_MS);
  expect(agent.runs).toHaveLength(0);
  await agent.clock.advance(2 * MINUTE_MS);
  expect(agent.runs).toHaveLength(1);
});

test("a listener that throws does not end the checking", async () => {
  let calls = 0;
  const agent = running({ onFindings: () => JSON.parse(`{${calls++}`) });
  await agent.clock.advance(20 * MINUTE_MS);
  agent.stop.abort();
  await expect(agent.done.then(() => calls)).resolves.toBe(2);
});
