/** The node that goes down runs kubeadm's control plane, so the API stops with it, and starts after its kubelet. */
import { beforeAll, describe, expect, test } from "vitest";
import { expectLadderClimbed, expectLadderTerminated, LADDER, startLadder } from "../e2e/ladder.ts";
import { expectInService } from "../e2e/operator.ts";
import { beginScenario, BOTH_FORMS, explainFailures } from "../e2e/scenario.ts";
import { lastReport } from "../lab/agent.ts";
import {
  askService,
  endOf,
  expectKubeadmsFilesFound,
  expectProxyRestartedInPlace,
  expectProxyStoppedInNetwork,
  followSystemPods,
  reportOf,
  withKubeadm,
} from "./kubeadm-cluster.ts";

withKubeadm("node-a");
explainFailures();

const STATIC = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
const staticUidOf = ({ metadata }) => metadata.annotations["kubernetes.io/config.mirror"];
const WAYS = [
  { title: "a power-off", trigger: "logind" },
  { title: "a shutdown that bypasses logind", trigger: "bypassed-logind" },
];

describe.each(BOTH_FORMS)("with %s", (_, form) => {
  let s;

  beforeAll(async () => {
    s = await beginScenario(undefined, form);
  });

  test("the agent finds kubeadm's files by itself, and doctor finds nothing wrong", async () => {
    const findings = await expectKubeadmsFilesFound(s);
    const wrong = Object.values(findings).filter(({ result }) => !["pass", "skip"].includes(result));
    expect(wrong).toMatchObject(form.asPod ? [] : [{ id: "reader-role", result: "warn" }]);
    expect(findings["api-route"].message).toMatch(
      form.asPod ? /is on this node/ : /kube-apiserver-node-a.* static tier/,
    );
  });

  describe.each(WAYS)("$title", ({ trigger }) => {
    let pods;

    beforeAll(async () => {
      await s.kubectl("delete", "pods", ...LADDER, "--ignore-not-found");
      s.sinceMs = performance.now();
      await startLadder(s);
      pods = await followSystemPods(s);
      // The API server stops together with the scheduler, and a lost watch would fail the file.
      const stopWatching = async () => {
        await s.waitForEntry({ what: "ENDED", name: "kube-scheduler" }).finally(() => s.timeline.unwatchCluster());
      };
      await s.powerOff(stopWatching, { bypassLogind: trigger !== "logind" });
    });

    test("stops the workloads, then kube-proxy, then the API server, then etcd, and counts as clean", () => {
      expectLadderClimbed(s, 5000);
      expectLadderTerminated(s);
      expectProxyStoppedInNetwork(s, pods["kube-proxy"]);
      for (const name of STATIC) {
        const times = ["kube-proxy", name, "etcd"].map((it) => endOf(s, it));
        expect(times).toEqual(times.toSorted((a, b) => a - b));
        expect(reportOf(s, pods[name]).tier).toBe("static");
      }
      // The worker's watches keep it from exiting, and it gets only the time to finish its work.
      expect(s.all({ what: "ENDED", detail: 137 }).map(({ name }) => name)).toEqual(["kube-apiserver"]);
      expect(reportOf(s, pods["kube-apiserver"])).toMatchObject({ graceMs: 3000 });
      const logs = `/var/log/pods/kube-system_kube-apiserver-node-a_${staticUidOf(pods["kube-apiserver"])}/kube-apiserver`;
      expect(s.node.read(`${logs}/${s.node.list(logs).at(-1)}`)).toContain("Stopped listening on");
      expect(lastReport(s.node)).toMatchObject({ trigger, outcome: "clean", problems: [] });
    });

    test("the node returns at its boot, with its control plane and its Services", async () => {
      await s.node.boot();
      await s.controlPlane.waitForControllers();
      await s.timeline.watchCluster();
      await s.waitUntilInService();
      await expectInService(s.node);
      await expectProxyRestartedInPlace(s, pods["kube-proxy"]);
      expect(await askService(s.node)).toMatch(/^web-/);
    });
  });
});
