/** What one real agent asks of the API among 1,000 Leases, idle and in a shutdown, and what that costs the server. */
import { once } from "node:events";
import https from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { ApiProxy } from "../lab/api-proxy.ts";
import { runner } from "../lab/relay.ts";
import { waitFor } from "../lab/shell.ts";
import { apiLoadDuring } from "./api-load.ts";
import { Crowd } from "./crowd.ts";
import { atMost, fixed, printTable, verdict } from "./figures.ts";
import { enlist, startRelay } from "./members.ts";

const LEASES = 1000;
const KUBECONFIG = "/etc/kubelet-shutdown-agent/proxy.conf";
/** The wait before storage has to outlast both measurements. */
const CONFIG = { kubeconfig: KUBECONFIG, shutdownGracePeriod: "240s" };
const IDLE_MS = 60_000;
const WINDOW_MS = 10_000;
const REPLAYS = 300;

/** The two ends of a wait before storage: a poll finds every peer, or has to search them all for one. */
const STATES = {
  "all peers behind": () => "workloads",
  "one peer behind": (isLast) => (isLast ? "workloads" : "storage"),
};

/** Returns `during(work)`, which gives the agent's requests and its bytes of HTTP, both ways, while `work` runs. */
function meter(proxy) {
  const [sockets, requests] = [[], []];
  proxy.server.on("secureConnection", (socket) => sockets.push(socket));
  proxy.server.on("request", ({ method, url, headers }) => requests.push({ method, url, headers }));
  const bytes = () => sockets.reduce((sum, { bytesRead, bytesWritten }) => sum + bytesRead + bytesWritten, 0);
  return async (work) => {
    const [bytesBefore, requestsBefore] = [bytes(), requests.length];
    await work();
    const all = requests.slice(requestsBefore);
    const onLeases = (method) => all.filter((request) => request.method === method && request.url.includes("/leases"));
    return { all, polls: onLeases("GET"), renewals: onLeases("PATCH"), kib: (bytes() - bytesBefore) / 1024 };
  };
}

/** The CPU seconds that one of `polls` costs the server, with nothing else going on. */
async function costOfPoll(controlPlane, polls) {
  const { cpu } = await apiLoadDuring(controlPlane, async () => {
    for (let sent = 0; sent < REPLAYS; sent++) {
      const { url, headers } = polls[sent % polls.length];
      const [answer] = await once(
        https.get(controlPlane.server + url, { headers, agent: controlPlane.agent }),
        "response",
      );
      if (answer.statusCode !== 200) throw new Error(`GET ${url}: ${answer.statusCode}`);
      await once(answer.resume(), "end");
    }
  });
  return cpu / REPLAYS;
}

export async function leases(rig) {
  const { node, controlPlane, timeline } = rig;
  await enlist(rig, [node]);
  await startRelay(rig, [node]);
  const proxy = await ApiProxy.start(controlPlane, node.name);
  const during = meter(proxy);
  node.write(KUBECONFIG, proxy.kubeconfig());
  // An agent runs all its periodic checks as it starts.
  const firstMinute = () => Promise.all([rig.configureAgent(CONFIG), sleep(IDLE_MS)]);
  // So that both minutes begin with the exit of a settled agent behind the proxy.
  await Promise.all([rig.configureAgent(CONFIG), sleep(WINDOW_MS)]);

  console.error(`Idling for a minute, and then for another among ${LEASES} Leases`);
  const few = await during(firstMinute);
  const crowd = await Crowd.gather(controlPlane, LEASES - 1, await node.lease());
  const observe = async (work) => {
    let renewals;
    const load = await apiLoadDuring(controlPlane, async () => {
      const before = crowd.renewals;
      return during(work).finally(() => (renewals = crowd.renewals - before));
    });
    return { ...load, agent: load.result, renewals };
  };
  await crowd.stayInService();
  const idle = await observe(firstMinute);

  console.error("Shutting down");
  let stepOf = STATES["all peers behind"];
  await crowd.shutDown((isLast) => stepOf(isLast));
  await node.trySh("kubelet-shutdown-agent poweroff --cluster");
  await waitFor("the workload's end", () => timeline.at(runner("workloads", node, "GONE")));
  const waiting = {};
  for (const [state, steps] of Object.entries(STATES)) {
    stepOf = steps;
    await waitFor(state, () => crowd.countAt(steps(false)) >= LEASES - 2);
    await sleep(2000);
    waiting[state] = await observe(() => sleep(WINDOW_MS));
  }
  stepOf = () => "storage";
  await waitFor("the last peer", () => crowd.countAt("storage") === LEASES - 1);
  const storageMs = await waitFor("the storage pod's signal", () => timeline.at(runner("storage", node, "SIGTERM")));
  const delay = (storageMs - crowd.lastChangeMs) / 1000;
  stepOf = () => "done";
  await node.waitUntilOff();
  await crowd.rest();
  proxy.close();

  for (const [state, steps] of Object.entries(STATES)) {
    await crowd.standAt(steps);
    waiting[state].pollCpu = await costOfPoll(controlPlane, waiting[state].agent.polls);
  }
  await crowd.disperse();
  if (crowd.failures > 0) console.log(`\n${crowd.failures} renewals failed, and are not counted.`);
  printIdle(few, idle.agent);
  printLoad({ "in service": idle, ...waiting });
  printTable(
    [`Among ${LEASES} Leases`, "s", "target"],
    [["From the last peer's step to the next SIGTERM", fixed(delay), atMost(delay < 0 ? Infinity : delay, 2)]],
  );
}

function printIdle(few, many) {
  for (const { all } of [few, many]) console.error(all.map(({ method, url }) => `${method} ${url}\n`).join(""));
  printTable(
    ["An idle agent's first minute", "alone", `among ${LEASES} Leases`, "target"],
    [
      ["Requests", few.all.length, many.all.length, verdict(many.all.length <= few.all.length, "no more")],
      ["Of them, reads of Leases", few.polls.length, many.polls.length],
      ["KiB", fixed(few.kib, 0), fixed(many.kib, 0)],
    ],
  );
}

function printLoad(loads) {
  const row = (title, figure) => [title, ...Object.values(loads).map(figure)];
  const ifWaiting = (title, figure) => row(title, (load) => (load.pollCpu === undefined ? "" : figure(load)));
  const latency = ({ meanMs, p99Ms }) => `${fixed(meanMs, 1)}, ${fixed(p99Ms, 0)}`;
  const pollsOfAll = ({ agent, seconds }) => (LEASES * agent.polls.length) / seconds;
  const renewalsOfAll = ({ agent, seconds }) => (LEASES * agent.renewals.length) / seconds;
  printTable(
    ["Measured", ...Object.keys(loads)],
    [
      ifWaiting("The agent's polls a second", ({ agent, seconds }) => fixed(agent.polls.length / seconds, 1)),
      ifWaiting("Its renewals a second", ({ agent, seconds }) => fixed(agent.renewals.length / seconds, 1)),
      ifWaiting("Its KiB a second", ({ agent, seconds }) => fixed(agent.kib / seconds, 1)),
      row("The others' renewals a second", ({ renewals, seconds }) => fixed(renewals / seconds, 0)),
      row("API server and etcd, cores", ({ cpu, seconds }) => fixed(cpu / seconds)),
      row("Their CPU for a renewal, ms", ({ cpu, renewals }) => fixed((1000 * cpu) / renewals, 1)),
      ifWaiting("Their CPU for a poll, replayed, ms", ({ pollCpu }) => fixed(1000 * pollCpu, 1)),
      row("A renewal's latency, mean and p99, ms", ({ writes }) => latency(writes)),
      ifWaiting("A poll's latency, mean and p99, ms", ({ lists }) => latency(lists)),
    ],
  );
  printTable(
    [`Extrapolated to ${LEASES} waiting agents`, ...Object.keys(loads)],
    [
      ifWaiting("Requests a second", (load) => fixed(pollsOfAll(load) + renewalsOfAll(load), 0)),
      ifWaiting("MiB a second", ({ agent, seconds }) => fixed((LEASES * agent.kib) / 1024 / seconds, 0)),
      ifWaiting("API server and etcd, cores", (load) =>
        fixed(pollsOfAll(load) * load.pollCpu + (renewalsOfAll(load) * load.cpu) / load.renewals, 1),
      ),
    ],
  );
}
