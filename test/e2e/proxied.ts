import { CONFIG_FILE } from "../lab/agent.ts";
import { ApiProxy } from "../lab/api-proxy.ts";
import { waitFor } from "../lab/shell.ts";
import { beginScenario } from "./scenario.ts";

export const PROXY_KUBECONFIG = "/etc/kubelet-shutdown-agent/proxy.conf";

/** A scenario in which the agent, and only the agent, reaches the API through a proxy. */
export async function beginBehindProxy() {
  const s = await beginScenario();
  const proxy = await ApiProxy.start(s.controlPlane, s.node.name);
  s.afterwards(() => (proxy.close(), s.node.remove(CONFIG_FILE)));
  s.node.write(PROXY_KUBECONFIG, proxy.kubeconfig());
  await s.configure({ kubeconfig: PROXY_KUBECONFIG });
  await waitFor("the agent's watch", () => proxy.openWatches === 1);
  return { s, proxy };
}
