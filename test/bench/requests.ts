/** What the clients of its Services notice, through real kube-proxy, when a full node powers off. */
import { setTimeout as sleep } from "node:timers/promises";
import { startKubeProxy, waitUntilRouted } from "../lab/kube-proxy.ts";
import { waitFor } from "../lab/shell.ts";
import { SERVER_PORT, serving, Traffic, WEB_SERVER, webService } from "../lab/traffic.ts";
import { deployment, pod } from "../lab/workloads.ts";
import { AGENT, BUILT_IN, FLOOR, isAgent, WITH_READER } from "./contenders.ts";
import { inTurn, printFigures, printTable, ratioOf, verdict } from "./figures.ts";
import { endpointTimesOf, isReady } from "./outcome.ts";
import { LASTING } from "./rig.ts";
import { measurePowerOff } from "./rounds.ts";

/** Of each Service, on the node that goes down. It has one more on the other node. */
const REPLICAS = 5;
/** The one pod that may move. If all did, their start would take the two cores from the shutdown. */
const MOVER = "mover";
const TIMEOUT_MS = 2000;
const REQUESTS_BEFORE = 200;
const AFTER_MS = 2000;

const FIGURES = [
  ["Requests sent", "sent", 0],
  ["Requests lost", "lost", 0],
  [`Of those, unanswered for ${TIMEOUT_MS / 1000} s`, "timedOut", 0],
  ["The node's share of requests before, %", "sharePercent", 0],
  ["Pods with a final status", "statuses", 0],
  ["Withdrawal to EndpointSlice, median pod, s", "medianLag"],
  ["Withdrawal to EndpointSlice, slowest pod, s", "longestLag"],
  ["EndpointSlice to SIGTERM, closest pod, s", "leastLead"],
  ["Signal to the first SIGTERM, s", "firstSigterm"],
  ["Signal to the last final status, s", "lastStatus"],
  ["Signal to the lock's release, s", "unlocked"],
  ["Signal to power-off, s", "off"],
  ["Signal to a ready replacement, s", "replaced"],
];

const namesOfServices = (pods) => Array.from({ length: Math.ceil(pods / REPLICAS) }, (_, index) => `web-${index}`);

async function startOtherNode(rig, names) {
  const { otherNode } = rig;
  await otherNode.boot();
  await Promise.all([otherNode.waitUntilReady(), startKubeProxy(otherNode)]);
  for (const name of names) {
    const standby = serving(name, pod(`${name}-standby`, { ...WEB_SERVER, nodeName: otherNode.name }));
    standby.metadata.labels[LASTING] = "";
    await rig.create(standby);
  }
}

function deploymentsOn(node, names, pods) {
  const nodeSelector = { "kubernetes.io/hostname": node.name };
  const pinned = names.map((name, index) => {
    const replicas = Math.min(REPLICAS, pods - 1 - index * REPLICAS);
    return serving(name, deployment(name, { ...WEB_SERVER, replicas, nodeSelector }));
  });
  return [serving(names.at(-1), deployment(MOVER, WEB_SERVER)), ...pinned];
}

/** The part of the requests that `pods` answer. Throws unless all succeed, and a shutdown could lose some. */
async function shareBefore({ requests }, pods) {
  await waitFor("the first requests", () => requests.length >= REQUESTS_BEFORE);
  const failed = requests.filter(({ failure }) => failure);
  if (failed.length > 0) throw new Error(`${failed.length} requests failed before the shutdown: ${failed[0].failure}`);
  const names = new Set(pods.map(({ metadata }) => metadata.name));
  const share = requests.filter(({ pod }) => names.has(pod)).length / requests.length;
  if (share < 1 / 3) throw new Error(`The node's pods answer only ${share} of the requests`);
  return share;
}

/** Infinity if it was not ready when the requests ended. A pod without a final status is replaced only minutes later. */
function replacedAfter({ timeline, otherNode }, signalMs) {
  const where = (entry) => entry.object.metadata.labels.app === MOVER && isReady(entry);
  const [ready] = timeline.all({ kind: "pod", node: otherNode.name, sinceMs: signalMs, where });
  return ((ready?.atMs ?? Infinity) - signalMs) / 1000;
}

async function round(rig, contender, { count, port, isFirst }) {
  const { node, otherNode, timeline } = rig;
  const names = namesOfServices(count);
  await rig.reset(contender, { sparesOtherNode: !isFirst });
  if (isFirst) await startOtherNode(rig, names);
  await rig.create(...names.map((name) => webService(name, port)), ...deploymentsOn(node, names, count));
  const pods = await rig.settle(count);
  await waitUntilRouted(otherNode, SERVER_PORT, count + names.length);

  const traffic = await Traffic.start(otherNode, "default", TIMEOUT_MS);
  const share = await shareBefore(traffic, pods);
  const outcome = await measurePowerOff(rig, pods);
  await sleep(AFTER_MS);
  const signalMs = timeline.at({ kind: "host", node: node.name, what: "SHUTDOWN" });
  const replaced = replacedAfter(rig, signalMs);
  const requests = (await traffic.stop()).filter(({ sentMs, failure }) => sentMs >= signalMs || failure);
  const lost = requests.filter(({ failure }) => failure);
  const lostAt = lost.map(({ sentMs }) => (sentMs - signalMs) / 1000);
  const uids = pods.map(({ metadata }) => metadata.uid);
  return {
    sent: requests.length,
    lost: lost.length,
    timedOut: lost.filter(({ failure }) => failure === "timed out").length,
    lostBetween: lost.length > 0 ? [Math.min(...lostAt), Math.max(...lostAt)] : undefined,
    sharePercent: 100 * share,
    replaced,
    ...endpointTimesOf(timeline, node.name, uids),
    ...outcome,
  };
}

export async function requests(rig, { rounds, pods, contenders = [BUILT_IN, AGENT, WITH_READER] }) {
  let played = 0;
  // A new port each time. Otherwise a connection could meet one that the kernel still tracks, and go to a pod long gone.
  const results = await inTurn(
    contenders.filter((contender) => contender !== FLOOR),
    rounds,
    (contender) => round(rig, contender, { count: pods, isFirst: played === 0, port: 1000 + played++ }),
  );
  printFigures(`${pods} pods in ${namesOfServices(pods).length} Services`, results, FIGURES);

  const row = ([contender, ours]) => {
    const lost = ours.map(({ lost }) => lost);
    const ratios = ["lastStatus", "off"].map((field) => ratioOf(ours, results[BUILT_IN] ?? [], field).text);
    return [contender, lost.join(", "), verdict(Math.max(...lost) === 0, "none in every round"), ...ratios];
  };
  const agents = Object.entries(results).filter(([contender]) => isAgent(contender));
  printTable(["", "lost", "target", "last status to built-in", "power-off to built-in"], agents.map(row));
}
