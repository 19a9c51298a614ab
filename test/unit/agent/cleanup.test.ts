import { expect, test, vi } from "vitest";
import { leaveNode } from "../../../src/agent/cleanup.ts";
import { isDaemonSetGone, removeDaemonSet } from "../../../src/kube/daemon-set.ts";
import { failing, refused } from "../doctor/fakes.ts";
import { failNext, FakeClock, FakeNode, never, throttled } from "../support/fake-node.ts";
import { makePod } from "../support/pods.ts";

async function leave(node, changes = {}) {
  const fixtures = {
    isHostGoingDown: async () => false,
    restoreLimit: vi.fn(async () => {}),
    withdrawStatus: vi.fn(async () => {}),
    removeUnits: vi.fn(async () => {}),
    ...changes,
  };
  const leaving = leaveNode(node.ports, fixtures).then(
    () => "left",
    ({ message }) => message,
  );
  await node.clock.advance(10_000);
  return { result: await leaving, ...fixtures };
}

test("leaving starts the kubelet only if the agent had stopped it", async () => {
  for (const timer of [true, false]) {
    const node = Object.assign(new FakeNode([makePod("web")]), { kubeletRuns: false, locked: true, timer });
    expect((await leave(node)).result).toBe("left");
    expect([node.kubeletRuns, node.timer, node.locked, node.did(/uncordon|SIGTERM/)]).toEqual([
      timer,
      false,
      false,
      ["uncordon"],
    ]);
  }
});

test("leaving does not spend its few seconds on a long Retry-After", async () => {
  const node = new FakeNode([]);
  failNext(node.ports.nodeApi, "uncordon", throttled(30_000), 2);
  expect([(await leave(node)).result, node.at("uncordon")]).toEqual(["left", 4000]);
});

test("leaving does nothing while the host is going down", async () => {
  const node = Object.assign(new FakeNode([]), { kubeletRuns: false, timer: true });
  const { result, restoreLimit, removeUnits } = await leave(node, { isHostGoingDown: async () => true });
  expect(removeUnits).not.toHaveBeenCalled();
  expect([result, node.history, restoreLimit.mock.calls]).toEqual([expect.stringContaining("shutting down"), [], []]);
});

test("steps that hang or fail are named, and keep no other from its try", async () => {
  const node = Object.assign(new FakeNode([]), { kubeletRuns: false, locked: true, timer: true, api: "hanging" });
  const { result } = await leave(node, { restoreLimit: failing(), withdrawStatus: never });
  expect(result).toMatch(
    /^not removed: logind's raised InhibitDelayMaxSec \(broken\); any cordon.*in time\); the node's status/,
  );
  expect([node.kubeletRuns, node.locked]).toEqual([true, false]);
});

test("the DaemonSet's units go last, also after other steps have failed, and are named if they stay", async () => {
  const node = new FakeNode([]);
  const restoreLimit = () => node.clock.sleep(3000).then(failing());
  const removeUnits = () => Promise.reject(new Error(`at ${node.clock.nowMs()}`));
  const { result } = await leave(node, { restoreLimit, removeUnits });
  expect(result).toMatch(/\(broken\); the DaemonSet's units on the host \(at 3000\)$/);
});

test.each([
  ["deputy", "down", false],
  ["deputy", "up", true],
  ["pod", "down", true],
])("a %s that leaves while the API is %s removes the units: %s", async (role, api, removes) => {
  const node = Object.assign(new FakeNode([]), { api });
  node.ports.daemonSet = { role };
  expect((await leave(node)).removeUnits).toHaveBeenCalledTimes(removes ? 1 : 0);
});

test("when the system stops without logind, a pod's agent runs the sequence only if the brake holds it back", async () => {
  for (const isHeldBack of [true, false, undefined]) {
    const node = new FakeNode([makePod("web")]);
    if (isHeldBack !== undefined) node.ports.daemonSet = { role: "pod", isHeldBack: async () => isHeldBack };
    await node.startAgent();
    node.systemStopping = true;
    node.stop.abort();
    await node.clock.advance(10_000);
    await node.exited;
    expect(node.did(/SIGTERM/)).toEqual(isHeldBack === false ? [] : ["SIGTERM web/main"]);
  }
});

test.each([
  ["its pods go", [{}, {}, new Error("reset"), refused(404)], true],
  ["it is gone already", [refused(404)], true],
  ["the hook's role is not in effect at first", [refused(403), {}, refused(404)], true],
  ["a pod never goes", [{}], false],
  ["it may not be deleted", [refused(403, "forbidden")], "forbidden"],
])("the uninstall hook, when %s", async (_, answers, outcome) => {
  const [clock, requests] = [new FakeClock(), []];
  const request = async (sent) => {
    const answer = answers[Math.min(requests.push(sent), answers.length) - 1];
    if (answer instanceof Error) throw answer;
  };
  const removing = removeDaemonSet({ request }, clock, { namespace: "ns", name: "agent" }, 5000).catch(
    ({ message }) => message,
  );
  await clock.advance(6000);
  expect(await removing).toBe(outcome);
  expect(requests[0]).toMatchObject({
    method: "DELETE",
    path: "/apis/apps/v1/namespaces/ns/daemonsets/agent",
    body: { propagationPolicy: "Foreground" },
  });
});

test.each([
  ["is there", { metadata: {} }, false],
  ["is being deleted", { metadata: { deletionTimestamp: "2026-01-01T00:00:00Z" } }, true],
  ["is not found", refused(404), true],
  ["has lost its role", refused(403, "forbidden"), "forbidden"],
  ["cannot be asked for", refused(503, "away"), "away"],
])("a pod that is told to stop, when its DaemonSet %s", async (_, answer, outcome) => {
  const request = async () => (answer instanceof Error ? Promise.reject(answer) : answer);
  const asked = isDaemonSetGone({ request }, { namespace: "ns", name: "agent" }, new AbortController().signal);
  expect(await asked.catch(({ message }) => message)).toBe(outcome);
});
