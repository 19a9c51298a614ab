/**
 * What an armed agent costs on a full node. The rounds run side by side, a node each. The quiet time is long enough
 * for one of the rounds of checks that come every quarter of an hour. A reload, with the rare checks, follows by itself.
 */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { INTERVAL_MS as WEBHOOKS_INTERVAL_MS } from "../../src/agent/keep-webhooks.ts";
import { REQUESTS_PER_MINUTE } from "../../src/doctor/rationed-api.ts";
import { HEARTBEAT_MS } from "../../src/fleet/annotation.ts";
import { CONFIG_FILE, configureAgent, installAgent, STATE_DIR } from "../lab/agent.ts";
import { ApiProxy } from "../lab/api-proxy.ts";
import { nodeObject } from "../lab/lab.ts";
import { LabNode } from "../lab/node.ts";
import { waitFor } from "../lab/shell.ts";
import { deployment } from "../lab/workloads.ts";
import { AgentSlice, memoryOfProcess } from "./agent-slice.ts";
import { atMost, medianOf, printTable, spreadOf, verdict } from "./figures.ts";
import { isReady } from "./outcome.ts";

const KUBECONFIG = "/etc/kubelet-shutdown-agent/proxy.conf";
/** Above those of the rig's own nodes. */
const FIRST_NODE_INDEX = 20;
/** The checks begin 5 s after a start or a reload, and V8 collects their garbage some seconds later. */
const CHECKS_SECONDS = 30;
/** As the API server's. */
const IDLE_CONNECTION_MS = 90_000;
const SAMPLE_MS = 500;

const sum = (values) => values.reduce((total, value) => total + value, 0);

async function startFullNodes(rig, count, pods) {
  const { controlPlane, timeline } = rig;
  for (const machine of [rig.node, rig.otherNode].filter(({ isUp }) => isUp)) await machine.cutPower();
  await rig.clearPods();
  timeline.entries.length = 0;
  const names = Array.from({ length: count }, (_, at) => `idle-${at + 1}`);
  await controlPlane.create(names.map(nodeObject));
  const nodes = [];
  for (const [at, name] of names.entries())
    nodes.push(await LabNode.create({ name, index: FIRST_NODE_INDEX + at, lab: rig.node.lab, controlPlane, timeline }));
  await Promise.all(nodes.map((node) => node.boot().then(() => node.waitUntilReady())));

  console.error(`Filling ${count} nodes with ${pods} pods each`);
  await rig.create(...names.map((name) => deployment(name, { replicas: pods, nodeName: name })));
  const ready = () => new Set(timeline.all({ kind: "pod", where: isReady }).map(({ uid }) => uid));
  await waitFor(
    `${count * pods} pods to be ready`,
    () => sleep(1000).then(() => ready().size >= count * pods),
    900_000,
  );
  return nodes;
}

async function armBehindProxy(node) {
  const proxy = await ApiProxy.start(node.controlPlane, node.name);
  proxy.server.keepAliveTimeout = IDLE_CONNECTION_MS;
  const connections = new Set();
  proxy.server.on("secureConnection", (socket) =>
    connections.add(socket.on("close", () => connections.delete(socket))),
  );
  node.write(KUBECONFIG, proxy.kubeconfig());
  const slice = new AgentSlice(node);
  await installAgent(node);
  // To a new installation every pod has only just arrived, so it would read the webhooks again a minute later.
  await waitFor("the pods to be saved", () => node.list(STATE_DIR).includes("pods.json"));
  await configureAgent(node, { kubeconfig: KUBECONFIG });
  if (!slice.processes().some(({ isOfLock }) => isOfLock)) throw new Error("The lock's unit would not be counted");
  return { node, proxy, slice, connections };
}

/** What the agent does from the start of `action` on, for `seconds`. */
async function observe({ proxy, slice, connections }, seconds, action = async () => {}) {
  const [cpuBefore, requestsBefore, startMs] = [slice.cpuMs(), proxy.requests.length, performance.now()];
  await action();
  const samples = [];
  while (performance.now() - startMs < seconds * 1000) {
    await sleep(SAMPLE_MS);
    const { openWatches } = proxy;
    samples.push({ processes: slice.processes(), openWatches, hasSpare: connections.size > openWatches });
  }
  const cpuMs = Object.fromEntries(Object.entries(slice.cpuMs()).map(([part, ms]) => [part, ms - cpuBefore[part]]));
  return { ms: performance.now() - startMs, cpuMs, requests: proxy.requests.slice(requestsBefore), samples };
}

/** New settings have the agent run every check at once, the rationed ones too. */
async function provokeChecks({ node }) {
  node.write(CONFIG_FILE, { kubeconfig: KUBECONFIG, shutdownGracePeriod: "59s" });
  await node.sh("kubelet-shutdown-agent reload");
}

function cpuFigures({ cpuMs, ms }) {
  return Object.fromEntries(Object.entries(cpuMs).map(([part, usedMs]) => [part, (100 * usedMs) / ms]));
}

function memoryFigures(samples) {
  const rssOf = (processes) => sum(processes.map(({ rss }) => rss));
  const [highest] = samples.map(({ processes }) => processes).sort((a, b) => rssOf(b) - rssOf(a));
  const agent = highest.find(({ name }) => name === "node");
  const lock = highest.filter(({ isOfLock }) => isOfLock);
  const unshared = sum(lock.map(({ unshared }) => unshared));
  return {
    rss: rssOf(highest),
    agentAnonymous: agent.anonymous,
    agentFiles: agent.rss - agent.anonymous,
    children: rssOf(highest.filter((process) => process !== agent && !process.isOfLock)),
    lockUnshared: unshared,
    lockShared: rssOf(lock) - unshared,
    withoutShared: rssOf(highest) - rssOf(lock) + unshared,
  };
}

/** Some requests are too rare for the quiet time, so `requests` takes each kind at the highest rate that the agent allows itself. */
function requestFigures({ node, proxy }, quiet) {
  const perMinute = (count, ms) => (60_000 * count) / ms;
  const webhookReads = proxy.requests.filter(({ url }) => url.includes("webhookconfigurations"));
  const kinds = {
    watches: perMinute(quiet.requests.filter(({ isWatch }) => isWatch).length, quiet.ms),
    webhooks: perMinute(new Set(webhookReads.map(({ url }) => url)).size, WEBHOOKS_INTERVAL_MS),
    checks: REQUESTS_PER_MINUTE.healthy,
    // Its jitter takes up to a quarter off.
    status: perMinute(1, 0.75 * HEARTBEAT_MS),
  };
  const isOwn = ({ url }) =>
    decodeURIComponent(url).startsWith(`/api/v1/pods?fieldSelector=spec.nodeName=${node.name}&`);
  return {
    ...kinds,
    requests: sum(Object.values(kinds)),
    counted: perMinute(quiet.requests.length, quiet.ms),
    warm: (100 * quiet.samples.filter(({ hasSpare }) => hasSpare).length) / quiet.samples.length,
    openWatches: Math.max(...quiet.samples.map(({ openWatches }) => openWatches)),
    foreignWatches: proxy.requests.filter((request) => request.isWatch && !isOwn(request)).length,
  };
}

/** The agent's own Node with its own flags, and no program. */
async function bareNodeFigures({ slice }) {
  const pid = slice.agentPid;
  const flags = readFileSync(`/proc/${pid}/cmdline`, "utf8").match(/--[^\0]+/g) ?? [];
  const bare = spawn(`/proc/${pid}/exe`, [...flags, "-e", "console.log(); process.stdin.resume()"]);
  await once(bare.stdout, "data");
  const { rss } = memoryOfProcess(String(bare.pid));
  bare.stdin.end();
  return { bare: rss };
}

export async function idle(rig, { pods, rounds: count, quietSeconds }) {
  const nodes = await startFullNodes(rig, count, pods);
  const agents = await pLimit(1).map(nodes, armBehindProxy);
  await sleep(CHECKS_SECONDS * 1000);

  console.error(`Idling for ${quietSeconds} s`);
  const quiet = await Promise.all(agents.map((agent) => observe(agent, quietSeconds)));
  const checking = await Promise.all(agents.map((agent) => observe(agent, CHECKS_SECONDS, () => provokeChecks(agent))));
  const rounds = [];
  for (const [at, agent] of agents.entries()) {
    if (!checking[at].requests.some(({ url }) => url.includes("dryRun"))) throw new Error("The checks did not run");
    rounds.push({
      ...cpuFigures(quiet[at]),
      reloadMs: checking[at].cpuMs.all,
      ...memoryFigures(quiet[at].samples),
      usualRss: medianOf(
        quiet[at].samples.map((sample) => memoryFigures([sample])),
        "withoutShared",
      ),
      reloadRss: memoryFigures(checking[at].samples).withoutShared,
      ...requestFigures(agent, quiet[at]),
      ...(await bareNodeFigures(agent)),
    });
    for (const { method, url } of quiet[at].requests) console.error(agent.node.name, method, url.slice(0, 100));
  }
  printRounds(rounds, `Idle with ${pods} pods, on ${count} nodes`);

  for (const { node, proxy } of agents) await node.cutPower().then(() => proxy.close());
  await rig.clearPods();
  await rig.kubectl("delete", "node", ...nodes.map(({ name }) => name));
}

function printRounds(rounds, title) {
  const row = (text, field, digits, judge = (_) => "") => [
    text,
    spreadOf(rounds, field, digits),
    judge(medianOf(rounds, field)),
  ];
  const always = (field, value) => rounds.every((round) => round[field] === value);
  printTable(
    [title, "agent", "target"],
    [
      row("CPU with all helpers, % of a core", "all", 3, (percent) => verdict(percent < 0.1, "under 0.1")),
      row("- the main thread", "mainThread", 3),
      row("- Node's other threads", "otherThreads", 3),
      row("- children and transient units", "helpers", 3),
      row("Beside that, all of the bus's and logind's CPU", "answering", 3),
      row("Highest sum of RSS with all helpers, MiB", "rss", 1, (mib) => atMost(mib, 70)),
      row("- the agent, anonymous", "agentAnonymous", 1),
      row("- the agent, file-backed", "agentFiles", 1),
      row("- its children", "children", 1),
      row("- the lock's unit, its own pages", "lockUnshared", 1),
      row("- the lock's unit, pages that other processes map too", "lockShared", 1),
      row("That sum without those shared pages, MiB", "withoutShared", 1, (mib) => atMost(mib, 70)),
      row("Its median over the time, MiB", "usualRss", 1),
      row("Its highest in a reload with all checks, MiB", "reloadRss", 1),
      row("CPU of that reload, ms", "reloadMs", 0),
      row("RSS of a bare Node with the same flags, MiB", "bare", 1),
      row("API requests a minute, counted", "counted", 2),
      row("The same in the long run", "requests", 2, (rate) => atMost(rate, 1)),
      row("- watches, counted", "watches", 2),
      row("- webhooks, one reading counted", "webhooks", 2),
      row("- checks, their whole ration", "checks", 2),
      row("- the hourly status, at most", "status", 2),
      row("Time with a spare connection open, %", "warm", 0),
      row("Watches open at once", "openWatches", 0, () => verdict(always("openWatches", 1), "one")),
      row("Watches of anything but its node's pods", "foreignWatches", 0, () =>
        verdict(always("foreignWatches", 0), "none"),
      ),
    ],
  );
}
