/** What the tests of faults share. Order and deadlines are judged by the timeline, and reports are held against it. */
import { expect } from "vitest";
import { beginScenario } from "../e2e/scenario.ts";
import { lastReport, READER_ROLE, STATE_DIR } from "../lab/agent.ts";
import { RELAY, relay, runner, waitUntilReady } from "../lab/relay.ts";
import { waitFor } from "../lab/shell.ts";

function periods(workloads, storage, network, staticPods) {
  const tiers = { volumes: 0, storage, network, static: staticPods, etcd: 0 };
  return {
    shutdownGracePeriod: `${workloads}s`,
    shutdownGracePeriodCriticalPods: "0s",
    tierGracePeriods: Object.fromEntries(Object.entries(tiers).map(([tier, seconds]) => [tier, `${seconds}s`])),
  };
}

/** For cases that run to the offsets. A cluster shutdown gets a join of 7 s, and 4 s for storage and for the network. */
export const SHORT = { config: periods(8, 6, 6, 4), windowMs: 29_000 };
/** The shortest whose join, of 17 s, covers NUT's skew of 15 s. */
export const ROOMY = { config: periods(45, 7, 7, 4), windowMs: 68_000 };

/** Each tier has a slow pod on one node, and the other node would overtake it if it did not wait. */
export const TAKING_TURNS = { "workloads-node-a": 2, "storage-node-b": 2, "network-node-a": 2 };

/** From the end of the lock to the end of PID 1, on processors that all nodes share. */
const HALT_MS = 10_000;

export const readerRole = (s, verb) => s.controlPlane.kubectl([verb, "-f", "-"], s.node.read(READER_ROLE));

/** All nodes armed alike, with the reader role. `prepare` runs before the agents get their configuration. */
export async function beginRelay({ config, windowMs }, seconds, { prepare = async (_s) => {}, extra = [] } = {}) {
  const s = await beginScenario();
  await readerRole(s, "apply");
  await prepare(s);
  await s.configure(config, s.nodes);
  const objects = [...relay(s.nodes, seconds), ...extra];
  await s.create(...objects);
  s.originals = await waitUntilReady(s.controlPlane, s.namespace, objects.length);
  const saved = () => s.nodes.flatMap((node) => JSON.parse(node.read(`${STATE_DIR}/pods.json`)).pods);
  await waitFor("the agents to know their pods", () =>
    s.originals.every(({ metadata }) => saved().some(({ uid, started }) => uid === metadata.uid && started)),
  );
  s.sinceMs = performance.now();
  return Object.assign(s, { windowMs });
}

/** Its status says nothing: the node can be gone before the command returns. */
export const cutAnnounced = (...nodes) =>
  Promise.all(nodes.map((node) => node.trySh("kubelet-shutdown-agent poweroff --cluster")));

export const when = (s, tier, node, what) => s.at(runner(tier, node, what));
export const signalled = (s, tier, node) => waitFor(`${tier} to be signalled`, () => when(s, tier, node, "SIGTERM"));

/** No pod of these nodes was signalled before all their pods of the tier before had gone. */
export function expectOrder(s, nodes, tiers = RELAY) {
  const overtakes = tiers
    .slice(1)
    .flatMap((tier, index) =>
      nodes.flatMap((node) =>
        nodes
          .filter((peer) => when(s, tier, node, "SIGTERM") < when(s, tiers[index], peer, "GONE"))
          .map((peer) => `${tier} on ${node.name} before ${tiers[index]} on ${peer.name}`),
      ),
    );
  expect(overtakes).toEqual([]);
}

/** A UPS's primary among them could not have cut the power while another still stopped its network. */
export function expectLocksHeld(s, nodes) {
  const firstReleaseMs = Math.min(...nodes.map((node) => s.host("UNLOCKED", node)));
  expect(firstReleaseMs).toBeGreaterThan(Math.max(...nodes.map((node) => when(s, "network", node, "GONE"))));
}

/** Each agent came to its end and let go by itself: logind's limit would leave a draft of the report. */
export function expectOffInTime(s, nodes, windowMs = s.windowMs) {
  for (const node of nodes) {
    const beganMs = s.host("SHUTDOWN", node);
    expect(s.host("UNLOCKED", node) - beganMs, `the lock of ${node.name}`).toBeLessThan(windowMs);
    expect(s.host("OFF", node) - beganMs, `the halt of ${node.name}`).toBeLessThan(windowMs + HALT_MS);
    expect(lastReport(node).windowMs).toBe(windowMs);
  }
}

/** What the node's report says of the wait before `step`: how it ended, and the peers' names. */
export function waitOf(node, step) {
  const wait = lastReport(node).waits?.find((candidate) => candidate.step === step);
  return wait && { ending: wait.ending, peers: wait.peers.map((peer) => peer.node) };
}

/** How the relay's pods on these nodes were left: "Running" for those that restart in place. */
export async function phasesOn(s, nodes) {
  const originals = s.originals.filter(({ spec }) => nodes.some(({ name }) => name === spec.nodeName));
  const now = await s.pods();
  return [
    ...new Set(originals.map(({ metadata }) => now.find((pod) => pod.metadata.uid === metadata.uid)?.status.phase)),
  ];
}
