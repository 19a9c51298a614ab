import { expect, test } from "vitest";
import { parse } from "yaml";
import { AGENT_UNIT, lastReport } from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { conditionOf } from "../lab/timeline.ts";
import { expectLadderClimbed, expectLadderTerminated, LADDER, startLadder } from "./ladder.ts";
import { ksa, ksaJson } from "./operator.ts";
import { beginBehindProxy } from "./proxied.ts";
import { beginScenario, explainFailures, isTerminal } from "./scenario.ts";

explainFailures();

/** Holds the report against the API: no write may be missing from both. Returns what it says of the statuses. */
async function accountedStatuses(s) {
  const { pods, problems } = lastReport(s.node);
  const isListed = (step, pod?) =>
    problems.some(
      (problem) => problem.step === step && problem.pod === pod && problem.message.startsWith("unconfirmed"),
    );
  const node = await s.node.object();
  const applied = [
    ["cordon", node.spec.unschedulable],
    ["node condition", conditionOf(node, "GracefulNodeShutdownInProgress")],
    ["node readiness", conditionOf(node, "Ready").status === "False"],
    ...(await s.pods()).map((object) => ["status", isTerminal({ object }), `${s.namespace}/${object.metadata.name}`]),
  ];
  expect(applied.filter(([step, isApplied, pod]) => !isApplied && !isListed(step, pod))).toEqual([]);
  expect(s.host("UNLOCKED") - s.when("network", "EXIT")).toBeLessThan(9000);
  return LADDER.map((app) => pods.find(({ name }) => name === app).api);
}

const UNCONFIRMED = LADDER.map(() => "unconfirmed");

test("refused, and down already when the agent started: the same order, on time", async () => {
  const { s, proxy } = await beginBehindProxy();
  await startLadder(s);
  await s.waitUntilSaved(...LADDER);
  const preview = await ksa(s.node, "drill -o yaml");
  expect({ status: preview.status, ...parse(preview.stdout) }).toEqual(await ksaJson(s.node, "drill"));
  proxy.close();
  s.node.write("/etc/default/kubelet-shutdown-agent", "KSA_OUTPUT=yaml\n");
  s.afterwards(() => s.node.remove("/etc/default/kubelet-shutdown-agent"));
  await s.node.sh(`systemctl restart ${AGENT_UNIT}`);
  await s.waitForLog(/Exiting[^]*ECONNREFUSED.*pod watch failed/);
  await s.powerOff();
  expectLadderClimbed(s);
  expect(await accountedStatuses(s)).toEqual(UNCONFIRMED);

  const log = s.shutdownJournal.match(/--- \{.*/g).map((line) => parse(line));
  expect(log.filter(({ msg }) => /steps? failed|^Done/.test(msg))).toMatchObject([
    { msg: "A step failed" },
    {
      msg: `${lastReport(s.node).problems.length} steps failed for one reason`,
      pods: expect.stringContaining("/critical"),
    },
    { outcome: "degraded", why: "the API did not answer" },
  ]);
});

test("hanging: the same order, on time", async () => {
  const s = await beginScenario();
  await startLadder(s);
  s.controlPlane.freezeApiServer(true);
  await s.powerOff().finally(() => s.controlPlane.freezeApiServer(false));
  expectLadderClimbed(s);
  expect(await accountedStatuses(s)).toEqual(UNCONFIRMED);
});

test("slow, with every fourth request throttled: the same order, on time, and every status arrives", async () => {
  const { s, proxy } = await beginBehindProxy();
  await startLadder(s);
  let requests = 0;
  Object.assign(proxy, { delayMs: 200, fault: () => (++requests % 4 === 0 ? 429 : undefined) });
  await s.powerOff();
  expect(proxy.requests.filter(({ fault }) => fault === 429).length).toBeGreaterThan(3);
  expectLadderClimbed(s);
  expect(await accountedStatuses(s)).toEqual(LADDER.map(() => "acknowledged"));
  expectLadderTerminated(s);
});

test("asked to wait: the idle watch obeys, and an hour costs a shutdown neither time nor a status", async () => {
  const { s, proxy } = await beginBehindProxy();
  await startLadder(s);
  await s.waitUntilSaved(...LADDER);
  const seenBefore = proxy.requests.length;
  const ofPods = () => proxy.requests.slice(seenBefore).filter(({ url }) => url.startsWith("/api/v1/pods?"));
  proxy.retryAfter = "2";
  proxy.fault = ({ isWatch }) => (isWatch && ofPods().length === 1 ? 429 : undefined);
  proxy.resetWatches();
  await waitFor("the next watch", () => ofPods().length >= 3);
  const [, turnedAway, next] = ofPods();
  expect([turnedAway.fault, next.isWatch]).toEqual([429, true]);
  expect(next.atMs - turnedAway.atMs).toBeGreaterThanOrEqual(2000);

  proxy.retryAfter = "3600";
  proxy.fault = () => (s.all({ uid: s.uid("critical"), what: "EXIT" }).length === 0 ? 429 : undefined);
  await s.powerOff();
  expectLadderClimbed(s);
  expect(await accountedStatuses(s)).toEqual(LADDER.map(() => "acknowledged"));
  expectLadderTerminated(s);
  expect((await s.node.object()).spec.unschedulable).toBe(true);
});

test("lost half-way, with one write applied but not answered: the same order, on time", async () => {
  const { s, proxy } = await beginBehindProxy();
  await startLadder(s);
  let lost = false;
  proxy.fault = ({ method, url }) => {
    if (lost) return "hang";
    lost =
      method === "PATCH" && url.includes("/critical/") && s.all({ uid: s.uid("critical"), what: "EXIT" }).length > 0;
    return lost ? "lose-answer" : undefined;
  };
  await s.powerOff();
  expectLadderClimbed(s);
  expect(await accountedStatuses(s)).toEqual(["acknowledged", "unconfirmed", "unconfirmed"]);
  expect(s.final("critical").status.reason).toBe("Terminated");
});
