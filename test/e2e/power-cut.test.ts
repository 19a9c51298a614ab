import { expect, test } from "vitest";
import { AGENT_UNIT, keptReports, waitUntilArmed } from "../lab/agent.ts";
import { waitFor } from "../lab/shell.ts";
import { container, pod } from "../lab/workloads.ts";
import { ksaJson, metricsOf } from "./operator.ts";
import { beginScenario, explainFailures } from "./scenario.ts";

explainFailures();

const bootId = (s) => s.node.sh("cat /proc/sys/kernel/random/boot_id");
const reportsOf = (s, boot) => keptReports(s.node).filter(({ bootId }) => bootId === boot);

test("a power cut in mid-shutdown is reported interrupted, with what had been done; one without notice, unclean", async () => {
  const s = await beginScenario();
  await s.start(2, pod("quick"), pod("slow", { containers: [container("main", { onTerm: 9 })] }));
  const first = await bootId(s);
  await s.powerOff(async () => {
    await waitFor("a draft", () =>
      keptReports(s.node)
        .at(-1)
        .pods.some(({ uid, endMs }) => uid === s.uid("quick") && endMs),
    );
    await s.node.cutPower();
  });
  await s.boot();
  const { outcome, pods } = await ksaJson(s.node, "report");
  expect([outcome, Object.fromEntries(pods.map(({ name, result }) => [name, result]))]).toEqual([
    "interrupted",
    { quick: "terminated", slow: "stopping" },
  ]);

  // A shutdown that the node has returned from is no notice of the power cut that follows.
  const second = await bootId(s);
  await s.announceInVain();
  await s.waitForEntry({ what: "CANCEL" });
  await waitUntilArmed(s.node);
  await waitFor("the note", () => JSON.parse(s.node.read("/var/lib/kubelet-shutdown-agent/boot.json")).settled.length);
  await s.node.cutPower();
  await s.boot();
  await s.node.sh(`systemctl restart ${AGENT_UNIT}`);
  await expect
    .poll(async () => (await metricsOf(s.node))['last_shutdown_outcome{outcome="unclean"}'], { timeout: 10_000 })
    .toBe(1);
  expect(await ksaJson(s.node, "report")).toMatchObject({ outcome: "unclean", trigger: "none", bootId: second });
  const unclean = (boot) => reportsOf(s, boot).filter(({ outcome }) => outcome === "unclean").length;
  expect([unclean(first), unclean(second)]).toEqual([0, 1]);
  expect(await s.events("node-a")).toContainEqual(
    expect.objectContaining({ type: "Warning", reason: "UncleanShutdown" }),
  );
});
