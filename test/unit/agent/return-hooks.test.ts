import { expect, test } from "vitest";
import { leaveNode } from "../../../src/agent/cleanup.ts";
import { reportOf } from "../support/drill-orders.ts";
import { hookThat } from "../support/fake-hooks.ts";
import { FakeNode, never } from "../support/fake-node.ts";
import { makePod, ownedBy } from "../support/pods.ts";

const startedAt = new Date(-60_000).toISOString();
const RECORD = {
  bootId: "boot-0",
  trigger: "logind",
  startedAt,
  startMs: 0,
  deadlineMs: 1,
  released: true,
  missed: [],
};
const back = (name, behaviour) => hookThat(name, "after-return", behaviour);

async function booted(hooks, fields = {}, pods = []) {
  const node = Object.assign(new FakeNode(pods, { hooks }), {
    record: RECORD,
    reports: [reportOf({ startedAt })],
    ...fields,
  });
  await node.startAgent();
  return node;
}

test("they run after the uncordon, are told how the shutdown went, and join its report", async () => {
  const node = await booted([back("bad", { ms: 1000, code: 1 }), back("good", { ms: 1000 })]);
  await node.clock.advance(1500);
  expect(node.agent.isReturned).toBe(false);
  await node.clock.advance(1000);
  expect(node.did(/cordon|^start/)).toEqual(["uncordon", "start bad", "start good"]);
  expect(node.hooks.factsOf("good")).toMatchObject({
    when: "after-return",
    outcome: "clean",
    rebooted: true,
    drill: false,
  });
  expect(node.reports.at(-1)).toMatchObject({
    outcome: "degraded",
    hooks: [
      { name: "bad", result: "failed", startMs: 60_000, endMs: 61_000 },
      { name: "good", result: "ok" },
    ],
    problems: [{ step: "host-hook" }],
  });
  expect(node.agent.isReturned).toBe(true);
});

test("an ordinary start of the agent runs none", async () => {
  const node = await booted([back("one", { ms: 0 })], { record: undefined });
  await node.clock.advance(200_000);
  expect(node.hooks.runs).toEqual([]);
});

test("after a cancel they wait for the storage pods, as after a boot", async () => {
  const osd = makePod("osd", { ...ownedBy("DaemonSet"), tierAnnotation: "storage" });
  const node = await booted([back("one", { ms: 0 })], { record: { ...RECORD, bootId: "boot-1" } }, [osd]);
  await node.clock.advance(5000);
  expect(node.did(/cordon|^start/)).toEqual(["uncordon"]);
  node.cache.put({ ...osd, ready: true });
  await node.clock.advance(1000);
  expect(node.hooks.factsOf("one").rebooted).toBe(false);
});

test.each([
  ["a restart of the agent waits for the one that runs", () => {}, "ok"],
  ["another boot does not run it again", (node) => (node.hooks.forgetAll(), (node.journal = [])), "interrupted"],
])("%s", async (_, between, result) => {
  const node = await booted([back("one", { ms: 5000 }), back("two", { ms: 0 })]);
  await node.clock.advance(1000);
  node.stop.abort();
  await node.exited;
  between(node);
  await node.startAgent();
  await node.clock.advance(10_000);
  expect(node.did(/^start/)).toEqual(["start one", "start two"]);
  expect(node.reports.at(-1).hooks.map((hook) => hook.result)).toEqual([result, "ok"]);
});

test("a disk that hangs does not keep them from running", async () => {
  const node = new FakeNode([], { hooks: [back("one", { ms: 0 })] });
  Object.assign(node.ports.store, { readShutdown: async () => RECORD, readReport: never, writeShutdown: never });
  await node.startAgent();
  await node.clock.advance(10_000);
  expect([node.hooks.factsOf("one").outcome, node.agent.isReturned]).toEqual([null, true]);
});

test("after a cancel they do not wait for ever for an API that a hook may have cut off", async () => {
  const node = await booted([back("vpn", { ms: 0 })], { record: { ...RECORD, bootId: "boot-1" }, api: "down" });
  await node.clock.advance(100_000);
  expect(node.at("start vpn")).toBe(90_000);
});

test("a shutdown with no hooks of its own kills one, and the last report keeps what they did", async () => {
  const node = await booted([back("bad", { ms: 0, code: 1 }), back("slow", { timeout: "60s" })]);
  await node.clock.advance(1000);
  await node.announce(true, 1000);
  expect(node.at("end slow")).toBe(1000);
  expect(node.reports.findLast((report) => report.startedAt === startedAt)).toMatchObject({
    outcome: "degraded",
    problems: [{ step: "host-hook" }],
    hooks: [{ result: "failed" }, { result: "running" }],
  });
});

test("one that a stop of the agent kept from starting is left to the next process", async () => {
  const node = new FakeNode([], { hooks: [back("one", { ms: 0 })] });
  Object.assign(node.ports.store, { readShutdown: async () => RECORD, writeShutdown: () => node.clock.sleep(1000) });
  await node.startAgent();
  await node.clock.advance(500);
  node.stop.abort();
  await node.exited;
  await node.startAgent();
  await node.clock.advance(10_000);
  expect(node.did(/^start/)).toEqual(["start one"]);
});

test("cleanup waits for them", async () => {
  const node = Object.assign(new FakeNode([], { hooks: [back("slow", { ms: 40_000, timeout: "1m" })] }), {
    record: RECORD,
  });
  const leaving = leaveNode(node.ports, {
    isHostGoingDown: async () => false,
    restoreLimit: async () => {},
    withdrawStatus: async () => {},
    removeUnits: async () => {},
  });
  await Promise.all([leaving, node.clock.advance(60_000)]);
  expect([node.hooks.runs[0].end.result, node.record]).toEqual(["ok", undefined]);
});

test("a shutdown does not wait for one, which ends before the next hook begins", async () => {
  const node = await booted([back("unset", { timeout: "60s" }), hookThat("set", "before-workloads", { ms: 0 })]);
  await node.clock.advance(1000);
  await node.announce(true, 1000);
  expect([node.did(/^(start|end)/), node.at("unlock")]).toEqual([
    ["start unset", "end unset", "start set", "end set"],
    1000,
  ]);
});
