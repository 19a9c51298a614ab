import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { explainFailures, withNodes } from "../e2e/scenario.ts";
import { lastReport, STATE_DIR } from "../lab/agent.ts";
import { deployment, statefulSet } from "../lab/workloads.ts";
import {
  beginRelay,
  cutAnnounced,
  expectLocksHeld,
  expectOffInTime,
  expectOrder,
  phasesOn,
  ROOMY,
  SHORT,
  signalled,
  TAKING_TURNS,
  waitOf,
  when,
} from "./faults.ts";

explainFailures();
withNodes(3);

test("one node never hears of the power cut: workloads move to it, and the others keep their order", async () => {
  const s = await beginRelay(SHORT, TAKING_TURNS, { extra: [deployment("web"), statefulSet("db")] });
  const [first, second, deaf] = s.nodes;
  const movers = s.originals.filter(({ metadata }) => ["web", "db"].includes(metadata.labels.app));
  expect(movers.map(({ spec }) => spec.nodeName)).not.toContain(deaf.name);
  await s.takeDown([first, second], () => cutAnnounced(first, second));

  expectOrder(s, [first, second]);
  expectLocksHeld(s, [first, second]);
  expectOffInTime(s, [first, second]);
  expect(waitOf(first, "workloads")).toEqual({ ending: "time", peers: expect.arrayContaining([deaf.name]) });
  expect(waitOf(second, "storage")).toEqual({ ending: "passed", peers: [first.name] });
  for (const app of ["web", "db"]) {
    expect(s.final(app).status).toMatchObject({ phase: "Failed", reason: "Terminated" });
    expect((await s.startOf(app, s.powerOffMs)).node).toBe(deaf.name);
  }
  expect(s.touches().filter(({ node }) => node === deaf.name)).toEqual([]);
});

test("a peer dies in its workloads: the others drop it after 15 s of silence, and keep their order", async () => {
  const s = await beginRelay(ROOMY, { ...TAKING_TURNS, "workloads-node-c": "ignore" });
  const [first, second, dying] = s.nodes;
  await s.takeDown([first, second], async () => {
    await cutAnnounced(...s.nodes);
    await signalled(s, "workloads", dying);
    await sleep(3000);
    await dying.cutPower();
  });

  for (const node of [first, second]) {
    // Its last renewal was up to 2 s before its death.
    const waitedMs = when(s, "storage", node, "SIGTERM") - s.host("OFF", dying);
    expect(waitedMs).toBeGreaterThan(12_000);
    expect(waitedMs).toBeLessThan(19_000);
    expect(waitOf(node, "storage")).toEqual({ ending: "silent", peers: expect.arrayContaining([dying.name]) });
    expect(waitOf(node, "network")?.peers ?? []).not.toContain(dying.name);
  }
  expectOrder(s, [first, second]);
  expectLocksHeld(s, [first, second]);
  expectOffInTime(s, [first, second]);
});

/** Only the agent's processes get this clock. The host's, which all nodes share, is never set. */
function shiftClock(node, shiftMs) {
  const preload = `
    const now = ((real) => () => real() + ${shiftMs})(Date.now);
    Date.now = now;
    globalThis.Date = new Proxy(Date, {
      construct: (target, args, derived) => Reflect.construct(target, args.length > 0 ? args : [now()], derived),
    });`;
  node.write("/opt/shifted-clock.cjs", preload);
  node.write("/etc/default/kubelet-shutdown-agent", "NODE_OPTIONS=--require=/opt/shifted-clock.cjs\n");
  // Reports sort by their time, so an earlier one could pass for the last.
  return node.sh(`rm -f ${STATE_DIR}/reports/*`);
}

/** On a host whose clock is wrong, so are the times of its files. */
async function declareAt(node, shiftMs) {
  const file = "/run/kubelet-shutdown-agent/poweroff.yaml";
  await node.sh(`echo "cluster: true" >${file}; touch -d @${(Date.now() + shiftMs) / 1000} ${file}`);
  await node.powerOff();
}

// Last in its file: it leaves records from the future.
test("clocks are an hour behind, an hour ahead and right: the join and the order hold", async () => {
  const shiftsMs = [-3_600_000, 3_600_000, 0];
  const prepare = ({ nodes }) => Promise.all(nodes.map((node, index) => shiftClock(node, shiftsMs[index])));
  const s = await beginRelay(ROOMY, { ...TAKING_TURNS, "storage-node-c": 1 }, { prepare });
  const [behind, ahead, right] = s.nodes;
  await s.takeDown(s.nodes, async () => {
    await Promise.all([declareAt(ahead, shiftsMs[1]), declareAt(behind, shiftsMs[0])]);
    await sleep(5000);
    await declareAt(right, 0);
  });

  const hoursOff = (node) => Math.round((Date.parse(lastReport(node).startedAt) - Date.now()) / 3_600_000) + 0;
  expect(s.nodes.map(hoursOff)).toEqual([-1, 1, 0]);
  for (const node of [behind, ahead])
    expect(when(s, "workloads", node, "SIGTERM")).toBeGreaterThan(s.host("SHUTDOWN", right));
  expectOrder(s, s.nodes);
  expectLocksHeld(s, s.nodes);
  expectOffInTime(s, s.nodes);
  expect(await phasesOn(s, s.nodes)).toEqual(["Running"]);
  // Nobody was waited for until an offset, the first of which is at 50 s.
  expect(s.host("UNLOCKED", right) - s.host("SHUTDOWN", right)).toBeLessThan(25_000);
});
