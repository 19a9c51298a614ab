/** How long after its last peer has finished a step a waiting node begins the next. */
import { RELAY, runner } from "../lab/relay.ts";
import { atMost, printTable, spreadOf } from "./figures.ts";
import { bringBack, enlist, startRelay } from "./members.ts";

async function round(rig, nodes) {
  const steps = RELAY.slice(1).map((tier, index) => {
    const [slow, waiting] = index % 2 === 0 ? nodes : nodes.toReversed();
    return { tier, before: RELAY[index], slow, waiting };
  });
  // Uneven times, so that a peer's end falls anywhere between two polls.
  const seconds = steps.map(({ before, slow }) => [`${before}-${slow.name}`, (2 + 2 * Math.random()).toFixed(2)]);
  await bringBack(rig, nodes);
  await startRelay(rig, nodes, Object.fromEntries(seconds));
  await Promise.all(nodes.map((node) => node.trySh("kubelet-shutdown-agent poweroff --cluster")));
  await Promise.all(nodes.map((node) => node.waitUntilOff()));

  const at = (...pod) => rig.timeline.at(runner(...pod)) / 1000;
  return steps.map(({ tier, before, slow, waiting }) => {
    const [across, own] = [waiting, slow].map((node) => at(tier, node, "SIGTERM") - at(before, slow, "GONE"));
    return { tier, across, own };
  });
}

export async function waits(rig, { rounds }) {
  const nodes = [rig.node, rig.otherNode];
  await enlist(rig, nodes);
  const samples = [];
  for (let number = 1; number <= rounds; number++) {
    console.error(`Round ${number} of ${rounds}`);
    samples.push(...(await round(rig, nodes)));
  }
  await bringBack(rig, nodes);
  const row = (title, some) => {
    const worst = some.some(({ across }) => across < 0) ? Infinity : Math.max(...some.map(({ across }) => across));
    return [title, spreadOf(some, "own"), spreadOf(some, "across"), atMost(worst, 2)];
  };
  const of = (tier) => samples.filter((sample) => sample.tier === tier);
  printTable(
    ["From the last pod's end to the next SIGTERM, s", "on its own node", "on the waiting node", "target"],
    [...RELAY.slice(1).map((tier) => row(tier, of(tier))), row(`All ${samples.length} steps`, samples)],
  );
}
