import { chmodSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { agentLocks, keptReports, lastReport, lockHolder, statusLine, waitUntilArmed } from "../lab/agent.ts";
import { container, daemonSet, deployment, hostPath, statefulSet } from "../lab/workloads.ts";
import { expectInService } from "./operator.ts";
import { beginScenario, BOTH_FORMS, explainFailures, isTerminal } from "./scenario.ts";

explainFailures();

/** While the flag is there, the runtime creates the scenario's containers, and does not get them started. */
const HOLD_STARTS = `#!/bin/sh
case " $* " in *" start "*)
  for id; do :; done
  if [ -e /opt/hold-starts ] && grep -q POD_NAMESPACE=test- "/run/containerd/io.containerd.runtime.v2.task/k8s.io/$id/config.json"; then
    echo >>/opt/held-starts
    while systemctl --quiet is-active kubelet; do sleep 0.1; done
    exit 1
  fi
esac
exec /usr/sbin/runc "$@"
`;

test("a soft reboot counts as a boot", async () => {
  const s = await beginScenario();
  await s.start(1, statefulSet("db"));
  await s.node.keepForSoftReboot("kubelet-shutdown-agent", () => s.powerOff());
  const { bootId, startedAt } = lastReport(s.node);
  await s.boot();
  await s.startOf("db", s.host("BOOT"));
  await expectInService(s.node);
  expect([await s.node.sh("cat /proc/sys/kernel/random/boot_id"), lastReport(s.node).startedAt]).toEqual([
    bootId,
    startedAt,
  ]);
  // That is for a kubelet which the agent has stopped in the present boot.
  expect(await s.journal()).not.toContain("Started the kubelet again");

  await s.node.keepForSoftReboot("kubelet-shutdown-agent", () => s.node.cutPower());
  await s.boot();
  await expect.poll(() => keptReports(s.node).at(-1).outcome, { timeout: 10_000 }).toBe("unclean");
});

describe.each(BOTH_FORMS)("with %s", (_, form) => {
  test("a reboot just after a boot, while containers are created but not started, is clean, and so is the return", async () => {
    const s = await beginScenario(undefined, form);
    const apps = ["cni", "logs", "web", "db"];
    await s.start(
      4,
      daemonSet("cni", hostPath("/etc/cni/net.d")),
      daemonSet("logs"),
      deployment("web", { nodeName: "node-a" }),
      statefulSet("db", { nodeName: "node-a" }),
    );
    await s.powerOff();
    s.node.write("/usr/local/sbin/runc", HOLD_STARTS);
    s.afterwards(() => s.node.remove("/usr/local/sbin/runc"));
    for (const file of ["/opt/hold-starts", "/opt/held-starts"]) s.node.write(file, "");
    chmodSync(join(s.node.root, "/usr/local/sbin/runc"), 0o755);
    await s.node.boot();
    await waitUntilArmed(s.node);
    await expect.poll(() => s.node.read("/opt/held-starts").length, { timeout: 60_000 }).toBeGreaterThanOrEqual(4);
    await s.powerOff();

    const { outcome, problems, pods } = lastReport(s.node);
    const resultOf = (app) => pods.find(({ name, tier }) => name.startsWith(app) && tier)?.result;
    expect([outcome, problems, ...apps.map(resultOf)]).toEqual([
      "clean",
      [],
      "terminated",
      "left",
      "rejected",
      "rejected",
    ]);
    s.node.remove("/opt/hold-starts");
    await s.boot();
    for (const app of apps) await s.startOf(app, s.host("BOOT"));
    await expectInService(s.node);
    expect((await s.pods()).filter((object) => isTerminal({ object }))).toEqual([]);

    const running = (await s.pods()).map(({ metadata }) => metadata.uid);
    await s.powerOff();
    expect(lastReport(s.node).pods.filter(({ uid, tier }) => tier && !running.includes(uid))).toEqual([]);
  });

  test("systemctl isolate leaves the agent armed with its lock", async () => {
    const s = await beginScenario(undefined, form);
    const holder = await lockHolder(s.node);
    await s.node.sh("systemctl isolate multi-user.target");
    expect([await lockHolder(s.node), (await agentLocks(s.node)).length]).toEqual([holder, 1]);
    expect(await statusLine(s.node)).toMatch(/^Armed/);
  });

  test("a runtime that is down for 5 s within a grace costs no order, and no pod gets a second signal", async () => {
    const s = await beginScenario(undefined, form);
    const db = statefulSet("db", { containers: [container("main", { onTerm: 8 })], terminationGracePeriodSeconds: 20 });
    const deaf = statefulSet("deaf", {
      containers: [container("main", { onTerm: "ignore" })],
      terminationGracePeriodSeconds: 11,
    });
    await s.start(3, db, deaf, daemonSet("cni", hostPath("/etc/cni/net.d")));
    await s.powerOff(async () => {
      for (const app of ["db", "deaf"]) await s.waitForEntry({ uid: s.uid(app), what: "SIGTERM" });
      await s.node.sh("systemctl stop containerd; sleep 5; systemctl start containerd");
    });
    for (const app of ["db", "deaf"]) {
      expect(s.all({ uid: s.uid(app), what: "SIGTERM" })).toHaveLength(1);
      expect(s.when(app, "GONE")).toBeLessThan(s.when("cni", "SIGTERM"));
      expect(s.final(app).status.reason).toBe("Terminated");
    }
    expect(s.when("deaf", "GONE") - s.when("deaf", "SIGTERM")).toBeGreaterThan(10_000);
    const codes = ["db", "deaf"].map((app) => s.final(app).status.containerStatuses[0].state.terminated.exitCode);
    expect([codes, lastReport(s.node).problems]).toEqual([[0, 137], []]);
  });
});
