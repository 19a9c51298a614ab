// Under the cgroupfs driver the containers are no units, so nothing orders them, and systemd signals none of them.
import { expect, test } from "vitest";
import { expectLadderClimbed, expectLadderTerminated, startLadder } from "../e2e/ladder.ts";
import { expectInService, findingOf } from "../e2e/operator.ts";
import { beginScenario, BOTH_FORMS, explainFailures, withCluster } from "../e2e/scenario.ts";
import { lastReport } from "../lab/agent.ts";
import { startLab } from "../lab/lab.ts";

const CONFIG = "/etc/containerd/config.toml";

const beforeFirstBoot = (node) =>
  node.write(CONFIG, node.read(CONFIG).replace("SystemdCgroup = true", "SystemdCgroup = false"));

withCluster((options) => startLab({ ...options, firstKubelet: { cgroupDriver: "cgroupfs" }, beforeFirstBoot }));
explainFailures();

test.each(BOTH_FORMS)("with %s, a bypass of logind keeps the order, as doctor says it will", async (_, form) => {
  const s = await beginScenario(undefined, form);
  await startLadder(s);
  expect(await s.node.sh('cat /proc/$(pgrep --oldest --full "^/bin/sh /bin/workload")/cgroup')).toContain(
    ":/kubepods/",
  );
  expect(await s.node.sh("systemctl list-units --plain --no-legend 'cri-containerd-*' 'kubepods*'")).toBe("");
  expect(await findingOf(s, "bypass")).toMatchObject({ result: "pass", message: expect.stringContaining("cgroupfs") });

  await s.powerOff(undefined, { bypassLogind: true });
  expect(s.all({ what: "SHUTDOWN" })).toEqual([]);
  expectLadderClimbed(s, 5000);
  expectLadderTerminated(s);
  expect(lastReport(s.node)).toMatchObject({ trigger: "bypassed-logind", outcome: "clean" });

  await s.boot();
  await expectInService(s.node);
});
