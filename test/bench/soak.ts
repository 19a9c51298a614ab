/** Whether a long life leaves anything behind in the agent's process. */
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { waitFor } from "../lab/shell.ts";
import { memoryOfProcess } from "./agent-slice.ts";
import { WITH_READER } from "./contenders.ts";
import { fixed, medianOf, printTable, spreadOf, verdict } from "./figures.ts";
import { isReady } from "./outcome.ts";
import { agentPid, descriptorsOf } from "./processes.ts";

const PODS = 3;
const UPDATES_PER_DRILL = 30;
/** The drills are compared in so many equal groups. In the first, code is compiled and the kept reports fill up. */
const GROUPS = 5;
/** Flat: no later group's median RSS is more than this times the second's. */
const FLAT_RATIO = 1.02;

async function readyPods(rig) {
  const pods = await rig.pods();
  return (
    pods.length === PODS && pods.every((object) => isReady({ object }) && !object.metadata.deletionTimestamp) && pods
  );
}

/** The least of a few readings of the descriptors, because the agent opens some for a moment. */
async function readingOf(pid) {
  const descriptors = [];
  while (descriptors.length < 3) descriptors.push(await sleep(30).then(() => descriptorsOf(pid)));
  const { rss, anonymous } = memoryOfProcess(pid);
  return { rss, anonymous, descriptors: Math.min(...descriptors) };
}

async function updateAndDrill(rig, pods) {
  const { node, controlPlane, timeline } = rig;
  // The agent keeps a pod's labels, so none of these updates is one that it can pass over.
  await pLimit(4).map(Array(UPDATES_PER_DRILL).keys(), (update) =>
    controlPlane.patch(`/api/v1/namespaces/default/pods/${pods[update % PODS].metadata.name}`, {
      metadata: { labels: { update: String(update) } },
    }),
  );
  await node.sh(`kubelet-shutdown-agent drill --confirm ${node.name}`);
  timeline.entries.length = 0;
  return waitFor("the replacements", () => readyPods(rig), 180_000);
}

export async function soak(rig, { drills }) {
  // Without the role, a guard refuses to end several replicas at once.
  await rig.reset(WITH_READER);
  let pods = await rig.fill(PODS);
  const pid = agentPid();
  const readings = [];
  while (readings.length < drills) {
    pods = await updateAndDrill(rig, pods);
    const reading = await readingOf(pid);
    console.error(`Drill ${readings.push(reading)} of ${drills}: ${fixed(reading.rss, 1)} MiB`);
  }

  const firstOf = (group) => Math.floor((group * drills) / GROUPS);
  const groups = Array.from({ length: GROUPS }, (_, at) => readings.slice(firstOf(at), firstOf(at + 1)));
  const growthOf = (field) =>
    Math.max(...groups.slice(2).map((group) => medianOf(group, field))) / medianOf(groups[1], field);
  printTable(
    [`Drills of ${PODS} pods, each after ${UPDATES_PER_DRILL} updates`, "RSS, MiB", "of that anonymous", "descriptors"],
    [
      ...groups.map((group, at) => [
        `${firstOf(at) + 1} to ${firstOf(at + 1)}`,
        spreadOf(group, "rss", 1),
        spreadOf(group, "anonymous", 1),
        spreadOf(group, "descriptors", 0),
      ]),
      [
        "Highest later median, to the second",
        ...["rss", "anonymous", "descriptors"].map((field) => fixed(growthOf(field), 3)),
      ],
      [
        "Target: flat",
        verdict(growthOf("rss") <= FLAT_RATIO, `at most ${FLAT_RATIO}`),
        "",
        verdict(growthOf("descriptors") <= 1, "at most 1"),
      ],
    ],
  );
}
