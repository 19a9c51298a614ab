import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { describe, expect, test, vi } from "vitest";
import { failureOfStatus, noAnswer } from "../../../src/notify/not-sent.ts";
import { Notifier } from "../../../src/notify/notifier.ts";
import { MOST_WAITING } from "../../../src/notify/outbox.ts";
import { NoticeFile } from "../../../src/state/notice-file.ts";
import { drillReport, killedPod, shutdownReport, uncleanReport } from "../report/samples.ts";
import { FakeClock, FakeNode, never } from "../support/fake-node.ts";
import { makePod, settingsOf } from "../support/pods.ts";
import { scratchFolder } from "../support/temporary.ts";
import { recordOf } from "./samples.ts";

const targetsOf = (...names) => names.map((name) => ({ url: `https://hush.example/${name}`, format: "json" }));

/** A node's disk and its receivers, and the agents that come and go. A receiver's `answers` is a status, or gives one. */
class Host {
  clock = new FakeClock();
  boots = 1;
  reports = [];
  answers = {};
  taken = {};
  logged = [];
  isReady = true;
  underWay;
  kept;
  file = {
    read: async () => structuredClone(this.kept),
    write: async (kept) => void (this.kept = structuredClone(kept)),
    remove: async () => (this.kept = undefined),
  };

  sender = {
    prepare: async () => {},
    send: async ({ url }, notice, late) => {
      const name = url.split("/").at(-1);
      const answer = this.answers[name] ?? 200;
      const status = typeof answer === "function" ? await answer(notice) : answer;
      if (status !== 200) return failureOfStatus(status);
      (this.taken[name] ??= []).push({ ...notice, late });
    },
  };

  async startAgent(...names) {
    void this.notifier?.close();
    await this.pass();
    const note = (fields, message) => this.logged.push({ ...fields, message });
    this.ports = {
      clock: this.clock,
      log: { info: note, warn: note },
      site: { nodeName: "node-1", bootId: `boot-${this.boots}`, bootedAtMs: 0 },
      settings: { ...settingsOf(), notify: targetsOf(...names) },
      nodeApi: { isReadySince: async () => this.isReady },
    };
    this.notifier = new Notifier({ ...this, reports: async () => this.reports, underWay: () => this.underWay });
    this.notifier.takeSettings();
    await this.pass();
    return this;
  }

  pass = (ms = 0) => this.clock.advance(ms);
  got = (name = "a") => (this.taken[name] ?? []).map(({ event, late }) => (late ? `late ${event}` : event));

  reload(...names) {
    this.ports.settings = { ...this.ports.settings, notify: targetsOf(...names) };
    this.notifier.takeSettings();
    return this.pass();
  }

  async begin(changes = {}) {
    await this.pass(1000);
    this.record = recordOf({
      bootId: `boot-${this.boots}`,
      startedAt: this.clock.wallTime().toISOString(),
      ...changes,
    });
    this.underWay = this.record.startedAt;
    this.notifier.begun(this.record);
    await this.pass();
  }

  async end(report = shutdownReport()) {
    this.reports.unshift({ ...report, startedAt: this.record.startedAt });
    void this.notifier.ended(this.reports[0]);
    await this.pass();
    this.underWay = undefined;
  }

  comeBack() {
    this.notifier.catchUp();
    this.notifier.returned();
    return this.pass();
  }

  async shutDown(report?) {
    await this.begin();
    await this.end(report);
  }

  async boot(...names) {
    this.boots++;
    this.underWay = undefined;
    await this.startAgent(...names);
    await this.comeBack();
  }
}

const running = (...names) => new Host().startAgent(...names);

describe("each notice goes out once", () => {
  test("through a reboot, with the killed pods in the last two, and the return's hooks in the last", async () => {
    const host = await running("a");
    await host.comeBack();
    await host.shutDown(shutdownReport({ outcome: "degraded", pods: [killedPod("db")] }));
    host.reports[0].hooks = [{ name: "late", when: "after-return", result: "timeout", timeoutMs: 1 }];
    await host.boot("a");
    const killedPods = { count: 1, names: ["shop/db"] };
    expect(host.taken.a).toMatchObject([
      { event: "begun", late: false },
      { event: "ended", late: false, result: { killedPods, failedHooks: { count: 0 } } },
      { event: "back", late: false, rebooted: true, result: { killedPods, failedHooks: { names: ["late"] } } },
    ]);
  });

  test("though the agent restarts after every step", async () => {
    const host = await running("a");
    await host.begin();
    await host.startAgent("a");
    host.notifier.begun(host.record);
    await host.end();
    await host.startAgent("a");
    host.notifier.catchUp();
    await host.boot("a");
    await host.startAgent("a");
    await host.comeBack();
    expect(host.got()).toEqual(["begun", "ended", "back"]);
  });

  test("for a cancelled shutdown", async () => {
    const host = await running("a");
    await host.shutDown(shutdownReport({ outcome: "cancelled" }));
    await host.comeBack();
    expect(host.taken.a).toMatchObject([{}, { result: { outcome: "cancelled" } }, { event: "back", rebooted: false }]);
  });

  test("for a drill, which ends after its return", async () => {
    const host = await running("a");
    await host.begin({ drill: {} });
    await host.pass(600_000);
    await host.comeBack();
    expect(host.got()).toEqual(["begun"]);
    await host.end(drillReport());
    expect([host.got(), host.taken.a.every(({ drill }) => drill)]).toEqual([["begun", "ended", "back"], true]);
  });

  test("for a drill that a shutdown takes over from", async () => {
    const host = await running("a");
    await host.begin({ drill: {} });
    const { startedAt } = host.record;
    await host.begin();
    void host.notifier.ended(drillReport({ startedAt }));
    await host.end();
    expect(host.taken.a.map(({ event, drill, result }) => [event, drill, result?.outcome])).toEqual([
      ["begun", true, undefined],
      ["ended", true, "interrupted"],
      ["begun", false, undefined],
      ["ended", false, "clean"],
    ]);
  });

  test("for a shutdown that the power cut short, from its draft", async () => {
    const host = await running("a");
    await host.begin();
    host.reports = [shutdownReport({ startedAt: host.underWay, outcome: "interrupted", pods: [killedPod("db")] })];
    await host.boot("a");
    expect(host.got()).toEqual(["begun", "late ended", "back"]);
    expect(host.taken.a[1].result).toMatchObject({ outcome: "interrupted", killedPods: { count: 1 } });
  });

  test("for an observer that restarts in mid-shutdown, and has no record of it", async () => {
    const host = await running("a");
    host.ports.settings.observeOnly = true;
    await host.shutDown();
    await host.startAgent("a");
    host.ports.settings.observeOnly = true;
    await host.begin({ trigger: "already-preparing" });
    await host.end();
    expect(host.got()).toEqual(["begun", "ended"]);
  });

  test("after an unclean boot, though each agent finds it anew because the disk takes no report", async () => {
    const host = new Host();
    for (const startedAt of ["1970-01-01T00:00:00.000Z", "1970-01-01T00:00:01.000Z"]) {
      await host.startAgent("a");
      host.notifier.unclean({ ...uncleanReport(), startedAt });
      await host.comeBack();
    }
    expect(host.got()).toEqual(["unclean"]);
  });
});

test.each([
  [5000, true],
  [100_000, false],
])("back waits for a node that is Ready after %i ms, and says ready: %s", async (afterMs, ready) => {
  const host = await running("a");
  await host.shutDown();
  host.isReady = false;
  await host.boot("a");
  await host.pass(afterMs);
  host.isReady = true;
  await host.pass(1000);
  expect(host.taken.a[2]).toMatchObject({ event: "back", ready });
});

test("a node that goes down again before it is Ready is not said to be back", async () => {
  const host = await running("a");
  await host.shutDown();
  host.isReady = false;
  await host.boot("a");
  await host.shutDown();
  await host.pass(200_000);
  expect(host.got()).toEqual(["begun", "ended", "begun", "ended"]);
});

test("nothing is kept or told of the time without a target", async () => {
  const host = await running("a");
  await host.shutDown();
  await host.boot();
  await host.shutDown();
  expect(host.kept).toBeUndefined();
  await host.boot("a");
  expect(host.got()).toEqual(["begun", "ended"]);
});

describe("what could not be sent", () => {
  test("is on disk before the try, follows after the boot in order, and holds no other target up", async () => {
    const host = await running("a", "b");
    const savedAtTry = [];
    host.answers.a = () => (savedAtTry.push(host.kept.outboxes[0].waiting.length), 503);
    await host.shutDown();
    expect([savedAtTry[0], host.got("b")]).toEqual([1, ["begun", "ended"]]);
    expect(JSON.stringify([host.kept, host.logged])).not.toContain("hush");
    await host.boot("a", "b");
    await host.pass(5000);
    host.answers.a = 200;
    await host.pass(30_000);
    expect(host.got()).toEqual(["late begun", "late ended", "back"]);
    expect(host.taken.a.map(({ id, time }) => [id, time])).toEqual(host.taken.b.map(({ id, time }) => [id, time]));
    expect(host.logged.filter(({ error }) => error)).toMatchObject([{ target: 1 }, { target: 1 }]);
  });

  test("is bounded, and the newest stay", async () => {
    const host = await running("a");
    host.answers.a = 503;
    for (let count = 0; count < MOST_WAITING; count++) await host.shutDown();
    const { waiting } = host.kept.outboxes[0];
    expect([waiting.length, waiting.at(-1).notice.shutdown.startedAt]).toEqual([MOST_WAITING, host.record.startedAt]);
  });

  test("blocks nothing if the receiver will never take it, and is not tried for ever", async () => {
    const host = await running("a");
    host.answers.a = ({ event }) => (event === "begun" ? 400 : 200);
    await host.shutDown();
    expect([host.got(), host.kept.outboxes[0].waiting]).toEqual([["ended"], []]);
  });

  test("is posted five times in all, also through a boot, to a receiver that may be showing it", async () => {
    const host = await running("a");
    const posted = [];
    host.answers.a = ({ event }) => (posted.push(event), 303);
    await host.shutDown();
    await host.pass(30_000);
    expect(posted).toEqual(["begun", "begun"]);
    await host.boot("a");
    await host.pass(24 * 3_600_000);
    expect(posted).toEqual(["begun", "ended", "back"].flatMap((event) => Array(5).fill(event)));
  });

  test.each([
    ["its correction", ["fixed", "b"], { fixed: 2, b: 2 }],
    ["its target in a new position", ["new", "b", "a"], { a: 2, b: 2 }],
    ["nobody if its target is removed", ["b"], { b: 2 }],
  ])("goes to %s", async (_, names, counts) => {
    for (const change of ["reload", "startAgent"]) {
      const host = await running("a", "b");
      host.answers.a = 400;
      await host.shutDown();
      host.answers.a = 200;
      await host[change](...names);
      await host.pass(600_000);
      expect(Object.fromEntries(Object.keys(host.taken).map((name) => [name, host.got(name).length]))).toEqual(counts);
    }
  });
});

test("a disk that hangs does not keep a notice back", async () => {
  const host = await running("a");
  host.file.write = never;
  await host.begin();
  await host.pass(500);
  expect(host.got()).toEqual(["begun"]);
});

test.each([
  ["waits for a request under way, which a successor would repeat", "cancelled", false],
  ["does not wait for one again when the host is going down", "clean", true],
])("the agent's exit %s", async (_, outcome, hasClosed) => {
  const host = await running("a");
  host.answers.a = never;
  await host.shutDown(shutdownReport({ outcome }));
  const closed = vi.fn();
  void host.notifier.close().then(closed);
  await host.pass();
  expect(closed.mock.calls.length > 0).toBe(hasClosed);
});

describe("in a real agent's shutdown", () => {
  const silentAtTheEnd = async (_, { event }) => (event === "ended" ? never() : undefined);

  async function shutDown(send, { stopMs = 3000, limitMs = Infinity } = {}) {
    const node = new FakeNode([makePod("web", { graceMs: 600_000, behaviour: { stopMs } })]);
    node.limitMs = limitMs;
    node.ports.settings = { ...node.ports.settings, notify: send ? targetsOf("a") : [] };
    const sender = { prepare: async () => {}, send: (_, notice) => send(node.clock, notice) };
    const [file, underWay] = [new Host().file, () => node.agent.underWay];
    const notifier = new Notifier({ ports: node.ports, sender, file, underWay, reports: async () => node.reports });
    notifier.takeSettings();
    await node.startAgent(notifier);
    await node.announce(true, 200_000);
    return { before: node.history.filter(({ what }) => what !== "unlock"), unlockMs: node.at("unlock") };
  }

  test.each([
    ["that never answers", never, 0],
    ["whose last try has timed out", (clock) => clock.sleep(1900).then(() => noAnswer(10, "connecting")), 0],
    ["that falls silent at the end", silentAtTheEnd, 2000],
    ["that refuses at once", async () => failureOfStatus(503), 0],
    ["that takes 300 ms", (clock) => clock.sleep(300), 300],
  ])("a receiver %s changes no step, and holds the lock for its time at most", async (_, send, heldMs) => {
    const alone = await shutDown(undefined);
    expect(await shutDown(send)).toEqual({ before: alone.before, unlockMs: alone.unlockMs + heldMs });
  });

  test("the lock is released by the deadline all the same", async () => {
    const short = { stopMs: Infinity, limitMs: 5000 };
    const [alone, { unlockMs }] = [await shutDown(undefined, short), await shutDown(silentAtTheEnd, short)];
    expect(alone.unlockMs + 2000).toBeGreaterThan(5000);
    expect(unlockMs).toBeLessThan(5000);
  });
});

describe("the file", () => {
  test("of format 1 opens whole", async () => {
    const folder = "test/unit/fixtures/format-1/notices";
    const { formatVersion, ...content } = JSON.parse(readFileSync(`${folder}/notices.json`, "utf8"));
    expect([formatVersion, await new NoticeFile(scratchFolder(), folder).read()]).toEqual([1, content]);
  });

  test("survives a boot, and without a disk a restart", async () => {
    const [run, state] = [scratchFolder(), scratchFolder()];
    const kept = { uncleanToldIn: "boot-1/0", outboxes: [] };
    await new NoticeFile(run, state).write(kept);
    expect(await new NoticeFile(scratchFolder(), state).read()).toEqual(kept);

    rmSync(state, { recursive: true });
    writeFileSync(state, "");
    await expect(new NoticeFile(run, state).write({ outboxes: [] })).rejects.toThrow();
    expect(await new NoticeFile(run, state).read()).toEqual({ outboxes: [] });
  });
});

test("a receiver that asks for a wait is left alone for that long", async () => {
  const [host, triedAt] = [new Host(), []];
  host.sender.send = async () => (
    triedAt.push(host.clock.nowMs()),
    Object.assign(failureOfStatus(429), { retryAfterMs: 20_000 })
  );
  await host.startAgent("a");
  host.notifier.begun(recordOf());
  await host.pass(30_000);
  expect(triedAt).toEqual([0, expect.toSatisfy((ms) => ms >= 20_000)]);
});
