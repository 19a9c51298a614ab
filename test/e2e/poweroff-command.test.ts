import { expect, test } from "vitest";
import { CONFIG_FILE, lastReport } from "../lab/agent.ts";
import { container, pod } from "../lab/workloads.ts";
import { expectInService, ksa, ksaJson } from "./operator.ts";
import { beginScenario, explainFailures } from "./scenario.ts";

explainFailures();

const slow = pod("slow", { terminationGracePeriodSeconds: 30, containers: [container("main", { onTerm: 60 })] });
const targetsOf = (s) =>
  s.node.sh("journalctl --boot=-1 --output=cat _PID=1 | grep -iE 'Reached target (reboot|power-?off)'");

test("a dry run and wrong flags change nothing; --reboot keeps --within despite a wrong file, a block and no API", async () => {
  const s = await beginScenario();
  await s.start(1, slow);
  await s.waitUntilSaved("slow");

  const dry = await ksaJson(s.node, "poweroff --cluster --within 20s --dry-run");
  expect(dry).toMatchObject({ status: 0, outcome: "dry-run", windowMs: 20_000, problems: [] });
  expect(dry.cut).toMatchObject([{ pod: `${s.namespace}/slow`, wantedGraceMs: 30_000 }]);
  for (const flags of ["--reason --dry-run", "--node-name node-b", "--within 60"])
    expect([flags, (await ksa(s.node, `poweroff ${flags}`)).status]).toEqual([flags, 2]);
  expect((await s.node.trySh("setpriv --reuid=nobody kubelet-shutdown-agent poweroff")).status).toBe(2);
  expect(await s.node.sh("ls /run/kubelet-shutdown-agent")).not.toContain("poweroff");
  expect([s.touches(), s.all({ what: "SHUTDOWN" })]).toEqual([[], []]);
  await expectInService(s.node);

  s.node.write(CONFIG_FILE, "shutdownGracePeriod: [\n");
  await s.node.sh("systemd-run systemd-inhibit --what=shutdown --mode=block sleep 600");
  await s.node.cutOffApi();
  s.afterwards(() => s.node.reconnectApi());
  await s.takeDown([s.node], async () => {
    const first = await ksa(s.node, "poweroff --reboot --within 12s --reason 'new kernel: 6.1'");
    expect(first).toMatchObject({ status: 0, stdout: expect.stringMatching(/node-a is rebooting/) });
    expect(await ksaJson(s.node, "poweroff --cluster")).toMatchObject({ status: 0, outcome: "already-under-way" });
  });
  expect(s.when("slow", "SIGTERM")).toBeLessThan(s.host("UNLOCKED"));
  expect(s.host("UNLOCKED") - s.host("SHUTDOWN")).toBeLessThan(12_000);
  expect(lastReport(s.node).declared).toEqual({ cluster: false, withinMs: 12_000, reason: "new kernel: 6.1" });

  s.node.remove(CONFIG_FILE);
  await s.node.reconnectApi();
  await s.boot();
  // systemd 247 names a target by its description, "Reboot".
  expect(await targetsOf(s)).toMatch(/^Reached target reboot\b[^\n]*$/i);
});

test("a hung agent does not hold the host beyond --within", async () => {
  const s = await beginScenario();
  await s.signalAgent("STOP");
  await s.takeDown([s.node], async () => expect((await ksa(s.node, "poweroff --within 3s")).status).toBe(0));
  // A successor that its watchdog had started would have found logind still waiting.
  expect(s.shutdownJournal).toContain("trigger=bypassed-logind");
  expect(s.host("OFF") - s.host("SHUTDOWN")).toBeLessThan(15_000);
});
