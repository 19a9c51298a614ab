/** The node that goes down has joined a cluster of kubeadm's as a worker. */
import { expect, test } from "vitest";
import { beginScenario } from "../e2e/scenario.ts";
import { tracesOf } from "../lab/agent.ts";
import { hostCases } from "./cases.ts";
import { factsOf } from "./facts.ts";
import {
  askService,
  expectKubeadmsFilesFound,
  expectProxyRestartedInPlace,
  expectProxyStoppedInNetwork,
  followSystemPods,
  withKubeadm,
} from "./kubeadm-cluster.ts";

withKubeadm("node-b");

let proxy, backend;

const noting = (begin) => async (node, s) => {
  backend = await askService(node);
  proxy = (await followSystemPods(s))["kube-proxy"];
  await node.sh("iptables --table nat --new-chain LAST-BOOT");
  await begin(node);
};

hostCases({
  isHost: async (s) => {
    expect(await factsOf(s.node)).toMatchObject({ kubelet: s.node.lab.kubeadm.version });
    await expectKubeadmsFilesFound(s);
  },
  powerOff: noting((node) => node.powerOff()),
  bypass: noting((node) => node.powerOffBypassingLogind()),
  whileOff: (s) => expectProxyStoppedInNetwork(s, proxy),
  onceBack: async (s) => {
    await expectProxyRestartedInPlace(s, proxy);
    // So the rules that serve the Service are this boot's.
    expect(await s.node.sh("iptables-save --table nat")).not.toContain("LAST-BOOT");
    const answers = await Promise.all(s.nodes.map(askService));
    expect(answers).toEqual([expect.stringMatching(/^web-/), answers[0]]);
    expect(answers[0]).not.toBe(backend);
  },
});

test("helm's uninstall hook reaches the API through kube-proxy, and nothing is left", async () => {
  const s = await beginScenario(undefined, { asPod: true });
  await s.release.uninstall();
  await expect.poll(() => Promise.all(s.nodes.map(tracesOf)), { timeout: 30_000 }).toEqual([[], []]);
});
