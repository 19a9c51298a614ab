import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const TOP = "/sys/fs/cgroup";
const KUBELET_CONTROLLERS = ["cpu", "cpuset", "memory", "pids"];
export const isUnified = () => existsSync(join(TOP, "cgroup.controllers"));
const words = (file) => readFileSync(file, "utf8").trim().split(/\s+/);

/**
 * The folders below which the lab makes its groups. On v1 they are the caller's own groups, so that its limits hold.
 * On v2 it is the top: a group that has processes, as the caller's does, cannot hand controllers down.
 */
function parents() {
  if (isUnified()) return [TOP];
  return readFileSync("/proc/self/cgroup", "utf8")
    .trim()
    .split("\n")
    .map((line) => {
      const [, controllers, ...path] = line.split(":");
      return join(TOP, controllers.replace("name=", "") || "unified", path.join(":"));
    })
    .filter((folder) => existsSync(folder));
}

export function missingCgroupSupport() {
  const present = isUnified() ? words(join(TOP, "cgroup.controllers")) : readdirSync(TOP);
  const absent = KUBELET_CONTROLLERS.filter((name) => !present.includes(name));
  return absent.length > 0 ? [`the cgroup controllers ${absent.join(", ")} under ${TOP}`] : [];
}

function removeTree(group) {
  for (const entry of readdirSync(group, { withFileTypes: true })) {
    if (entry.isDirectory()) removeTree(join(group, entry.name));
  }
  rmdirSync(group);
}

/** Makes an empty group in every hierarchy. Groups left by an earlier boot would stall the kubelet, so they go. */
export function freshCgroups(name) {
  if (isUnified()) {
    const controllers = words(join(TOP, "cgroup.controllers"));
    writeFileSync(join(TOP, "cgroup.subtree_control"), controllers.map((controller) => `+${controller}`).join(" "));
  }
  return parents().map((parent) => {
    const group = join(parent, name);
    if (existsSync(group)) removeTree(group);
    mkdirSync(group);
    // A v1 cpuset accepts no process until it has processors and memory nodes.
    for (const file of isUnified() ? [] : ["cpuset.cpus", "cpuset.mems"]) {
      if (existsSync(join(group, file))) writeFileSync(join(group, file), readFileSync(join(parent, file)));
    }
    return group;
  });
}

/**
 * Moves this process, and so all that it starts, into groups of its own. Returns the way to set the CPU weight of every
 * group with this prefix, as a multiple of the default.
 */
export function joinCgroups(prefix) {
  const outer = parents();
  for (const group of freshCgroups(`${prefix}own`)) writeFileSync(join(group, "cgroup.procs"), String(process.pid));
  const [file, usual] = isUnified() ? ["cpu.weight", 100] : ["cpu.shares", 1024];
  return (factor) => {
    for (const group of groupsIn(outer, prefix)) {
      if (existsSync(join(group, file))) writeFileSync(join(group, file), String(factor * usual));
    }
  };
}

function groupsIn(folders, prefix) {
  return folders.flatMap((folder) =>
    readdirSync(folder)
      .filter((name) => name.startsWith(prefix))
      .map((name) => join(folder, name)),
  );
}

/** Throws while a process is still inside one of them. */
export function removeCgroups(prefix) {
  for (const group of groupsIn(parents(), prefix)) removeTree(group);
}
