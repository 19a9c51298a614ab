import { expect, test } from "vitest";
import { withDisks } from "../e2e/disks.ts";
import { askAgent } from "../e2e/operator.ts";
import { beginScenario, explainFailures, shortPeriods } from "../e2e/scenario.ts";
import { AGENT_UNIT, waitUntilArmed } from "../lab/agent.ts";
import { using } from "../lab/csi/objects.ts";
import { startReceiver } from "../lab/receiver.ts";
import { waitFor } from "../lab/shell.ts";
import { container, pod } from "../lab/workloads.ts";

explainFailures();

const stubborn = (seconds) =>
  pod("stubborn", { terminationGracePeriodSeconds: seconds, containers: [container("main", { onTerm: "ignore" })] });

async function beginWithReceiver(config = {}) {
  const s = await beginScenario();
  const receiver = await startReceiver();
  await s.configure({ ...config, notify: [{ url: receiver.url, format: "json" }] });
  const untilBack = () => waitFor("the notice of the return", () => receiver.events().includes("back"));
  const killedEvents = async () =>
    (await s.events("node-a"))
      .filter(({ reason, message }) => reason === "PodsKilled" && message.includes(s.namespace))
      .map(({ message }) => message.split(" of ")[0])
      .sort();
  return { s, receiver, untilBack, killedEvents };
}

test("a crash repeats no notice, all harm is named, and the Event waits for the API through a restart", async () => {
  const hooks = [{ name: "broken", when: "after-pods", command: ["false"] }];
  const { s, receiver, untilBack, killedEvents } = await beginWithReceiver({ ...shortPeriods(10, 2), hooks });
  const disks = await withDisks(s);
  await s.start(3, ...(await disks.claim("db")), pod("db", using("db")), stubborn(6));
  const mend = disks.breakCall("unstage", "db", "fail");
  await s.powerOff(async () => {
    await s.waitForLog(/A notice was sent/);
    await s.node.cutOffApi();
    await s.signalAgent("KILL");
  });
  expect(receiver.events()).toEqual(["begun", "ended"]);
  expect(receiver.taken[1].result).toMatchObject({
    killedPods: { names: [`${s.namespace}/stubborn`] },
    keptVolumes: { names: [disks.handles.db] },
    failedHooks: { names: ["broken"] },
  });

  mend();
  await s.node.boot();
  await waitUntilArmed(s.node);
  await s.node.sh(`systemctl restart ${AGENT_UNIT}`);
  expect([receiver.events(), await killedEvents()]).toEqual([["begun", "ended"], []]);
  await s.node.reconnectApi();
  await untilBack();
  await expect.poll(killedEvents, { timeout: 30_000 }).toEqual(["Before this boot, the shutdown"]);
  expect(receiver.events()).toEqual(["begun", "ended", "back"]);
});

test("a drill says that it is one", async () => {
  const { s, receiver, untilBack, killedEvents } = await beginWithReceiver();
  await s.start(1, stubborn(1));
  await askAgent(s, "drill --confirm node-a --reason practice --ignore-guard bare-pods");
  await untilBack();
  expect(receiver.taken).toMatchObject(
    ["begun", "ended", "back"].map((event) => ({ event, drill: true, late: false, shutdown: { reason: "practice" } })),
  );
  expect(await killedEvents()).toEqual(["The drill"]);
});

test("a host that stays up after all is said to be back", async () => {
  const { s, receiver, untilBack } = await beginWithReceiver();
  await s.start(1, stubborn(2));
  await s.announceInVain();
  await untilBack();
  expect(receiver.taken).toMatchObject([{ event: "begun" }, { event: "ended" }, { rebooted: false, ready: true }]);
});

test("a shutdown that bypasses logind is told of before the host is off", async () => {
  const { s, receiver, killedEvents } = await beginWithReceiver();
  await s.start(1, stubborn(1));
  await s.powerOff(undefined, { bypassLogind: true });
  expect([receiver.events(), await killedEvents()]).toEqual([["begun", "ended"], ["The shutdown"]]);
  await s.boot();
  await waitFor("the notice of the return", () => receiver.taken.length === 3);
});

test("an observer says that it is one", async () => {
  const { s, receiver, untilBack } = await beginWithReceiver({ observeOnly: true });
  await s.powerOff();
  await s.boot();
  await untilBack();
  expect(receiver.taken).toMatchObject(["begun", "ended", "back"].map((event) => ({ event, observeOnly: true })));
});
