import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { BootHistory } from "../../../src/daemon/boot-history.ts";
import { FileStore } from "../../../src/state/store.ts";
import { killedPod } from "../report/samples.ts";
import { reportOf } from "../support/drill-orders.ts";
import { failNext } from "../support/fake-node.ts";
import { settingsOf } from "../support/pods.ts";
import { scratchFolder } from "../support/temporary.ts";

/** A state folder, and the agents that come and go on it. */
class Host {
  folder = scratchFolder();
  store = new FileStore(this.folder);
  boots = 1;
  bootedAtMs = 0;
  inService = true;
  underWay;
  history;
  uncleanEvents = 0;
  apiIsUp = true;
  killedEvents = [];
  #minutes = 0;

  #wallTime = () => new Date(++this.#minutes * 60_000);

  async startAgent() {
    this.bootHistory = new BootHistory({
      store: this.store,
      settings: settingsOf(),
      site: { nodeName: "node", bootId: `boot-${this.boots}`, bootedAtMs: this.bootedAtMs, agentVersion: "0" },
      clock: { wallTime: this.#wallTime },
      log: { warn() {} },
      underWay: () => this.underWay,
      isInService: () => this.inService,
      onHistory: (history) => (this.history = history),
      onUnclean: () => this.uncleanEvents++,
      onKilled: async ({ startedAt }) => this.apiIsUp && this.killedEvents.push(startedAt) > 0,
    });
    await this.returnToService();
    // Waits for the update that an Event's delivery has begun.
    await this.bootHistory.update();
    return this;
  }

  returnToService() {
    this.inService = true;
    return this.bootHistory.update();
  }

  async leaveReport(fields) {
    const report = reportOf({ bootId: `boot-${this.boots}`, startedAt: this.#wallTime().toISOString(), ...fields });
    this.inService = false;
    await this.store.writeReport(report);
    await this.bootHistory?.update();
    return report;
  }

  boot() {
    this.boots++;
    return this.startAgent();
  }

  async uncleanBoots() {
    const { reports } = await this.store.readReports();
    return reports.filter(({ outcome }) => outcome === "unclean").map(({ bootId }) => bootId);
  }
}

const running = () => new Host().startAgent();

describe("a boot ended uncleanly", () => {
  test.each([
    ["if nothing happened in it", undefined],
    ["if its shutdown was cancelled", { outcome: "cancelled" }],
    ["if its shutdown was cancelled when the work was done", { outcome: "clean" }],
    ["after a drill", { trigger: "drill" }],
  ])("%s", async (_, fields) => {
    const host = await running();
    if (fields) await host.leaveReport(fields);
    await host.returnToService();
    await host.boot();
    expect([await host.uncleanBoots(), host.uncleanEvents]).toEqual([["boot-1"], 1]);
    expect(host.history.lastShutdown).toMatchObject({ outcome: "unclean", trigger: "none" });
  });

  test("in mid-drill", async () => {
    const host = await running();
    await host.leaveReport({ trigger: "drill", outcome: "interrupted" });
    await host.boot();
    expect(await host.uncleanBoots()).toEqual(["boot-1"]);
  });

  test("each time, whatever the boots before it did", async () => {
    const host = await running();
    await host.leaveReport({});
    await host.boot();
    await host.boot();
    await host.boot();
    expect(await host.uncleanBoots()).toEqual(["boot-3", "boot-2"]);
  });
});

describe("a boot did not end uncleanly", () => {
  test.each([
    ["a handled shutdown", { outcome: "degraded" }],
    ["an interrupted shutdown", { outcome: "interrupted" }],
    ["an observed shutdown", { observeOnly: true }],
  ])("after %s, even if an earlier one was cancelled", async (_, fields) => {
    const host = await running();
    await host.leaveReport({ outcome: "cancelled" });
    await host.returnToService();
    const report = await host.leaveReport(fields);
    await host.boot();
    expect([await host.uncleanBoots(), host.uncleanEvents, host.history.lastShutdown]).toEqual([[], 0, report]);
  });

  test("before the first install", async () => {
    const host = await running();
    expect([host.uncleanEvents, host.history]).toEqual([0, {}]);
  });

  test("under a release that noted no boots", async () => {
    const host = new Host();
    await host.leaveReport({ outcome: "cancelled" });
    await host.boot();
    expect(await host.uncleanBoots()).toEqual([]);
  });

  test("because the agent restarts", async () => {
    const host = await running();
    await host.startAgent();
    expect(await host.uncleanBoots()).toEqual([]);
  });

  test("for all that a damaged note says, and the next is judged again", async () => {
    const host = await running();
    writeFileSync(join(host.folder, "boot.json"), "{");
    await host.boot();
    await host.boot();
    expect(await host.uncleanBoots()).toEqual(["boot-2"]);
  });
});

describe("an unclean end is told once", () => {
  const full = new Error("ENOSPC");

  test.each([
    ["through updates and restarts", 0],
    ["if the new boot cannot be noted", Infinity],
  ])("%s", async (_, failures) => {
    const host = await running();
    failNext(host.store, "writeBoot", full, failures);
    await host.boot();
    await Promise.all([host.bootHistory.update(), host.bootHistory.update()]);
    await host.startAgent();
    expect([await host.uncleanBoots(), host.uncleanEvents]).toEqual([["boot-1"], 1]);
  });

  test.each([
    ["its report", ["writeReport"]],
    ["anything", ["writeReport", "writeBoot"]],
  ])("and stays in the history, if the disk does not take %s", async (_, writes) => {
    const host = await running();
    for (const write of writes) failNext(host.store, write, full, Infinity);
    await host.boot();
    await host.bootHistory.update();
    expect([host.uncleanEvents, host.history.lastShutdown?.outcome]).toEqual([1, "unclean"]);
  });
});

test("the history leaves out the draft of what is under way", async () => {
  const host = await running();
  const good = await host.leaveReport({ trigger: "drill" });
  const draft = await host.leaveReport({ trigger: "drill", outcome: "interrupted" });
  expect(host.history).toEqual({ lastDrill: draft, lastGoodDrill: good });
  host.underWay = draft.startedAt;
  await host.bootHistory.update();
  expect(host.history).toEqual({ lastDrill: good, lastGoodDrill: good });
});

test("a soft reboot keeps the boot's id, and is unclean unless a shutdown came before it", async () => {
  const host = await new Host().startAgent();
  const rebootSoftly = () => ((host.bootedAtMs += 1000), host.startAgent());
  await host.leaveReport();
  await rebootSoftly();
  await host.startAgent();
  expect(await host.uncleanBoots()).toEqual([]);
  await rebootSoftly();
  await host.startAgent();
  expect(await host.uncleanBoots()).toEqual(["boot-1"]);
});

describe("killed pods are told of after the boot", () => {
  const killing = { outcome: "degraded", pods: [killedPod("db")] };

  test("once, however many agents start and boots follow", async () => {
    const host = await running();
    const { startedAt } = await host.leaveReport(killing);
    expect(host.killedEvents).toEqual([]);
    await host.boot();
    await host.startAgent();
    await host.leaveReport({});
    await host.boot();
    expect(host.killedEvents).toEqual([startedAt]);
  });

  test("by a later agent or boot, if the API is away until then", async () => {
    const host = await running();
    const { startedAt } = await host.leaveReport(killing);
    host.apiIsUp = false;
    await host.boot();
    await host.startAgent();
    await host.leaveReport({});
    host.apiIsUp = true;
    await host.boot();
    await host.startAgent();
    expect(host.killedEvents).toEqual([startedAt]);
  });

  test.each([
    ["a drill", { trigger: "drill" }],
    ["a shutdown that the node had returned from", { outcome: "cancelled" }],
  ])("but not those of %s", async (_, fields) => {
    const host = await running();
    await host.leaveReport({ ...killing, ...fields });
    await host.returnToService();
    await host.boot();
    expect(host.killedEvents).toEqual([]);
  });
});
