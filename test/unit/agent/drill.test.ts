/** A drill inside the agent: cases that the simulation cannot see, or produces too seldom to hold in place. */
import { describe, expect, test, vi } from "vitest";
import { Drill } from "../../../src/agent/drill.ts";
import { HostKubelet } from "../../../src/host/host-kubelet.ts";
import { KubeletUnit } from "../../../src/host/kubelet-unit.ts";
import { RecoveryTimer } from "../../../src/host/recovery-timer.ts";
import { CRITICAL_PRIORITY } from "../../../src/plan/policy.ts";
import { orderOf, ownedPod } from "../support/drill-orders.ts";
import { FakeNode, giveVolume, never } from "../support/fake-node.ts";
import { main } from "../support/pods.ts";
import { scratchFolder } from "../support/temporary.ts";

const BUDGET_MS = 100_000;
const slow = (stopMs, preStop?) => ({ behaviour: { stopMs, preStop } });
const armed = (pods) => new FakeNode(pods).startAgent();

async function beginDrill(node, fields, ms) {
  const steps = [];
  const drill = new Drill(orderOf(fields), (step) => steps.push(step));
  const ended = node.agent.drill(drill);
  await node.clock.advance(ms);
  return { drill, steps, ended };
}

/** As the real one, it is no longer listed once its folders are gone. */
function giveForgettableVolume(node, forgetMs = 0) {
  const volume = giveVolume(node, "uid-db");
  volume.forget.mockImplementation(() => {
    node.ports.volumes.list = async () => [];
    return node.clock.sleep(forgetMs);
  });
  return volume;
}

test("a drill's first step is its record", async () => {
  const node = await armed([ownedPod("db")]);
  const { steps, ended } = await beginDrill(node, {}, 1000);
  const { startedAt } = (await ended).report;
  expect(steps[0]).toMatchObject({ kind: "record", record: { trigger: "drill", startedAt, drill: orderOf() } });
});

test.each([
  ["works", async () => {}],
  ["fails", () => Promise.reject(new Error("bus"))],
])("a drill runs though it is accepted during a check of the lock that %s", async (_, outcome) => {
  const node = await armed([ownedPod("web")]);
  node.ports.logind.lock = () => node.clock.sleep(100).then(outcome);
  await node.clock.advance(15_050);
  await beginDrill(node, {}, 10_000);
  expect(node.did(/SIGTERM|^kubelet/)).toEqual(["kubelet stop", "SIGTERM web/main", "kubelet start"]);
});

test("a drill leaves alone the volume of a pod that neither the API nor the runtime tells of", async () => {
  const node = await armed([ownedPod("web")]);
  const { unpublish, unstage } = giveVolume(node, "uid-unknown");
  const { ended } = await beginDrill(node, { selector: "name=web" }, BUDGET_MS);
  expect([unpublish.mock.calls, unstage.mock.calls]).toEqual([[], []]);
  expect((await ended).report).toMatchObject({ outcome: "clean", volumes: [] });
});

test("a drill without the API delists its volumes before the kubelet starts", async () => {
  const node = await armed([ownedPod("db")]);
  giveForgettableVolume(node);
  await beginDrill(node, { noApi: true }, BUDGET_MS);
  expect(node.did(/delist|kubelet start/)).toEqual(["delistVolumes", "kubelet start"]);
});

test.each([
  ["has its folders again", (node, volume) => (node.ports.volumes.list = async () => [volume])],
  ["may have been mounted by a kubelet since", (node) => (node.kubeletStartMs = node.clock.nowMs())],
])("the return does not delist a volume that %s", async (_, change) => {
  const node = await armed([ownedPod("db")]);
  const volume = giveForgettableVolume(node);
  await beginDrill(node, { noApi: true, holdMs: 60_000 }, 30_000);
  change(node, volume);
  await node.clock.advance(BUDGET_MS);
  expect(node.did(/delist|kubelet start/)).toEqual(["kubelet start"]);
});

describe("a real shutdown that takes over", () => {
  test("leaves the drill's report with the reason for a volume whose pod would not stop", async () => {
    const node = await armed([ownedPod("db", { behaviour: { stopFails: true } })]);
    giveVolume(node, "uid-db");
    const { ended } = await beginDrill(node, {}, 1000);
    await node.announce(true, 100);
    expect((await ended).report.volumes).toMatchObject([{ reason: "pod default/db is not confirmed stopped" }]);
  });

  test("delists a volume whose folders the drill was clearing", async () => {
    const node = await armed([ownedPod("db")]);
    giveForgettableVolume(node, 500);
    await beginDrill(node, {}, 100);
    await node.announce(true, BUDGET_MS);
    expect(node.reports[0].volumes).toMatchObject([{ result: "released", api: "acknowledged" }]);
  });

  test("does not count against a pod's grace the time that it waits for earlier tiers", async () => {
    const db = { priority: CRITICAL_PRIORITY, graceMs: 10_000, ...slow(5000, { kind: "sleep", ms: 2000 }) };
    const node = await armed([ownedPod("web", slow(30_000)), ownedPod("db", db)]);
    await beginDrill(node, { selector: "name=db" }, 1000);
    await node.announce(true, BUDGET_MS);
    expect([node.at("SIGTERM db/main"), node.at("exit db/main")]).toEqual([31_000, 36_000]);
  });

  test("lets a sleep hook of the drill run to its end", async () => {
    const node = await armed([ownedPod("db", slow(0, { kind: "sleep", ms: 8000 }))]);
    await beginDrill(node, {}, 3000);
    await node.announce(true, BUDGET_MS);
    expect(node.at("SIGTERM db/main")).toBe(8000);
  });

  test("and is called off lets that hook run to its end too, before a Job's container is stopped", async () => {
    const containers = [main("main", "OnFailure"), main("other", "OnFailure")];
    const job = ownedPod("job", { containers, priority: CRITICAL_PRIORITY });
    const node = await armed([job, ownedPod("web", slow(2000))]);
    node.containers[0].preStop = { kind: "sleep", ms: 8000 };
    await beginDrill(node, { selector: "name=job" }, 3000);
    await node.announce(true, 1000);
    await node.announce(false, BUDGET_MS);
    expect(node.at("SIGTERM job/main")).toBe(8000);
  });

  test("is carried out by an agent that was only staying to end the drill", async () => {
    const node = await armed([ownedPod("db", slow(5000)), ownedPod("web")]);
    await beginDrill(node, { selector: "name=db" }, 1000);
    node.stop.abort();
    await node.clock.advance(1000);
    await node.announce(true, BUDGET_MS);
    await node.exited;
    expect(node.did(/terminated|unlock|kubelet start/)).toEqual(["terminated web", "terminated db", "unlock"]);
  });

  test("past logind is carried out by an agent that was only staying for the return", async () => {
    const node = await armed([ownedPod("db"), ownedPod("web")]);
    await beginDrill(node, { selector: "name=db", holdMs: 60_000 }, 5000);
    node.ports.nodeApi.uncordon = never;
    node.stop.abort();
    await node.clock.advance(1000);
    node.systemStopping = true;
    await node.clock.advance(BUDGET_MS);
    expect([node.reports[0]?.trigger, node.did(/SIGTERM web/).length]).toEqual(["bypassed-logind", 1]);
  });

  test("is not overruled by a restore that was meant for the drill", async () => {
    const node = await armed([ownedPod("db", slow(5000))]);
    await beginDrill(node, {}, 1000);
    const refused = expect(node.agent.restore()).rejects.toThrow("a shutdown has just begun");
    await node.announce(true, BUDGET_MS);
    await refused;
    expect([node.reports[0].outcome, node.kubeletRuns]).toEqual(["clean", false]);
  });

  test("and is called off at once leaves no pod watch paused", async () => {
    const node = await armed([ownedPod("db", slow(5000))]);
    await beginDrill(node, { noApi: true }, 1000);
    const restart = vi.spyOn(node.ports.podWatch, "restart");
    await Promise.all([node.announce(true, 0), node.announce(false, 0)]);
    expect([node.reports, restart.mock.calls.length]).toEqual([[], 1]);
  });
});

describe("the draft of a report", () => {
  function recordWrites(node) {
    const writes = [];
    node.ports.store.writeDraft = async (report) => void writes.push({ draft: true, ...report });
    node.ports.store.writeReport = async (report) => void writes.push({ draft: false, ...report });
    return writes;
  }

  test("says interrupted, and how far the shutdown had got", async () => {
    const node = await armed([ownedPod("web"), ownedPod("db", slow(20_000))]);
    await node.announce(true, 5000);
    expect(node.draft).toMatchObject({
      outcome: "interrupted",
      pods: [
        { name: "web", result: "terminated" },
        { name: "db", result: "stopping" },
      ],
    });
  });

  test("is not written again while nothing changes", async () => {
    const node = await armed([ownedPod("db", slow(20_000))]);
    const writes = recordWrites(node);
    await node.announce(true, 2000);
    const written = writes.length;
    await node.clock.advance(15_000);
    expect([written, writes.length]).toEqual([2, 2]);
  });

  test("never follows the final one, whatever a straggler has to say", async () => {
    const node = await armed([ownedPod("db")]);
    const writes = recordWrites(node);
    node.ports.runtime.stopSandbox = () => node.clock.sleep(10_000);
    await node.announce(true, BUDGET_MS);
    expect(writes.at(-1)).toMatchObject({ draft: false, outcome: "clean" });
    expect(writes.slice(0, -1).map(({ outcome }) => outcome)).toContain("interrupted");
  });

  test("is all that a drill has stored by its hold, and none follows its end", async () => {
    const node = await armed([ownedPod("db", slow(3000))]);
    const writes = recordWrites(node);
    await beginDrill(node, { holdMs: 60_000 }, 10_000);
    const last = writes.at(-1);
    await node.clock.advance(BUDGET_MS);
    expect(last).toMatchObject({ draft: true, outcome: "interrupted", pods: [{ result: "terminated" }] });
    expect(writes.at(-1)).toBe(last);
  });
});

test("a second shutdown repeats no hook of a cancelled one, though it was an admin who stopped the kubelet", async () => {
  const node = await armed([ownedPod("db", { behaviour: { stopFails: true, preStop: { kind: "exec" } } })]);
  node.kubeletRuns = false;
  node.api = "hanging";
  await node.announce(true, 2000);
  await node.announce(false, 0);
  await node.announce(true, BUDGET_MS);
  expect([node.reports.length, node.did(/hook/)]).toEqual([2, ["hook db/main"]]);
});

describe("a kubelet that dies only after the run has ended is started again, and stays", () => {
  /** Puts the real unit's logic over a systemd with one job for each unit. Returns whether the kubelet runs. */
  function dyingAt(node, deathMs) {
    let [state, job] = ["active", undefined];
    const settled = () => {
      if (state === "dying" && node.clock.nowMs() >= deathMs) state = "inactive";
      if (state === "inactive") [state, job] = [job === "start" ? "active" : state, undefined];
      return state;
    };
    const isTimer = (unit) => unit.includes("-recover.");
    const systemd = {
      hasJob: async () => (settled(), job !== undefined),
      isDown: async (unit) => isTimer(unit) || settled() === "inactive",
      property: async (_, name) => (name === "After" ? [] : 0),
      stop: async (unit) => isTimer(unit) || ([state, job] = [settled() === "active" ? "dying" : state, "stop"]),
      start: async () => (job = "start"),
      kill: async () => settled() === "active" && (state = "dying"),
      startTransient: async () => {},
    };
    node.ports.kubelet = new HostKubelet(
      new KubeletUnit(systemd, "kubelet.service", node.clock),
      new RecoveryTimer(systemd, "kubelet.service", node.clock, `${scratchFolder()}/recover-after`),
    );
    return () => settled() === "active";
  }

  test("at the deadline", async () => {
    const node = Object.assign(new FakeNode([ownedPod("web")]), { limitMs: 5000 });
    const runs = dyingAt(node, 5200);
    await beginDrill(await node.startAgent(), {}, BUDGET_MS);
    expect([runs(), node.did(/SIGTERM/)]).toEqual([true, []]);
  });

  test("by a shutdown that was then cancelled", async () => {
    const node = new FakeNode([ownedPod("web")]);
    const runs = dyingAt(node, 2100);
    await beginDrill(await node.startAgent(), {}, 100);
    await node.announce(true, 100);
    await node.announce(false, BUDGET_MS);
    expect(runs()).toBe(true);
  });
});
