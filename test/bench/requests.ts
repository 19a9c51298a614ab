/** What the clients of a service notice when one of its two nodes powers off. */
import { setTimeout as sleep } from "node:timers/promises";
import { waitFor } from "../lab/shell.ts";
import { container, deployment, service } from "../lab/workloads.ts";
import { sendRequests } from "./endpoint-client.ts";
import { fixed, inTurn, medianOf, printTable, spreadOf, verdict } from "./figures.ts";
import { isReady } from "./outcome.ts";
import { AGENT, BUILT_IN } from "./rig.ts";

const PORT = 8080;
/** As most servers do, it stops listening at SIGTERM and finishes what it has accepted. It exits 5 s later. */
const SERVER = `echo ok >/tmp/index.html; httpd -f -p ${PORT} -h /tmp & trap "kill $!; sleep 5; exit 0" TERM; wait`;
const MARGIN_MS = 2000;

function twoReplicas() {
  const apart = { topologyKey: "kubernetes.io/hostname", labelSelector: { matchLabels: { app: "web" } } };
  const readinessProbe = { httpGet: { port: PORT }, periodSeconds: 1 };
  return deployment("web", {
    replicas: 2,
    containers: [container("main", { command: ["sh", "-c", SERVER], readinessProbe })],
    terminationGracePeriodSeconds: 30,
    affinity: {
      podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm: apart }] },
    },
  });
}

async function round(rig, contender) {
  const { node, otherNode, timeline, controlPlane } = rig;
  await rig.reset(contender);
  await otherNode.boot();
  await otherNode.waitUntilReady();
  await rig.create(twoReplicas(), service("web"));
  const originals = await rig.settle(2);
  if (originals[0].spec.nodeName === originals[1].spec.nodeName) throw new Error("Both replicas are on one node");

  const done = new AbortController();
  const traffic = sendRequests(controlPlane, "web", PORT, done.signal);
  await sleep(MARGIN_MS);
  await node.powerOff();
  const isNew = ({ uid }) => !originals.some(({ metadata }) => metadata.uid === uid);
  const replacement = { kind: "pod", node: otherNode.name, where: (entry) => isNew(entry) && isReady(entry) };
  const readyMs = await waitFor("the replacement", () => timeline.at(replacement), 600_000);
  await node.waitUntilOff();
  await sleep(MARGIN_MS);
  done.abort();
  return { ...(await traffic), replaced: (readyMs - timeline.at({ kind: "host", what: "SHUTDOWN" })) / 1000 };
}

export async function requests(rig, { rounds }) {
  const results = await inTurn([BUILT_IN, AGENT], rounds, (contender) => round(rig, contender));
  const both = (field, digits?) => [BUILT_IN, AGENT].map((contender) => spreadOf(results[contender], field, digits));
  const sooner = medianOf(results[BUILT_IN], "replaced") - medianOf(results[AGENT], "replaced");
  const lostNone = results[AGENT].every(({ failed }) => failed === 0);
  printTable(
    ["One of two nodes powers off", BUILT_IN, AGENT, "target"],
    [
      ["Requests sent", ...both("sent", 0)],
      ["Requests failed", ...both("failed", 0), verdict(lostNone, "none, in every round")],
      ["Signal to a ready replacement, s", ...both("replaced")],
      ["Sooner by, s", "", fixed(sooner), verdict(sooner >= 3, "at least 3")],
    ],
  );
}
