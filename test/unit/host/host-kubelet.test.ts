import { expect, test, vi } from "vitest";
import { Refusal } from "../../../src/base/errors.ts";
import { HostKubelet } from "../../../src/host/host-kubelet.ts";
import { KubeletUnit } from "../../../src/host/kubelet-unit.ts";
import { FakeClock } from "../support/fake-node.ts";

const { signal } = new AbortController();
const refuse = () => Promise.reject(new Error("refused"));

function kubeletWith({ state = {}, ...timerChanges } = {}) {
  const did = [];
  const act = (what) => async (afterMs) => void did.push(typeof afterMs === "number" ? `${what} ${afterMs}` : what);
  const control = { state: async () => state, stop: act("stop"), start: act("start") };
  const timer = { schedule: act("schedule"), cancel: act("cancel"), isScheduled: async () => true, ...timerChanges };
  return { kubelet: new HostKubelet(control, timer), did };
}

test.each([
  ["none", undefined, ["stop"]],
  ["one that is required", { afterMs: 5000 }, ["schedule 15000", "stop"]],
  ["one that is only wanted", { afterMs: 5000, onProblem() {} }, ["stop", "schedule 15000"]],
])("a stop with this comeback: %s", async (_, comeback, expected) => {
  const { kubelet, did } = kubeletWith();
  await kubelet.stop(signal, comeback);
  expect(did).toEqual(expected);
});

test("if the timer is refused, the kubelet is stopped only for a caller that takes the problem", async () => {
  const { kubelet, did } = kubeletWith({ schedule: refuse });
  await expect(kubelet.stop(signal, { afterMs: 0 })).rejects.toThrow("refused");
  expect(did).toEqual([]);
  const onProblem = vi.fn();
  await kubelet.stop(signal, { afterMs: 0, onProblem });
  expect([did, onProblem.mock.calls]).toEqual([["stop"], [["recovery timer", "refused"]]]);
});

test("a run that ends while the timer is being set stops nothing", async () => {
  const ended = new AbortController();
  const { kubelet, did } = kubeletWith({ schedule: async () => ended.abort() });
  await kubelet.stop(ended.signal, { afterMs: 0 });
  expect(did).toEqual([]);
});

test.each([
  [{ stopped: true, lastStartMs: 5 }, 5, true],
  [{ stopped: true, lastStartMs: undefined }, 0, true],
  [{ stopped: true, lastStartMs: 6 }, undefined, true],
  [{ stopped: true, lastStartMs: 6 }, 5, false],
  [{ stopped: false, lastStartMs: 0 }, undefined, false],
])("%j is confirmed stopped since %j: %j", async (state, sinceMs, isConfirmed) => {
  const answer = await kubeletWith({ state })
    .kubelet.confirmStopped(sinceMs)
    .catch((error) => error);
  expect(answer).toEqual(isConfirmed ? undefined : expect.any(Refusal));
});

test.each([
  [true, ["schedule 11000"]],
  [false, []],
])("keeping it stopped moves a timer, and makes none (there is one: %j)", async (isScheduled, expected) => {
  const { kubelet, did } = kubeletWith({ isScheduled: async () => isScheduled });
  await kubelet.keepStopped(1000);
  expect(did).toEqual(expected);
});

test("the timer goes only once the start is under way", async () => {
  const { kubelet, did } = kubeletWith();
  await kubelet.start();
  expect(did).toEqual(["start", "cancel"]);
});

test.each([
  [300, 300],
  [undefined, 2000],
  [9000, 2000],
])("a kubelet that ignores its stop, and is given %j ms, is killed after %j", async (killAfterMs, expectedMs) => {
  const clock = new FakeClock();
  let killedAtMs;
  const systemd = {
    stop: async () => {},
    kill: async () => void (killedAtMs = clock.nowMs()),
    hasJob: async () => false,
    isDown: async () => killedAtMs !== undefined,
    property: async () => 0,
  };
  const kubelet = new HostKubelet(new KubeletUnit(systemd, "kubelet.service", clock), {});
  await Promise.all([kubelet.stop(signal, undefined, killAfterMs), clock.advance(5000)]);
  expect([killedAtMs >= expectedMs, killedAtMs <= expectedMs + 100]).toEqual([true, true]);
});
