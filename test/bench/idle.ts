/**
 * What an armed agent costs on a full node. The rounds run side by side, a node each. The agent checks its node only
 * every quarter of an hour, so one round of checks is measured by itself, and its share is added to the quiet time's.
 */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { INTERVAL_MS as WEBHOOKS_INTERVAL_MS } from "../../src/agent/keep-webhooks.ts";
import { INTERVAL_MS as CHECKS_INTERVAL_MS } from "../../src/doctor/periodic.ts";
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

function cpuFigures(quiet, checking) {
  const percentOf = (part) => (100 * quiet.cpuMs[part]) / quiet.ms;
  const checksMs = Math.max(0, checking.cpuMs.all - (quiet.cpuMs.all * checking.ms) / quiet.ms);
  const checksCpu = (100 * checksMs) / CHECKS_INTERVAL_MS;
  const parts = Object.fromEntries(Object.keys(quiet.cpuMs).map((part) => [part, percentOf(part)]));
  return { ...parts, checksCpu, cpu: parts.all + checksCpu };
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

/** What is too rare for the quiet time counts at the highest rate that the agent allows itself. */
function requestFigures({ node, proxy }, quiet) {
  const perMinute = (count, ms) => (60_000 * count) / ms;
  const webhookReads = proxy.requests.filter(({ url }) => url.includes("webhookconfigurations"));
  const kinds = {
    watches: perMinute(quiet.requests.filter(({ isWatch }) => isWatch).length, quiet.ms),
    othersWhileQuiet: perMinute(quiet.requests.filter(({ isWatch }) => !isWatch).length, quiet.ms),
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
      ...cpuFigures(quiet[at], checking[at]),
      ...memoryFigures([...quiet[at].samples, ...checking[at].samples]),
      quietRss: memoryFigures(quiet[at].samples).withoutShared,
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
      row("CPU with all helpers, % of a core", "cpu", 3, (percent) => verdict(percent < 0.1, "under 0.1")),
      row("- the main thread", "mainThread", 3),
      row("- Node's other threads", "otherThreads", 3),
      row("- children and transient units", "helpers", 3),
      row("- a reload and all checks, each quarter of an hour", "checksCpu", 3),
      row("Beside that, all of the bus's and logind's CPU", "answering", 3),
      row("Highest sum of RSS with all helpers, MiB", "rss", 1, (mib) => atMost(mib, 70)),
      row("- the agent, anonymous", "agentAnonymous", 1),
      row("- the agent, file-backed", "agentFiles", 1),
      row("- its children", "children", 1),
      row("- the lock's unit, its own pages", "lockUnshared", 1),
      row("- the lock's unit, pages that other processes map too", "lockShared", 1),
      row("That sum without those shared pages, MiB", "withoutShared", 1, (mib) => atMost(mib, 70)),
      row("The same, in the quiet time alone", "quietRss", 1),
      row("RSS of a bare Node with the same flags, MiB", "bare", 1),
      row("API requests a minute", "requests", 2, (rate) => atMost(rate, 1)),
      row("- watches, counted", "watches", 2),
      row("- others in the quiet time, counted", "othersWhileQuiet", 2),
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
