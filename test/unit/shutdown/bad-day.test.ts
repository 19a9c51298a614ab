/** Cases that the simulation does not produce, or produces too seldom to hold in place. */
import { describe, expect, test, vi } from "vitest";
import { Refusal } from "../../../src/base/errors.ts";
import { CRITICAL_PRIORITY } from "../../../src/plan/policy.ts";
import { failNext, FakeNode, giveVolume } from "../support/fake-node.ts";
import { makePod } from "../support/pods.ts";

const BUDGET_MS = 100_000;
const slow = (stopMs) => ({ behaviour: { stopMs } });
const armed = (pods, file?) => new FakeNode(pods, file).startAgent();

test.each([
  ["is marked if the runtime has another", true, [makePod("b")], []],
  [
    "is not if its status shows a container that runs",
    undefined,
    [makePod("b")],
    [expect.stringContaining("check runtimeEndpoint")],
  ],
  [
    "is not if it has none, as it may not be the kubelet's",
    true,
    [],
    [expect.stringContaining("check runtimeEndpoint")],
  ],
])("a pod that CRI-O has not started since the boot %s", async (_, mayBeForgotten, others, problems) => {
  const node = await armed([makePod("db", { mayBeForgotten, behaviour: { absent: true } }), ...others]);
  node.runtimeForgetsAtBoot = true;
  await node.announce(true, BUDGET_MS);
  expect(node.reports[0].problems.map(({ message }) => message)).toEqual(problems);
  expect(node.did(/^terminated db/)).toHaveLength(1 - problems.length);
});

describe("a volume stays", () => {
  test.each([
    [
      "the runtime does not know its pod",
      [makePod("db", { behaviour: { absent: true } }), makePod("b")],
      /default\/db is not confirmed/,
    ],
    ["neither the API nor the runtime knows any pod", [], /check runtimeEndpoint/],
  ])("if %s", async (_, pods, reason) => {
    const node = await armed(pods);
    const { unpublish } = giveVolume(node, "uid-db");
    await node.announce(true, BUDGET_MS);
    expect([unpublish.mock.calls, node.did(/delist/)]).toEqual([[], []]);
    expect(node.reports[0].volumes).toMatchObject([{ result: "kept", reason: expect.stringMatching(reason) }]);
  });

  test("if the kubelet has run since the volumes were listed, though it is stopped again", async () => {
    const node = await armed([makePod("db", slow(2000))]);
    const { unpublish } = giveVolume(node, "uid-db");
    await node.announce(true, 1000);
    node.kubeletStartMs = 500;
    await node.clock.advance(BUDGET_MS);
    expect([unpublish.mock.calls, node.did(/delist/)]).toEqual([[], []]);
  });

  test("listed, if its folders cannot be removed", async () => {
    const node = await armed([makePod("db")]);
    giveVolume(node, "uid-db").forget.mockRejectedValue(new Error("EROFS"));
    await node.announce(true, BUDGET_MS);
    expect([node.reports[0].volumes[0].result, node.did(/delist/)]).toEqual(["kept", []]);
  });
});

test("a slow unmount may use the time that the workloads left, and the driver waits for it", async () => {
  const node = await armed([makePod("db"), makePod("csi", { tierAnnotation: "storage" })]);
  giveVolume(node, "uid-db").unstage.mockImplementation(() => node.clock.sleep(45_000));
  await node.announce(true, BUDGET_MS);
  expect([node.at("delistVolumes"), node.at("SIGTERM csi/main")]).toEqual([45_000, 45_000]);
});

test.each([
  ["a stop", (node) => node.stop.abort()],
  ["a cancel", (node) => node.announce(false, 0)],
])("the lock is still renewed while the sequence outlasts %s", async (_, interrupt) => {
  const node = await armed([makePod("a", slow(30_000))]);
  await node.announce(true, 1000);
  await interrupt(node);
  const refresh = vi.spyOn(node.ports.logind, "refresh");
  await node.clock.advance(20_000);
  expect(refresh).toHaveBeenCalledTimes(10);
});

test("a bypassed logind is noticed even if systemd misses the first questions", async () => {
  const node = await armed([makePod("a")]);
  failNext(node.ports.logind, "isSystemStopping", new Error("busy"), 3);
  node.systemStopping = true;
  node.stop.abort();
  await node.clock.advance(BUDGET_MS);
  expect(node.reports).toMatchObject([{ trigger: "bypassed-logind", pods: [{ result: "terminated" }] }]);
});

test("a runtime that fails for a while costs a pod no more than that while", async () => {
  const node = await armed([makePod("a", slow(1000)), makePod("b", { priority: CRITICAL_PRIORITY })]);
  await node.announce(true, 500);
  const { containers } = node.ports.runtime;
  node.ports.runtime.containers = (uid) =>
    uid === "uid-b" && node.clock.nowMs() < 12_000 ? Promise.reject(new Error("hung")) : containers(uid);
  await node.clock.advance(BUDGET_MS);
  expect(node.at("terminated b")).toBeLessThanOrEqual(13_000);
});

test("missed statuses are on disk before the release, in case the power goes first", async () => {
  const node = await armed([makePod("a"), makePod("b", slow(30_000))]);
  node.api = "refusing";
  await node.announce(true, 5000);
  expect(node.record).toMatchObject({ released: false, missed: [{ pod: { name: "a" } }] });
});

test("the agent's own taints go in the end, however long the API refuses", async () => {
  const node = new FakeNode([]);
  failNext(node.ports.nodeApi, "removeOwnTaints", new Refusal("not yet"), 9);
  await (await node.startAgent()).clock.advance(600_000);
  expect(node.did(/uncordon|Taints/)).toEqual(["uncordon", "removeOwnTaints"]);
});

describe("restore", () => {
  const outcomeOf = async (node) => {
    const outcome = node.agent.restore().catch(({ message }) => message);
    await node.clock.advance(30_000);
    return outcome;
  };

  test("starts a kubelet that someone else had stopped", async () => {
    const node = Object.assign(await armed([]), { kubeletRuns: false });
    expect([await outcomeOf(node), node.kubeletRuns]).toEqual([{ shutdownPending: false }, true]);
  });

  test("is not upset by logind's first answer", async () => {
    const node = new FakeNode([]);
    node.api = "refusing";
    node.ports.logind.refresh = async () => {};
    await node.startAgent();
    const outcome = node.agent.restore();
    await node.clock.advance(500);
    node.api = "up";
    await node.announce(false, 30_000);
    expect(await outcome).toEqual({ shutdownPending: false });
  });

  test.each([
    [{ api: "refusing" }, /the kubelet runs, but the API has not confirmed/],
    [{ systemStopping: true }, /the system is stopping/],
  ])("says what is left with %j", async (state, message) => {
    expect(await outcomeOf(Object.assign(await armed([]), state))).toMatch(message);
  });
});

test("a successor that finds the work done says so, and not that it is unarmed", async () => {
  const node = await armed([makePod("a")]);
  await node.announce(true, BUDGET_MS);
  node.stop.abort();
  await node.clock.advance(0);
  node.statuses.length = 0;
  await node.startAgent();
  await node.clock.advance(5000);
  expect(node.statuses).toEqual([{ kind: "released", outcome: undefined }]);
});
