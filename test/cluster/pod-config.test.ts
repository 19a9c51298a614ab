import { expect, test } from "vitest";
import { agentLocks, agentLog, STATE_DIR, statusLine } from "../lab/agent.ts";
import { conditionOf } from "../lab/timeline.ts";
import { askAgent } from "../e2e/operator.ts";
import { beginScenario, explainFailures } from "../e2e/scenario.ts";

explainFailures();

const ANNOTATION = "kubelet-shutdown-agent/config";
const SECRET = "Zq7Xk9";
const ADDRESS = `http://127.0.0.1:9/${SECRET}`;
const REFUSAL = /hooks: not allowed in the pod's annotation/;

const hook = (name, ...args) => ({ name, when: "before-workloads", command: ["touch", `/var/${name}`, ...args] });
/** Kubernetes would expand these in a variable. */
const OURS = hook("ours", "/var/$(KSA_NODE_NAME)", "/var/$$");

test("a pod takes hooks from its spec and addresses from Secrets, and stays armed when its annotation gains a hook and another unit", async () => {
  const notify = [{ url: ADDRESS }, { secret: { name: "absent", key: "url" } }];
  const s = await beginScenario({ hooks: [OURS], notify, listen: "127.0.0.1:10264" }, { asPod: true });
  const shown = await askAgent(s, "config show");
  expect(shown.hooks).toEqual([{ ...OURS, timeout: "10s" }]);
  expect(shown.listen).toBe("127.0.0.1:10264");
  const [present, absent] = shown.notify.map(({ urlFile }) => urlFile);
  const inPod = async (script) => (await s.release.exec(s.node, "sh", "-c", script)).stdout.trim();
  expect(await inPod(`read -r url <${present}; echo "$url"; [ -e ${absent} ] || echo none`)).toBe(`${ADDRESS}\nnone`);

  const pod = await s.release.podOn(s.node);
  // An agent that took either of the last two could not arm, or not cordon the node.
  const theirs = { hooks: [hook("theirs")], kubeletUnit: "absent.service", kubeconfig: "/absent" };
  const patch = { metadata: { annotations: { [ANNOTATION]: JSON.stringify(theirs) } } };
  await s.release.kubectl("patch", "pod", pod.metadata.name, "--subresource=status", "-p", JSON.stringify(patch));
  await expect
    .poll(() => askAgent(s, "reload"), { timeout: 90_000, interval: 2000 })
    .toMatchObject({ status: 2, error: expect.stringMatching(REFUSAL) });

  // The next agent finds nothing saved, as the node's first would.
  await inPod(`echo wrong >/run/pod/settings.json`);
  s.node.remove(`${STATE_DIR}/pod-settings.json`);
  await s.signalAgent("KILL");
  await s.waitForLog(/last good settings stand in[^]*Starting/, 30_000);
  await expect.poll(() => statusLine(s.node), { timeout: 30_000 }).toMatch(new RegExp(`^Armed.*${REFUSAL.source}`));
  const readiness = async () => conditionOf(await s.release.podOn(s.node), "Ready").status;
  await expect.poll(readiness, { timeout: 30_000 }).toBe("False");
  expect(await agentLocks(s.node)).toHaveLength(1);

  await s.powerOff();
  expect((await s.node.object()).spec.unschedulable).toBe(true);
  expect(
    s.node
      .list("/var")
      .filter((name) => /ours|theirs|\$|node-a/.test(name))
      .sort(),
  ).toEqual(["$$", "$(KSA_NODE_NAME)", "ours"]);
  expect(JSON.stringify(pod) + (await agentLog(s.node))).not.toContain(SECRET);
});
