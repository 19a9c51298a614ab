// The part of `npm run demo` that runs inside the lab's namespaces.
import { AGENT_UNIT, installAgent, statusLine, waitUntilArmed } from "./agent.ts";
import { showKubectl, step } from "./demo-output.ts";
import { startLab } from "./lab.ts";
import { waitFor } from "./shell.ts";
import {
  asList,
  container,
  daemonSet,
  deployment,
  execHook,
  hostPath,
  job,
  pod,
  service,
  sidecar,
  statefulSet,
} from "./workloads.ts";

const { controlPlane, timeline, nodes } = await startLab({ nodeCount: 2, progress: step });
const [node] = nodes;

const show = (...args) => showKubectl(controlPlane, ...args);

step(`Installing the package on ${node.name}, with no configuration`);
await installAgent(node);
console.log(`    ${await statusLine(node)}`);

step("Starting sample workloads");
const workloads = [
  deployment("web", { containers: [container("main", { preStop: execHook("sleep 1"), onTerm: 2 })] }),
  statefulSet("db", { initContainers: [sidecar("backup")], containers: [container("main", { onTerm: 3 })] }),
  job("batch"),
  pod("stubborn", { containers: [container("main", { onTerm: "ignore" })], terminationGracePeriodSeconds: 5 }),
  daemonSet("logs", { priorityClassName: "system-node-critical" }),
  daemonSet("cni", hostPath("/etc/cni/net.d")),
];
await controlPlane.kubectl(["create", "-f", "-"], asList([service("web"), ...workloads]));
await waitFor(
  "the workloads",
  async () => (await controlPlane.kubectl(["get", "pods"])).match(/ (\d)\/\1 +Running/g)?.length === workloads.length,
);
await show("get", "pods", "-o", "wide");

step(`systemctl poweroff on ${node.name}; a pod named latecomer is then bound to it`);
await node.powerOff();
await waitFor("the first SIGTERM", () => timeline.all({ what: "SIGTERM" }).length > 0);
await controlPlane.kubectl(["create", "-f", "-"], asList([pod("latecomer")]));
await node.waitUntilOff();

console.log("");
step("The timeline, as seen from outside the agent");
console.log(timeline.format(timeline.at({ what: "SHUTDOWN" })));
console.log(`\n$ journalctl -u ${AGENT_UNIT}`);
console.log((await node.journal(AGENT_UNIT)).replace(/^\w+ \d+ (\S{12})\d* \S+ /gm, "$1 ").trimEnd());
await show("get", "pods", "-o", "wide");
await show("get", "nodes");

step(`Booting ${node.name} again`);
await node.boot();
await node.waitUntilReady();
await waitUntilArmed(node);
await waitFor(
  "the DaemonSets",
  async () => (await controlPlane.kubectl(["get", "pods"])).match(/^(logs|cni).* Running/gm)?.length === 2,
);
console.log(`    ${await statusLine(node)}`);
await show("get", "pods", "-o", "wide");
await show("get", "nodes");
process.exit(0);
