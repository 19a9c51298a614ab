/** All that the agent runs on a node, in one slice: its unit, its children and its transient units, ended ones too. */
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const SLICE = "agent.slice";
/** systemd applies it to every service whose name begins so. */
const DROP_IN = "/etc/systemd/system/kubelet-shutdown-.service.d/slice.conf";

const read = (...path) => readFileSync(join(...path), "utf8");

export function memoryOfProcess(pid) {
  const status = read("/proc", pid, "status");
  const mib = (field) => Number(new RegExp(`^${field}:\\s+(\\d+) kB`, "m").exec(status)[1]) / 1024;
  return { name: /^Name:\s+(.*)/.exec(status)[1], rss: mib("VmRSS"), anonymous: mib("RssAnon") };
}

/** The pages that no other process maps, and that its end would so set free. */
function privateMibOf(pid) {
  const fields = read("/proc", pid, "smaps_rollup").matchAll(/^Private_(?:Clean|Dirty):\s+(\d+) kB/gm);
  return [...fields].reduce((sum, [, kib]) => sum + kib / 1024, 0);
}

function describe(unit, pid) {
  const isOfLock = unit.endsWith("-lock.service");
  return { pid, isOfLock, ...memoryOfProcess(pid), ...(isOfLock && { unshared: privateMibOf(pid) }) };
}

export class AgentSlice {
  #top;

  /** Call before the package is installed. */
  constructor(node) {
    node.write(DROP_IN, `[Service]\nSlice=${SLICE}\n`);
    const cgroups = node.runtimeSocket.replace(node.paths.containerdSocket, "/sys/fs/cgroup");
    this.#top = existsSync(join(cgroups, "unified")) ? join(cgroups, "unified") : cgroups;
  }

  #cpuMsOf(group) {
    return Number(/^usage_usec (\d+)/.exec(read(this.#top, group, "cpu.stat"))[1]) / 1000;
  }

  /** Those that have not ended while they were read. */
  processes() {
    const units = readdirSync(join(this.#top, SLICE)).filter((entry) => entry.endsWith(".service"));
    const unlessGone = (reading) => {
      try {
        return reading();
      } catch {
        return [];
      }
    };
    return units.flatMap((unit) =>
      unlessGone(() => read(this.#top, SLICE, unit, "cgroup.procs").match(/\d+/g) ?? []).flatMap((pid) =>
        unlessGone(() => [describe(unit, pid)]),
      ),
    );
  }

  get agentPid() {
    return this.processes().find(({ name }) => name === "node").pid;
  }

  /** So far. `answering` is not the agent's, and not part of `all`. */
  cpuMs() {
    const pid = this.agentPid;
    const msOf = (thread) => Number(read("/proc", pid, "task", thread, "schedstat").split(" ")[0]) / 1e6;
    const [all, mainThread] = [this.#cpuMsOf(SLICE), msOf(pid)];
    const threads = readdirSync(`/proc/${pid}/task`).reduce((sum, thread) => sum + msOf(thread), 0);
    const answering = this.#cpuMsOf("system.slice/dbus.service") + this.#cpuMsOf("system.slice/systemd-logind.service");
    return { all, mainThread, otherThreads: threads - mainThread, helpers: all - threads, answering };
  }
}
