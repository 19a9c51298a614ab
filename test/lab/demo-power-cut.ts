// The part of `npm run demo -- power-cut` that runs inside the lab's namespaces.
import { mkdirSync, writeFileSync } from "node:fs";
import { installAgent, READER_ROLE } from "./agent.ts";
import { showKubectl, showTable, step } from "./demo-output.ts";
import { startLab } from "./lab.ts";
import { recordsOf } from "./ledger.ts";
import { chartOf, drawSvg, drawText } from "./power-cut-chart.ts";
import { PowerCut, SHUTDOWN_COMMANDS } from "./power-cut-story.ts";

const DRAWING = "dist/power-cut.svg";

step("Three nodes each run a member of etcd, and node-a the rest of the control plane");
const lab = await startLab({ nodeCount: 3, controlPlaneOnNodes: true, progress: step });
const { controlPlane, timeline, nodes } = lab;
const [primary, ledgerNode] = nodes;

step("Installing the package on each, with no configuration, and the reader role");
await Promise.all(nodes.map(installAgent));
await controlPlane.kubectl(["apply", "-f", "-"], primary.read(READER_ROLE));

step(`Connecting a UPS, with ${primary.name} as NUT's primary. Each upsmon.conf has`);
console.log(`    SHUTDOWNCMD "${SHUTDOWN_COMMANDS.unit}"`);
step("Starting the pods. The writer sends numbered records to the ledger, a storage pod on another node");
const story = new PowerCut({ ...lab, progress: step });
await story.prepare();
await showKubectl(controlPlane, "get", "pods", "-o", "wide");

step("The UPS reports: on battery, low");
const table = await story.cut();
step("All nodes are off. This was the API's last answer");
showTable("get pods -o wide", table);

await story.coldStart();
await showKubectl(controlPlane, "get", "pods", "-o", "wide");
await showKubectl(controlPlane, "get", "nodes");
console.log(`$ kubelet-shutdown-agent report    # on ${ledgerNode.name}`);
console.log((await ledgerNode.trySh("kubelet-shutdown-agent report")).stdout);

step("The timeline, as seen from outside the agents");
const chart = chartOf(
  timeline.entries,
  nodes.map(({ name }) => name),
  [
    { title: 'From "on battery, low"', fromMs: story.cutMs, untilMs: story.offMs },
    { title: "From the mains' return", fromMs: story.offMs, untilMs: performance.now() },
  ],
);
console.log(`\n${drawText(chart)}\n`);
mkdirSync("dist", { recursive: true });
writeFileSync(DRAWING, drawSvg(chart, "A power cut on three nodes, as measured"));
step(`The same is in ${DRAWING}`);

const kept = new Set(await recordsOf(ledgerNode));
const acknowledged = story.acknowledged();
const [signal] = story.all("writer", "SIGTERM");
const inGrace = acknowledged.filter(({ atMs }) => atMs > signal.atMs).length;
const lost = acknowledged.filter(({ detail }) => !kept.has(detail)).length;
const refused = story.refused().length;
step(
  `Records acknowledged: ${acknowledged.length}, ${inGrace} after the writer's SIGTERM. Refused: ${refused}. Lost: ${lost}`,
);
process.exit(lost + refused === 0 ? 0 : 1);
