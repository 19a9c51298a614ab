/** What an armed agent costs on a full node. */
import { setTimeout as sleep } from "node:timers/promises";
import { ApiProxy } from "../lab/api-proxy.ts";
import { waitFor } from "../lab/shell.ts";
import { atMost, fixed, printTable, verdict } from "./figures.ts";
import { agentPid, cpuSecondsOf, helpersOf, memoryOf } from "./processes.ts";
import { AGENT } from "./rig.ts";

const KUBECONFIG = "/etc/kubelet-shutdown-agent/proxy.conf";
/** The agent checks its node just after it has armed, and then at this interval. So this is one whole cycle. */
const MINUTES = 15;

export async function idle(rig, { pods }) {
  const { node, controlPlane } = rig;
  await rig.reset(AGENT);
  await rig.fill(pods);
  const proxy = await ApiProxy.start(controlPlane, node.name);
  node.write(KUBECONFIG, proxy.kubeconfig());
  await rig.configureAgent({ kubeconfig: KUBECONFIG });
  await waitFor("the agent's watch", () => proxy.openWatches > 0);
  await sleep(1000);

  console.error(`Idling for ${MINUTES} minutes`);
  const pid = agentPid();
  const [cpuBefore, requestsBefore] = [cpuSecondsOf(pid), proxy.requests.length];
  let [mostWatches, mostMib] = [0, 0];
  const startMs = performance.now();
  while (performance.now() - startMs < MINUTES * 60_000) {
    await sleep(1000);
    mostWatches = Math.max(mostWatches, proxy.openWatches);
    mostMib = Math.max(mostMib, memoryOf(pid).rss);
  }
  const seconds = (performance.now() - startMs) / 1000;
  const percent = (100 * (cpuSecondsOf(pid) - cpuBefore)) / seconds;
  const perMinute = (60 * (proxy.requests.length - requestsBefore)) / seconds;
  const isOwn = ({ url }) =>
    decodeURIComponent(url).startsWith(`/api/v1/pods?fieldSelector=spec.nodeName=${node.name}&`);
  const others = proxy.requests.filter((request) => request.isWatch && !isOwn(request)).length;
  proxy.close();
  for (const { method, url } of proxy.requests.slice(requestsBefore)) console.error(method, url.slice(0, 100));

  printTable(
    [`Idle for ${MINUTES} minutes with ${pods} pods`, AGENT, "target"],
    [
      ["CPU with its helpers, % of a core", fixed(percent, 3), verdict(percent < 0.2, "under 0.2")],
      ["Highest RSS, MiB", fixed(mostMib, 1), atMost(mostMib, 85)],
      [
        "RSS of its helpers, MiB",
        fixed(
          helpersOf(pid).reduce((sum, helper) => sum + memoryOf(helper).rss, 0),
          1,
        ),
      ],
      ["API requests a minute", fixed(perMinute), atMost(perMinute, 2)],
      ["Watches open at once", mostWatches, verdict(mostWatches === 1, "one")],
      ["Watches of anything but its node's pods", others, verdict(others === 0, "none")],
    ],
  );
}
