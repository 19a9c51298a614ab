/** A node that goes down beside an armed peer, by today's agent and by the last that knew nothing of peers. */
import { installAgent } from "../lab/agent.ts";
import { providePackage } from "../lab/history.ts";
import { RELAY, runner } from "../lab/relay.ts";
import { fixed, inTurn, medianOf, printTable, spreadOf } from "./figures.ts";
import { bringBack, enlist, startRelay } from "./members.ts";

const [WITHOUT, WITH] = ["without the protocol", "with it"];
const COMMITS = { [WITHOUT]: "a39223b", [WITH]: undefined };

async function round(rig, contender) {
  const { node, timeline } = rig;
  await providePackage(node, COMMITS[contender]);
  await node.sh("dpkg --purge kubelet-shutdown-agent");
  await installAgent(node);
  await startRelay(rig, [node]);
  await node.powerOff();
  await node.waitUntilOff();

  const host = (what) => ({ kind: "host", node: node.name, what });
  const since = (pattern) => (timeline.at(pattern) - timeline.at(host("SHUTDOWN"))) / 1000;
  const times = {
    first: since(runner(RELAY[0], node, "SIGTERM")),
    last: since(runner(RELAY.at(-1), node, "SIGTERM")),
    unlocked: since(host("UNLOCKED")),
  };
  await bringBack(rig, [node]);
  return times;
}

export async function alone(rig, { rounds }) {
  await enlist(rig, [rig.node, rig.otherNode]);
  const results = await inTurn([WITHOUT, WITH], rounds, (contender) => round(rig, contender));
  const row = (title, field) => [
    `Signal to ${title}, s`,
    ...[WITHOUT, WITH].map((contender) => spreadOf(results[contender], field)),
    fixed(medianOf(results[WITH], field) - medianOf(results[WITHOUT], field)),
  ];
  printTable(
    [`One of two nodes powers off, with ${RELAY.length} tiers`, WITHOUT, WITH, "added"],
    [row("the first SIGTERM", "first"), row("the last SIGTERM", "last"), row("the lock's release", "unlocked")],
  );
}
