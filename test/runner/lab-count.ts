import { existsSync, readFileSync } from "node:fs";
import { availableParallelism, totalmem } from "node:os";

/** What to allow for one lab. Its nodes live in memory, and all count against root's limit of inotify instances. */
const ONE_LAB = { processors: 0.5, bytes: 4 * 2 ** 30, inotifyInstances: 50 };

function thisMachine() {
  const limit = "/proc/sys/fs/inotify/max_user_instances";
  const inotifyInstances = existsSync(limit) ? Number(readFileSync(limit, "utf8")) : Infinity;
  return { processors: availableParallelism(), bytes: totalmem(), inotifyInstances };
}

/** How many labs run side by side. */
export function labCount(wanted = process.env.KSA_LABS, machine = thisMachine()) {
  if (!wanted) {
    const room = Object.entries(ONE_LAB).map(([resource, need]) => Math.floor(machine[resource] / need));
    return Math.max(1, Math.min(...room));
  }
  if (!/^[1-9]\d*$/.test(wanted)) throw new Error(`KSA_LABS is "${wanted}"; give a whole number, 1 or more`);
  return Number(wanted);
}
