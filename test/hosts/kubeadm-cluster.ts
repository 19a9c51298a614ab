/** What the two files on a kubeadm cluster share. */
import { createInterface } from "node:readline";
import { expect } from "vitest";
import { askAgent } from "../e2e/operator.ts";
import { withCluster } from "../e2e/scenario.ts";
import { lastReport } from "../lab/agent.ts";
import { startKubeadmCluster } from "../lab/kubeadm.ts";
import { waitFor } from "../lab/shell.ts";
import { conditionOf } from "../lab/timeline.ts";
import { container, deployment, service } from "../lab/workloads.ts";

const CLUSTER_DNS = "10.96.0.10";

/** Call at the top of a test file. The worker gets the Service `default/web`, whose pod answers with its name. */
export function withKubeadm(controlPlaneOn) {
  withCluster(async (options) => {
    const started = await startKubeadmCluster({ ...options, controlPlaneOn });
    const containers = [container("main", { command: ["sh", "-c", "httpd -p 80 -h /etc; exec pause"] })];
    await started.controlPlane.create([deployment("web", { containers }), service("web")], "default");
    return started;
  });
}

/** Resolves once `node` finds the Service by its name, and gets an answer through its address. Gives the pod's name. */
export function askService(node) {
  const script = `
    address=$(busybox timeout 2 busybox nslookup -type=a web.default.svc.cluster.local ${CLUSTER_DNS} | sed -n 's/^Address: //p')
    busybox timeout 2 busybox wget -qO- http://\${address:?}/hostname`;
  return waitFor(`the Service to answer ${node.name}`, () => node.sh(script));
}

/** kubeadm's pods on node-a, by the name of their container. */
export async function systemPods(s) {
  const { items } = await s.controlPlane.get(`/api/v1/namespaces/kube-system/pods?fieldSelector=spec.nodeName=node-a`);
  const running = items.filter(({ status }) => status.containerStatuses?.[0].state.running);
  return Object.fromEntries(running.map((pod) => [pod.spec.containers[0].name, pod]));
}

/**
 * kubeadm's containers tell the timeline nothing, so the runtime's events do: ENDED, with the exit status. Returns the
 * pods that are followed.
 */
export async function followSystemPods(s) {
  const pods = await systemPods(s);
  const events = s.node.spawn("exec ctr --namespace k8s.io events");
  let isListening = false;
  createInterface({ input: events.stdout }).on("line", (line) => {
    isListening = true;
    const { id, exit_status: status = 0 } = JSON.parse(/ \/tasks\/exit (.*)/.exec(line)?.[1] ?? "{}");
    for (const [name, pod] of Object.entries(pods)) {
      if (pod.status.containerStatuses[0].containerID === `containerd://${id}`)
        s.timeline.add({ kind: "container", node: s.node.name, name, what: "ENDED", detail: status });
    }
  });
  await waitFor("the runtime's events", async () => {
    await s.node.sh("ctr namespaces label k8s.io lab.invalid/ping=1");
    return isListening;
  });
  return pods;
}

export const endOf = (s, name) => s.at({ what: "ENDED", name, sinceMs: s.powerOffMs });

export const reportOf = (s, pod) => lastReport(s.node).pods.find(({ name }) => name === pod.metadata.name);

/** By the runtime's and the API's account, and then by the agent's. The ladder must have been running. */
export function expectProxyStoppedInNetwork(s, proxy) {
  expect(endOf(s, "kube-proxy")).toBeGreaterThan(s.when("critical", "EXIT"));
  const { status } = s.all({ kind: "pod", uid: proxy.metadata.uid }).at(-1).object;
  expect(status).toMatchObject({
    phase: "Running",
    containerStatuses: [{ ready: false, state: { terminated: { reason: "Terminated" } } }],
  });
  expect(reportOf(s, proxy)).toMatchObject({
    tier: "network",
    restartInPlace: expect.any(String),
    containers: [{ killed: false }],
  });
}

export async function expectProxyRestartedInPlace(s, proxy) {
  const now = await waitFor("kube-proxy to run", async () => (await systemPods(s))["kube-proxy"]);
  const restartsOf = ({ status }) => status.containerStatuses[0].restartCount;
  expect([now.metadata.uid, restartsOf(now)]).toEqual([proxy.metadata.uid, restartsOf(proxy) + 1]);
  expect([conditionOf(now, "Ready").status, conditionOf(now, "DisruptionTarget")]).toEqual(["True", undefined]);
}

/** The agent has no configuration. Returns doctor's findings by their ids. */
export async function expectKubeadmsFilesFound(s) {
  const { checks } = await askAgent(s, "doctor");
  const findings = Object.fromEntries(checks.map((check) => [check.id, check]));
  const passing = (text) => ({ result: "pass", message: expect.stringContaining(text) });
  const apiServer = new URL(s.controlPlane.server).host;
  expect(findings).toMatchObject({
    host: passing("Node node-a runs kubelet.service in /var/lib/kubelet"),
    "built-in": passing("off in /var/lib/kubelet/config.yaml"),
    api: passing(apiServer),
    credentials: passing(s.node.agentIsPod ? "serviceaccount" : "(system:node:node-a) in /etc/kubernetes/kubelet.conf"),
    // kubeadm's spelling, which is not the agent's default.
    runtime: passing("unix:///var/run/containerd/containerd.sock"),
  });
  return findings;
}
