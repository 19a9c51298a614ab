import type { Clock } from "../base/clock.ts";
import { USER_AGENT } from "../base/version.ts";
import { ApiClient, CHECKS_OF_OTHER_SERVERS, mayFailOver } from "../kube/client.ts";
import type { Credentials } from "../kube/credentials.ts";
import type { Probes } from "./probes.ts";

/** The credentials go only where a shutdown's failover would take them. */
export function serverAsker(clock: Clock): Probes["askServer"] {
  return async (server, credentials, nodeName, signal) => {
    if (!mayFailOver(credentials)) throw new Error("the kubeconfig allows no other server");
    const direct: Credentials = {
      ...credentials,
      server: `https://${server}`,
      tls: { ...credentials.tls, ...CHECKS_OF_OTHER_SERVERS },
      headers: { ...credentials.headers, connection: "close" },
    };
    const api = new ApiClient(() => Promise.resolve(direct), USER_AGENT, clock);
    return api.request({ method: "GET", path: `/api/v1/nodes/${nodeName}`, signal });
  };
}
