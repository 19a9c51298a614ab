import { quote } from "shlex";
import { type Clock, poll } from "../base/clock.ts";
import { RUN_DIR } from "../base/paths.ts";
import { HostScripts } from "./host-scripts.ts";
import type { Mount } from "./mounts.ts";
import type { Systemd } from "./systemd.ts";

const LONGEST_UNIT_NAME = 255;

/** As `systemd-escape --path --suffix=mount` gives it, for an absolute and normal path. */
export function mountUnitOf(path: string): string {
  const escape = (text: string): string =>
    [...Buffer.from(text)].map((byte) => `\\x${byte.toString(16).padStart(2, "0")}`).join("");
  const name = path
    .slice(1)
    .replace(/^\.|[^A-Za-z0-9:_./]+/g, escape)
    .replaceAll("/", "-");
  return `${name}.mount`;
}

/**
 * One plain try, never lazy or forced; a busy mount stays. systemd makes it: the agent sees the host's mounts but
 * cannot change them, and an unmount that hangs in the kernel is then no process of its own.
 */
export async function unmount(
  systemd: Systemd,
  clock: Clock,
  { path, seenBy }: Mount,
  signal: AbortSignal,
): Promise<void> {
  const unit = mountUnitOf(path);
  if (seenBy !== undefined || unit.length > LONGEST_UNIT_NAME) {
    // The host's own umount enters the namespace, and runs no helper program that it finds there.
    const where = seenBy === undefined ? "" : `--namespace ${seenBy} --internal-only `;
    const script = `umount ${where}--no-canonicalize ${quote(path)}`;
    await new HostScripts(systemd, clock, RUN_DIR).run("unmount it", script, signal);
    return;
  }
  // While the system is stopping, the unit's own stop job is queued to come after the agent's exit.
  await systemd.stop(unit, "ignore-dependencies");
  await poll(clock, Infinity, async () => signal.aborted || !(await systemd.hasJob(unit)));
}
