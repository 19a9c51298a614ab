import { once } from "node:events";
import { createServer } from "node:https";
import { describe, expect, test } from "vitest";
import { lastReport, waitUntilArmed } from "../lab/agent.ts";
import { HUB_ADDRESS } from "../lab/network.ts";
import { waitFor } from "../lab/shell.ts";
import { container, deployment, pod, service, statefulSet } from "../lab/workloads.ts";
import { ON, refusePodDeletes, webhookConfiguration } from "./admission.ts";
import { askNodes, viewOfNode } from "./operator.ts";
import { beginScenario, BOTH_FORMS, explainFailures, isTerminal } from "./scenario.ts";

explainFailures();

test("nodes names the dead replicas that keep a drain waiting, and --repair clears those alone", async () => {
  const s = await beginScenario();
  await s.start(3, deployment("web", { replicas: 2 }), statefulSet("db"));
  await s.powerOff();
  // Its node is off, so it stays Terminating too. The agent has never seen it.
  await s.create(pod("stranger"));
  await s.kubectl("delete", "pod", "stranger", "--wait=false");
  const drain = (...flags) => s.controlPlane.tryKubectl(["drain", "node-a", "--pod-selector=app=web", ...flags]);
  expect((await drain("--timeout=2s")).status).toBe(1);

  const dead = s.originals
    .filter(({ metadata }) => metadata.labels.app === "web")
    .map(({ metadata }) => `${s.namespace}/${metadata.name}`);
  expect((await viewOfNode(s)).terminatingPods).toEqual(dead);
  expect((await askNodes(s)).stdout).toMatch(/Terminating while their node is off: 2 pods[^]*kubectl drain waits/);
  const { repair } = JSON.parse((await askNodes(s, "--repair", "-o", "json")).stdout);
  expect(repair.pods).toMatchObject(dead.map((name) => ({ pod: name, result: "cleared" })));
  expect(await s.pods("stranger")).toHaveLength(1);
  expect((await drain("--timeout=10s")).status).toBe(0);
});

describe.each(BOTH_FORMS)("with %s", (_, form) => {
  test("under a policy that refuses deletes, a replica leaves traffic before its signal, and the return ends", async () => {
    // A kubelet's credentials may not taint.
    const taintsOnReturn = form.asPod ? ["returned=true:PreferNoSchedule"] : [];
    const s = await beginScenario({ taintsOnReturn }, form);
    await s.start(1, deployment("web", { containers: [container("main", { onTerm: 1 })] }), service("web"));
    const name = s.originals[0].metadata.name;
    await s.waitForEntry({ kind: "endpoints", what: `${name}=ready` });
    await refusePodDeletes(s, "web");
    await s.powerOff();
    const withdrawnMs = s.at({
      kind: "endpoints",
      sinceMs: s.powerOffMs,
      where: ({ what }) => !what.includes(`${name}=ready`),
    });
    expect(withdrawnMs).toBeLessThan(s.when("web", "SIGTERM"));
    expect(lastReport(s.node).problems).toMatchObject([
      { step: "withdraw", message: expect.stringMatching(/Ready=False.*not deleted here/) },
    ]);

    await s.boot();
    await s.waitForLog(/Terminated pods could not be deleted.*not deleted here/);
    expect(await s.events("node-a")).toContainEqual(expect.objectContaining({ reason: "DeadReplicasLeft" }));
    await s.startOf("web", s.host("BOOT"));
    if (!form.asPod) return;

    await s.kubectl("taint", "node", "node-a", "returned-");
    await s.signalAgent("KILL");
    await s.waitForLog(/starting it again[^]*Terminated pods could not be deleted/);
    await waitUntilArmed(s.node);
    expect((await s.node.object()).spec.taints).toBeUndefined();
  });

  test("a webhook on deletes that hangs leaves the statuses their connections", async () => {
    const s = await beginScenario(undefined, form);
    await s.start(21, deployment("web", { replicas: 20 }), statefulSet("db"));
    let [open, mostOpen] = [0, 0];
    const server = createServer(await s.controlPlane.ca.issue("hanging", "/CN=hanging", HUB_ADDRESS), (_, response) => {
      mostOpen = Math.max(mostOpen, ++open);
      response.on("close", () => open--);
    });
    await once(server.listen(0, HUB_ADDRESS), "listening");
    s.afterwards(() => server.close().closeAllConnections());
    const url = `https://${HUB_ADDRESS}:${server.address().port}`;
    await s.createForCluster(webhookConfiguration(s, "hanging", { url }, [ON.podDeletes], { timeoutSeconds: 30 }));
    await waitFor("the webhook", async () => {
      await s.kubectl("delete", "pod", "db-0", "--dry-run=server", "--request-timeout=500ms").catch(() => {});
      return mostOpen > 0;
    });
    await waitFor("that call to end", () => open === 0);
    mostOpen = 0;
    await s.powerOff();

    // Deletes get 6 connections. A call that the agent has given up can still be open here when the next one comes.
    expect(mostOpen).toBeGreaterThan(0);
    expect(mostOpen).toBeLessThanOrEqual(12);
    const finals = s.originals.map(({ metadata: { uid } }) => s.at({ kind: "pod", uid, where: isTerminal }));
    expect(Math.max(...finals)).toBeLessThan(s.host("UNLOCKED"));
    expect(new Set(lastReport(s.node).pods.map(({ api }) => api))).toEqual(new Set(["acknowledged"]));
  });
});
