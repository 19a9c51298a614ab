import { expect, test } from "vitest";
import { waitFor } from "../lab/shell.ts";
import { pod } from "../lab/workloads.ts";
import { expectLadderClimbed, startLadder } from "./ladder.ts";
import { beginBehindProxy, PROXY_KUBECONFIG } from "./proxied.ts";
import { explainFailures } from "./scenario.ts";

explainFailures();

const isList = ({ url, isWatch }) => url.startsWith("/api/v1/pods?") && !isWatch;

async function expectToLearnOf(s, name, timeout = 40_000) {
  await s.create(pod(name));
  await expect.poll(() => s.agentKnows(name), { timeout }).toBe(true);
}

test("the watch recovers from a reset, an ERROR event and a 410, each time by a new list", async () => {
  const { s, proxy } = await beginBehindProxy();
  const faults = {
    reset: () => proxy.resetWatches(),
    error: () => {
      proxy.muteWatches();
      proxy.sendToWatches({
        type: "ERROR",
        object: { kind: "Status", code: 410, message: "too old resource version" },
      });
    },
    gone: () => {
      proxy.fault = ({ isWatch }) => (isWatch ? ((proxy.fault = () => undefined), 410) : undefined);
      proxy.resetWatches();
    },
  };
  const lists = [];
  for (const [name, cause] of Object.entries(faults)) {
    proxy.requests.length = 0;
    cause();
    await expectToLearnOf(s, name);
    await waitFor("one open watch", () => proxy.openWatches === 1);
    lists.push(proxy.requests.filter(isList).length);
  }
  expect(lists).toEqual([1, 1, 2]);
});

test("while the API fails, the tries back off, with jitter", async () => {
  const { s, proxy } = await beginBehindProxy();
  proxy.fault = () => 503;
  proxy.resetWatches();
  const tries = () => proxy.requests.filter((request) => isList(request) && request.fault).map(({ atMs }) => atMs);
  await waitFor("five tries", () => tries().length === 5);
  proxy.fault = () => undefined;
  const shares = tries()
    .slice(1)
    .map((atMs, index) => (atMs - tries()[index]) / (500 * 2 ** index));
  expect(shares.filter((share) => share < 0.7)).toEqual([]);
  // A timer is never early, so only jitter makes a pause shorter than its full length.
  expect(Math.min(...shares)).toBeLessThan(0.99);
  await expectToLearnOf(s, "afterwards");
});

test("a shutdown does not go by a watch that has fallen silent", async () => {
  const { s, proxy } = await beginBehindProxy();
  proxy.muteWatches();
  await startLadder(s);
  expect(s.agentKnows("low")).toBe(false);
  await s.powerOff();
  expectLadderClimbed(s);
});

test("a token that rotates in its file is picked up", async () => {
  const { s, proxy } = await beginBehindProxy();
  const file = "/etc/kubelet-shutdown-agent/token";
  const rotateTo = async (account) => {
    await s.kubectl("create", "serviceaccount", account);
    const binding = ["clusterrolebinding", `${s.namespace}-${account}`];
    await s.kubectl("create", ...binding, "--clusterrole=system:node", `--serviceaccount=${s.namespace}:${account}`);
    s.node.write(file, await s.kubectl("create", "token", account));
  };
  await rotateTo("first");
  s.node.write(PROXY_KUBECONFIG, proxy.kubeconfig({ tokenFile: file }));
  await s.configure({ kubeconfig: PROXY_KUBECONFIG });
  await expectToLearnOf(s, "before");

  // Deleting the account voids its token, once the API server's cache has let go of it.
  await s.kubectl("delete", "serviceaccount", "first");
  await waitFor("the token to be void", async () => {
    proxy.resetWatches();
    return proxy.requests.some(({ status }) => status === 401);
  });
  await rotateTo("second");
  await expectToLearnOf(s, "after");
});
