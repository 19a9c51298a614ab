import { describe, expect, test } from "vitest";
import { container, job } from "../lab/workloads.ts";
import { expectJobsRunAgain, interruptibleJobs } from "./jobs.ts";
import { beginScenario, BOTH_FORMS, explainFailures, shortPeriods } from "./scenario.ts";

explainFailures();

describe.each(BOTH_FORMS)("with %s, Jobs that exit 0 on SIGTERM run again", (_, form) => {
  test("when the API is away from before the shutdown until after the boot, and one that had finished does not", async () => {
    const s = await beginScenario(undefined, form);
    await s.start(3, ...interruptibleJobs(), job("done"));
    await s.waitUntilSaved("never", "on-failure", "done");
    s.afterwards(() => s.node.reconnectApi());
    await s.node.cutOffApi();
    await s.finishWork("done");
    await s.waitForEntry({ uid: s.uid("done"), what: "GONE" });
    await s.powerOff();
    await s.node.boot();
    expect(await s.node.isActive("kubelet")).toBe(true);
    await s.node.reconnectApi();

    await expectJobsRunAgain(s, s.controlPlane, s.namespace, s.host("BOOT"));
    await s.kubectl("wait", "--for=condition=Complete", "job/done", "--timeout=60s");
    expect(s.all({ what: "START", where: ({ name }) => name.startsWith("done-") })).toHaveLength(1);
  });

  test("when the agent crashes within their grace, and the shutdown is cancelled before it is back", async () => {
    const s = await beginScenario(shortPeriods(20), form);
    await s.start(2, ...interruptibleJobs({ containers: [container("main", { onTerm: 6 })] }));
    await s.announceInVain();
    for (const app of ["never", "on-failure"]) await s.waitForEntry({ uid: s.uid(app), what: "SIGTERM" });
    await s.signalAgent("STOP");
    await s.node.sh("systemctl stop kubelet-shutdown-agent-lock");
    await s.waitForEntry({ kind: "host", what: "CANCEL" });
    await s.signalAgent("KILL");

    await expectJobsRunAgain(s, s.controlPlane, s.namespace, s.host("CANCEL"));
    for (const app of ["never", "on-failure"]) {
      expect(s.all({ uid: s.uid(app), what: "SIGTERM" })).toHaveLength(1);
      expect(s.when(app, "EXIT")).toBeGreaterThan(s.host("CANCEL"));
    }
  });
});
