/** Readings from the lab's own /proc, which shows the nodes' processes too. */
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

/** USER_HZ, which is the same on every Linux that Node runs on. */
const TICKS_PER_SECOND = 100;

const read = (pid, file) => readFileSync(`/proc/${pid}/${file}`, "utf8");

/** Processes come and go while they are listed. */
function ofEachProcess(reading) {
  return readdirSync("/proc")
    .filter((entry) => /^\d+$/.test(entry))
    .flatMap((pid) => {
      try {
        return [reading(pid)];
      } catch {
        return [];
      }
    });
}

const isAgent = (pid) => /^\/usr\/lib\/kubelet-shutdown-agent\/node\0.*\0run\0$/s.test(read(pid, "cmdline"));

export function agentPid() {
  const pids = ofEachProcess((pid) => isAgent(pid) && pid).filter(Boolean);
  if (pids.length !== 1) throw new Error(`${pids.length} agents run in the lab instead of one`);
  return pids[0];
}

export function memoryOf(pid) {
  const status = read(pid, "status");
  const mib = (field) => Number(new RegExp(`^${field}:\\s+(\\d+) kB`, "m").exec(status)[1]) / 1024;
  return { rss: mib("VmRSS"), peak: mib("VmHWM") };
}

export const descriptorsOf = (pid) => readdirSync(`/proc/${pid}/fd`).length;

function timesOf(pid) {
  const [, name, rest] = /^\d+ \((.*)\) (.*)$/s.exec(read(pid, "stat"));
  const fields = rest.split(" ");
  const [user, system] = fields.slice(11, 13).map(Number);
  return {
    name,
    own: (user + system) / TICKS_PER_SECOND,
  };
}

export const ownCpuSecondsOf = (pid) => timesOf(pid).own;

export const cpuSecondsOfProgram = (program) =>
  ofEachProcess(timesOf).reduce((sum, { name, own }) => sum + (name === program ? own : 0), 0);

/** Of the whole machine. `niced` is part of `busy`. */
function machineSeconds() {
  const [user, nice, system, idle, ioWait, irq, softIrq] = readFileSync("/proc/stat", "utf8").split(/\s+/).slice(1, 8);
  const seconds = (...ticks) => ticks.reduce((sum, tick) => sum + Number(tick), 0) / TICKS_PER_SECOND;
  return { busy: seconds(user, nice, system, irq, softIrq), niced: seconds(nice), idle: seconds(idle, ioWait) };
}

/** A full node and its control plane idle below this many cores. */
const CALM_CORES = 0.5;
const CALM_SAMPLES = 4;
const CALM_SAMPLE_MS = 250;
const CALM_PATIENCE_MS = 15_000;

/** Returns after a second in which the machine had little to do at normal priority, or says that none came. */
export async function waitUntilCalm() {
  const samples = [];
  while (samples.length * CALM_SAMPLE_MS < CALM_PATIENCE_MS) {
    const { busy, niced } = machineSeconds();
    samples.push({ used: busy - niced, at: performance.now() / 1000 });
    const [from, to] = [samples.at(-1 - CALM_SAMPLES), samples.at(-1)];
    if (from && (to.used - from.used) / (to.at - from.at) < CALM_CORES) return;
    await sleep(CALM_SAMPLE_MS);
  }
  console.error(`The machine is still busy after ${CALM_PATIENCE_MS / 1000} s, which will slow this round down.`);
}

const PROGRAMS = {
  "control plane": /^(etcd|kube-)/,
  kubelet: /^kubelet$/,
  "systemd and the bus": /^(systemd|dbus-daemon)/,
  containerd: /^containerd$/,
};

/** Returns a function that gives the CPU seconds used since, by whom. It is told the agent's, which may be gone by then. */
export function startProfile() {
  const snapshot = () => ({ ...machineSeconds(), processes: new Map(ofEachProcess((pid) => [pid, timesOf(pid)])) });
  const before = snapshot();
  return (agent = 0) => {
    const after = snapshot();
    const used = (names) =>
      [...after.processes]
        .filter(([, { name }]) => names.test(name))
        .reduce((sum, [pid, { own }]) => sum + own - (before.processes.get(pid)?.own ?? 0), 0);
    const named = {
      agent,
      ...Object.fromEntries(Object.entries(PROGRAMS).map(([group, names]) => [group, used(names)])),
    };
    const outside = after.niced - before.niced;
    const rest = after.busy - before.busy - outside - Object.values(named).reduce((sum, seconds) => sum + seconds);
    return {
      ...named,
      "shims, runc, CNI and the rest": rest,
      "niced, outside the lab": outside,
      idle: after.idle - before.idle,
    };
  };
}
