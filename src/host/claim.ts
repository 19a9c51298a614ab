import { spawnSync } from "node:child_process";
import { closeSync, mkdirSync, openSync } from "node:fs";
import { dirname } from "node:path";

const HELD_BY_ANOTHER = 75;

/**
 * Makes this process the only one that acts on the node, until it exits, however it exits. Returns false if another
 * is. Node has no flock call, but the lock that a child takes on an inherited descriptor stays with that descriptor.
 */
export function claimNode(file: string): boolean {
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  const descriptor = openSync(file, "a", 0o600);
  const { status, error, stderr } = spawnSync("flock", ["--nonblock", `--conflict-exit-code=${HELD_BY_ANOTHER}`, "3"], {
    stdio: ["ignore", "ignore", "pipe", descriptor],
    encoding: "utf8",
  });
  if (status === 0) return true;
  closeSync(descriptor);
  if (status === HELD_BY_ANOTHER) return false;
  throw new Error(`flock, of util-linux, could not lock ${file}`, { cause: error ?? stderr.trim() });
}
