/** On Debian testing: what doctor says of a SHUTDOWNCMD is what the newest systemd and NUT do with it. */
import { expect, test } from "vitest";
import { grantReaderRole } from "../e2e/admission.ts";
import { findingOf } from "../e2e/operator.ts";
import { beginScenario, explainFailures } from "../e2e/scenario.ts";
import { lastReport } from "../lab/agent.ts";
import { SHUTDOWN_COMMANDS } from "../lab/power-cut-story.ts";
import { waitFor } from "../lab/shell.ts";
import { connectUps } from "../lab/ups.ts";

explainFailures();

test.each(["init 0", "telinit 0", "systemctl isolate runlevel0.target"])("%s does nothing", async (command) => {
  const s = await beginScenario();
  s.node.write("/etc/nut/upsmon.conf", `MONITOR ups@localhost 1 a b secondary\nSHUTDOWNCMD "${command}"\n`);
  expect(await findingOf(s, "nut")).toMatchObject({ result: "fail", message: expect.stringContaining("no runlevels") });
  expect((await s.node.trySh(command)).stderr).toMatch(/legacy telinit|Excess arguments|not found|may not be isolated/);
  expect(await s.node.sh("systemctl list-jobs --no-legend shutdown.target")).toBe("");
});

test("doctor knows whether upsmon passes on the words after the first", async () => {
  const s = await beginScenario();
  const ups = await connectUps([s.node], "", { upsmon: { SHUTDOWNCMD: '"echo >/opt/words first" second' } });
  s.afterwards(() => ups.disconnect());
  const { fix } = await findingOf(s, "nut");
  console.log(await s.node.sh("upsmon -V"));
  ups.runLow();
  const words = await waitFor("upsmon's command", () => s.node.read("/opt/words"));
  expect(words).toBe(fix.includes("runs only the first word") ? "first\n" : "first second\n");
});

test("the runbook's line powers off, also under a block lock", async () => {
  const s = await beginScenario();
  await grantReaderRole(s);
  const ups = await connectUps([s.node], SHUTDOWN_COMMANDS.unit);
  await s.node.sh("systemd-run systemd-inhibit --what=shutdown --mode=block sleep infinity");
  await waitFor("the lock", async () => (await s.node.locks()).some(({ mode }) => mode === "block"));
  await s.takeDown([s.node], async () => ups.runLow());
  expect(lastReport(s.node).declared).toEqual({ cluster: true, withinMs: 60_000, reason: "battery low" });
});
