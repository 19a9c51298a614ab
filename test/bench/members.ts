/** The rig's nodes as members of a cluster: all with the agent, the reader role and a pod in each tier. */
import { setTimeout as sleep } from "node:timers/promises";
import { installAgent, READER_ROLE, waitUntilArmed } from "../lab/agent.ts";
import { relay, waitUntilReady } from "../lab/relay.ts";
import { waitFor } from "../lab/shell.ts";
import { AGENT } from "./rig.ts";

const SETTLE_MS = 3000;

export async function enlist(rig, nodes) {
  await rig.reset(AGENT);
  await rig.controlPlane.kubectl(["apply", "-f", "-"], rig.node.read(READER_ROLE));
  for (const node of nodes.filter(({ isUp }) => !isUp)) await node.boot().then(() => installAgent(node));
}

/** Boots those that are off, without their pods, and returns when all are in service. */
export async function bringBack(rig, nodes) {
  await rig.clearPods();
  await Promise.all(
    nodes.map(async (node) => {
      if (!node.isUp) await node.boot();
      await node.waitUntilReady();
      await waitUntilArmed(node);
      await waitFor(`${node.name} to be uncordoned`, async () => !(await node.object()).spec.unschedulable);
    }),
  );
}

/** From here on, the timeline holds only what follows. */
export async function startRelay(rig, nodes, seconds?) {
  const objects = relay(nodes, seconds);
  await rig.create(...objects);
  await waitUntilReady(rig.controlPlane, "default", objects.length);
  await sleep(SETTLE_MS);
  rig.timeline.entries.length = 0;
}
