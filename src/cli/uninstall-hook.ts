/**
 * The chart's pre-delete hook: uninstall-hook.mjs NAMESPACE DAEMONSET SECONDS. Helm deletes the agents' rights before
 * their pods have stopped, so this stops them first, while they can still take their marks off the nodes.
 */
import { readFileSync } from "node:fs";
import { isIPv6 } from "node:net";
import pLimit from "p-limit";
import { childAbort } from "../base/abort.ts";
import { systemClock as clock } from "../base/clock.ts";
import { describeError } from "../base/errors.ts";
import { retryUntil } from "../base/retry.ts";
import { USER_AGENT } from "../base/version.ts";
import { withdrawStatus } from "../fleet/publisher.ts";
import { ACCOUNT_DIR } from "../host/pod-kubeconfig.ts";
import { ApiClient, statusCodeOf } from "../kube/client.ts";
import type { Credentials } from "../kube/credentials.ts";
import { nodesOfDaemonSet, removeDaemonSet } from "../kube/daemon-set.ts";
import { KubeNodeApi } from "../kube/node-api.ts";
import { exitWith, printLines } from "./terminal.ts";

const UNMARK_PATIENCE_MS = 10_000;

function accountCredentials(): Promise<Credentials> {
  const { KSA_API_SERVER, KUBERNETES_SERVICE_HOST: host = "", KUBERNETES_SERVICE_PORT: port } = process.env;
  return Promise.resolve({
    server: KSA_API_SERVER || `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
    tls: { ca: readFileSync(`${ACCOUNT_DIR}/ca.crt`) },
    headers: { Authorization: `Bearer ${readFileSync(`${ACCOUNT_DIR}/token`, "utf8").trim()}` },
    proxyAgent: undefined,
  });
}

/** A node that is down would otherwise come back cordoned, with no agent to lift that. */
async function unmarkNode(api: ApiClient, nodeName: string): Promise<void> {
  const node = new KubeNodeApi(api, nodeName, clock);
  const { signal } = childAbort();
  await retryUntil(clock, clock.nowMs() + UNMARK_PATIENCE_MS, signal, async () => {
    await withdrawStatus(api, nodeName, signal);
    await node.removeOwnTaints([], signal);
    await node.uncordon(signal);
    await node.clearShutdownCondition(signal);
  }).catch((error: Error) => {
    // The pods of a deleted node linger for a while.
    if (statusCodeOf(error.cause) !== 404) throw error;
  });
  printLines([
    `The agent of ${nodeName} did not stop in time, so its cordon, taints and status were removed from here.`,
  ]);
}

const [namespace = "", name = "", seconds] = process.argv.slice(2);
try {
  const api = new ApiClient(accountCredentials, USER_AGENT, clock);
  const isGone = await removeDaemonSet(api, clock, { namespace, name }, clock.nowMs() + Number(seconds) * 1000);
  const stragglers = isGone ? [] : await nodesOfDaemonSet(api, { namespace, name });
  await pLimit(8).map(stragglers, (nodeName) => unmarkNode(api, nodeName));
  await exitWith(0);
} catch (error) {
  const remedy =
    `Bring every node up, run kubectl --namespace ${namespace} delete daemonset ${name} --cascade=foreground ` +
    "--ignore-not-found, and then helm uninstall with --no-hooks.";
  printLines([`The nodes were not cleaned up: ${describeError(error)}`, remedy], process.stderr);
  await exitWith(1);
}
