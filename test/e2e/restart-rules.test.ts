import { expect, test } from "vitest";
import { container, pod } from "../lab/workloads.ts";
import { beginScenario, explainFailures, withFeatureGates } from "./scenario.ts";

explainFailures();
withFeatureGates("ContainerRestartRules=true");

const KILLED = 137;

/** The pod's policy would restart it. Its turn comes after that of the workloads. */
function podThatRestartsOn(name, operator, values) {
  const restartPolicyRules = [{ action: "Restart", exitCodes: { operator, values } }];
  return pod(name, {
    annotations: { "kubelet-shutdown-agent/tier": "network" },
    containers: [container("main", { restartPolicy: "Never", restartPolicyRules })],
  });
}

test("a pod has ended by itself only if its container's own rules would not start it again", async () => {
  const s = await beginScenario();
  await s.start(
    5,
    pod("slow", { containers: [container("main", { onTerm: 4 })] }),
    podThatRestartsOn("done", "NotIn", [0]),
    podThatRestartsOn("loops", "In", [0]),
    podThatRestartsOn("failed", "In", [42]),
    podThatRestartsOn("retries", "In", [KILLED]),
  );
  await s.powerOff(async () => {
    await s.waitForEntry({ what: "SIGTERM" });
    await Promise.all([
      s.finishWork("done"),
      s.finishWork("loops"),
      s.finishWork("failed", "KILL"),
      s.finishWork("retries", "KILL"),
    ]);
  });
  const ends = ["done", "loops", "failed", "retries"].map((app) => s.final(app).status);
  expect(ends.map(({ phase, reason }) => [phase, reason])).toEqual([
    ["Succeeded", undefined],
    ["Failed", "Terminated"],
    ["Failed", undefined],
    ["Failed", "Terminated"],
  ]);
});
