/** Whether a long life leaves anything behind in the agent's process. */
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { waitFor } from "../lab/shell.ts";
import { fixed, medianOf, printTable, verdict } from "./figures.ts";
import { isReady } from "./outcome.ts";
import { agentPid, descriptorsOf, memoryOf } from "./processes.ts";
import { AGENT } from "./rig.ts";

const PODS = 11;
const DRILLS = 20;
const UPDATES_PER_DRILL = 500;
/** Readings are compared in groups of this many. In the first group the shutdown's code is still being compiled. */
const GROUP = 5;
/** RSS moves by this much with the garbage collector alone. */
const FLAT_RATIO = 1.05;

async function readyPods(rig) {
  const pods = await rig.pods();
  return (
    pods.length === PODS && pods.every((object) => isReady({ object }) && !object.metadata.deletionTimestamp) && pods
  );
}

/** The least of a second's readings, because a heartbeat opens descriptors for a moment. */
async function readingOf(pid) {
  const descriptors = [];
  while (descriptors.length < 10) descriptors.push(await sleep(100).then(() => descriptorsOf(pid)));
  return { mib: memoryOf(pid).rss, descriptors: Math.min(...descriptors) };
}

export async function soak(rig) {
  const { node, controlPlane, timeline } = rig;
  await rig.reset(AGENT);
  let pods = await rig.fill(PODS);
  const pid = agentPid();
  const readings = [];
  while (readings.length < DRILLS) {
    // The agent keeps a pod's labels, so none of these updates is one that it can pass over.
    await pLimit(4).map(Array(UPDATES_PER_DRILL).keys(), (update) =>
      controlPlane.patch(`/api/v1/namespaces/default/pods/${pods[update % PODS].metadata.name}`, {
        metadata: { labels: { update: String(update) } },
      }),
    );
    await node.sh(`kubelet-shutdown-agent drill --confirm ${node.name}`);
    pods = await waitFor("the replacements", () => readyPods(rig), 180_000);
    timeline.entries.length = 0;
    readings.push(await readingOf(pid));
    console.error(`Drill ${readings.length} of ${DRILLS}: ${JSON.stringify(readings.at(-1))}`);
  }

  const row = (title, field, digits, limit) => {
    const groups = Array.from({ length: DRILLS / GROUP }, (_, at) => readings.slice(at * GROUP, (at + 1) * GROUP));
    const medians = groups.map((group) => medianOf(group, field));
    const ratio = medians.at(-1) / medians[1];
    return [
      title,
      medians.map((value) => fixed(value, digits)).join(", "),
      fixed(ratio),
      verdict(ratio <= limit, "flat"),
    ];
  };
  printTable(
    [
      `${DRILLS * UPDATES_PER_DRILL} updates and ${DRILLS} drills`,
      `median of each ${GROUP} drills`,
      "last to second",
      "target",
    ],
    [row("RSS, MiB", "mib", 1, FLAT_RATIO), row("Descriptors", "descriptors", 0, 1)],
  );
}
