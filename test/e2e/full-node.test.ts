import { beforeAll, expect, test } from "vitest";
import { lastReport } from "../lab/agent.ts";
import { container, deployment } from "../lab/workloads.ts";
import { beginBehindProxy } from "./proxied.ts";
import { explainFailures, isTerminal, withNodes } from "./scenario.ts";

explainFailures();
withNodes(2);

/** More than the agent withdraws at once. `npm run bench` has the node with 110. */
const PODS = 55;

/**
 * The unmount unit acts from 150 mounts, and a sandbox's go with it if the agent finds time for its teardown. These
 * and the account's token stay, so there are enough however fast the machine is.
 */
const VOLUMES = ["first", "second"].map((name) => ({ name, downwardAPI: {} }));

const UNMOUNT_UNIT = "kubelet-shutdown-agent-unmount.service";

let s;
let requests;
let mounts;

beforeAll(async () => {
  let proxy;
  ({ s, proxy } = await beginBehindProxy());
  const volumeMounts = VOLUMES.map(({ name }) => ({ name, mountPath: `/${name}` }));
  const web = deployment("web", {
    replicas: PODS,
    nodeSelector: { "kubernetes.io/hostname": s.node.name },
    containers: [container("main", { volumeMounts })],
    volumes: VOLUMES,
  });
  await s.start(PODS, web);
  const countMounts = async () => Number(await s.node.sh("grep -cE 'netns/cni-|kube-api-access' /proc/1/mountinfo"));
  mounts = { before: await countMounts() };
  await s.node.sh(`systemctl restart ${UNMOUNT_UNIT}`);
  mounts.afterRestart = await countMounts();
  await s.node.sh("mkdir -p /mnt/other; mount -t tmpfs other /mnt/other");
  proxy.requests.length = 0;
  await s.powerOff();
  requests = proxy.requests.filter(({ atMs }) => atMs < s.host("OFF"));
});

test("every pod is Terminated in the API before the host goes", () => {
  const reasons = s.originals.map(({ metadata: { uid } }) => {
    const [final] = s.all({ kind: "pod", uid, where: isTerminal });
    return final.atMs < s.host("OFF") && final.object.status.reason;
  });
  expect(reasons).toEqual(Array(PODS).fill("Terminated"));
  expect(lastReport(s.node)).toMatchObject({ outcome: "clean" });
});

test("the Events give way, and still every pod gets one", async () => {
  const events = await Promise.all(s.originals.map(({ metadata }) => s.events(metadata.uid)));
  expect(events).toEqual(Array(PODS).fill([expect.objectContaining({ reason: "Terminated" })]));
});

test("a pod costs two writes, and not every pod a read", () => {
  const methods = s.originals.map(({ metadata }) =>
    requests.filter(({ url }) => url.includes(`/pods/${metadata.name}`)).map(({ method }) => method),
  );
  const writes = methods.map((ofPod) => ofPod.filter((method) => method !== "GET"));
  expect(writes).toEqual(Array(PODS).fill(["DELETE", "PATCH"]));
  expect(methods).toContainEqual(["DELETE", "PATCH"]);
});

test("the pods' leftover mounts go together at the very end, and no others", async () => {
  expect(mounts.before).toBeGreaterThanOrEqual(2 * PODS);
  expect(mounts.afterRestart).toBeGreaterThanOrEqual(2 * PODS);
  const unmountedBySystemd = (await s.node.journal("*.mount"))
    .split("\n")
    .filter((line) => line.includes("Unmounting"));
  // Without the unit it would be at least three for each pod.
  expect(unmountedBySystemd.length).toBeLessThan(PODS);
  expect(unmountedBySystemd).toContainEqual(expect.stringContaining("/mnt/other"));
});
