import { describe, expect, test } from "vitest";
import { Refusal } from "../../../src/base/errors.ts";
import { failNext, FakeNode } from "../support/fake-node.ts";
import { among, peer, stepsOf } from "../support/peers.ts";
import { makePod, ownedBy } from "../support/pods.ts";

const MINUTE = 60_000;
/** It began ten minutes before the boot. */
const RECORD = {
  bootId: "boot-0",
  trigger: "logind",
  startedAt: new Date(-10 * MINUTE).toISOString(),
  startMs: 0,
  deadlineMs: 1,
  stoppedKubelet: true,
  released: true,
  missed: [],
  declared: { cluster: true },
};
const backAt = (name, ms) => (nowMs) =>
  (nowMs < ms ? peer(name, { [-9 * MINUTE]: "done" }, { silentFromMs: -9 * MINUTE }) : peer(name, { [ms]: "armed" }))(
    nowMs,
  );

async function booted(peers, { pods = [], ...fields } = {}) {
  const node = Object.assign(new FakeNode(pods), { record: RECORD, ...fields });
  if (peers) among(node, ...peers);
  return node.startAgent();
}

async function uncordonOf(booting) {
  const node = await booting;
  await node.clock.advance(10 * MINUTE);
  return node.at("uncordon");
}

describe("an agent in service", () => {
  test("says so with its budget, once an hour, and takes that back when it exits", async () => {
    const node = await new FakeNode([]).startAgent();
    await node.clock.advance(90 * MINUTE);
    node.stop.abort();
    await node.clock.advance(0);
    expect(node.said).toEqual([
      { atMs: 0, step: "armed", budgetMs: 100_000, upMs: 0 },
      { atMs: 60 * MINUTE, step: "armed", budgetMs: 100_000, upMs: 60 * MINUTE },
      { atMs: 90 * MINUTE, step: undefined },
    ]);
  });

  test("keeps trying until the kubelet has made the Lease", async () => {
    const node = new FakeNode([]);
    failNext(node.ports.leases, "say", new Refusal("404"), 5);
    await (await node.startAgent()).clock.advance(10_000);
    expect(node.said.map(({ step }) => step)).toEqual(["armed"]);
  });

  test("leaves its last step when the host goes down, and an observer says nothing", async () => {
    for (const [observeOnly, last] of [
      [false, "done"],
      [true, undefined],
    ]) {
      const node = await new FakeNode([], { observeOnly }).startAgent();
      await node.announce(true, 1000);
      node.stop.abort();
      await node.clock.advance(1000);
      expect([node.said.at(-1)?.step, node.said.length > 0]).toEqual([last, !observeOnly]);
    }
  });
});

describe("after a cluster shutdown the cordon", () => {
  test("stays until the last former member is back, and goes on the next whole second", async () => {
    expect(await uncordonOf(booted([backAt("b", 20_000), backAt("c", 100_300)]))).toBe(101_000);
  });

  test.each([
    [5000, 21_300],
    [25_000, 20_000],
  ])("goes a moment later on the first node up: with a peer that has been up for %i ms, at %i", async (upMs, atMs) => {
    const other = (nowMs) => ({ ...backAt("b", 20_000)(nowMs), note: { upMs } });
    expect(await uncordonOf(booted([other]))).toBe(atMs);
  });

  test("waits for a node that could not tell of its shutdown", async () => {
    const blind = (nowMs) =>
      peer("b", { [-60 * MINUTE]: "armed" }, { silentFromMs: nowMs < 50_000 ? -10 * MINUTE : Infinity })(nowMs);
    expect(await uncordonOf(booted([blind]))).toBe(50_000);
  });

  test("waits also if this host boots with its clock where it stopped", async () => {
    const node = new FakeNode([]);
    Object.assign(node, { record: RECORD }).clock.wallTime = () => new Date(node.clock.nowMs() - 10 * MINUTE);
    among(node, backAt("b", 50_000));
    const { list } = node.ports.leases;
    node.ports.leases.list = async (...args) => ({ ...(await list(...args)), serverTimeMs: node.clock.nowMs() });
    expect(await uncordonOf(node.startAgent())).toBe(50_000);
  });

  test("waits three minutes at most, from the API's first answer", async () => {
    const node = await booted([backAt("b", Infinity)], { api: "down" });
    await node.clock.advance(5 * MINUTE);
    node.api = "up";
    expect(await uncordonOf(node)).toSatisfy((ms) => ms >= 8 * MINUTE && ms <= 8.5 * MINUTE);
  });

  test.each([
    ["a node that was off long before", [peer("b", { [-99 * MINUTE]: "done" }, { silentFromMs: -99 * MINUTE })], 1000],
    ["peers that it may not read", undefined, 3000],
  ])("does not wait for %s", async (_, peers, atMs) => {
    expect(await uncordonOf(booted(peers))).toBe(atMs);
  });

  test("does not wait after any other shutdown", async () => {
    expect(await uncordonOf(booted([backAt("b", Infinity)], { record: { ...RECORD, declared: undefined } }))).toBe(0);
  });

  test("counts this node as back only once its network is ready", async () => {
    const cni = makePod("cni", { ...ownedBy("DaemonSet"), tierAnnotation: "network" });
    const node = await booted([], { pods: [cni] });
    await node.clock.advance(20_000);
    node.cache.put({ ...cni, ready: true });
    await node.clock.advance(1000);
    expect(stepsOf(node)).toEqual([
      ["returning", 0],
      ["armed", 20_500],
    ]);
  });

  test("goes at once on restore", async () => {
    const node = await booted([backAt("b", Infinity)]);
    await node.clock.advance(5000);
    const restored = node.agent.restore();
    await node.clock.advance(0);
    expect([await restored, node.at("uncordon")]).toEqual([{ shutdownPending: false }, 5000]);
  });
});
