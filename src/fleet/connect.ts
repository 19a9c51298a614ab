/** The way from a workstation to a cluster. */
import type { Clock } from "../base/clock.ts";
import { describeError } from "../base/errors.ts";
import { USER_AGENT } from "../base/version.ts";
import { type Api, ApiClient, statusCodeOf } from "../kube/client.ts";
import { contextCredentials } from "../kube/context-credentials.ts";
import { findContext, type KubeconfigChoice, type KubectlContext } from "../kube/kubectl-config.ts";
import { printable } from "../text/printable.ts";
import { ClusterNodes } from "./cluster.ts";

export interface Connection {
  readonly context: KubectlContext;
  readonly api: Api;
  readonly cluster: ClusterNodes;
}

/** Sends no request. */
export async function connect(choice: KubeconfigChoice, env: NodeJS.ProcessEnv, clock: Clock): Promise<Connection> {
  const context = findContext(choice, env);
  const credentials = contextCredentials(context, clock);
  // Asked for here, a fault in them is not taken for one of the server.
  await credentials();
  const api = new ApiClient(credentials, USER_AGENT, clock);
  return { context, api, cluster: new ClusterNodes(api, clock) };
}

/** For `catch`. */
export function failToList(
  kind: "nodes" | "pods" | "leases",
  { name, server }: KubectlContext,
): (error: unknown) => never {
  const adviceByCode = new Map([
    [401, "log in again, as you would for kubectl"],
    [403, `use credentials that may list ${kind}; a kubelet's may not`],
  ]);
  return (error) => {
    const advice =
      adviceByCode.get(statusCodeOf(error) ?? 0) ?? `check that kubectl get ${kind} works with this context`;
    const where = `${name} at ${new URL(server).origin}`;
    throw new Error(printable(`the ${kind} of ${where} were not listed: ${whyUnlisted(error)}; ${advice}`));
  };
}

export function whyUnlisted(error: unknown): string {
  // JSON.parse's message quotes the answer.
  return error instanceof SyntaxError ? "the answer is not JSON" : describeError(error);
}
