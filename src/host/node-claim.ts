/** Which one process may act on this node. The package's unit outranks the DaemonSet's pod, and that its deputy. */
import { spawnSync } from "node:child_process";
import { chmodSync, closeSync, mkdirSync, openSync, statSync } from "node:fs";
import { dirname } from "node:path";
import type { Clock } from "../base/clock.ts";
import { CLAIM_FILE, RUN_DIR, STATE_DIR } from "../base/paths.ts";
import { BUS_SOCKET } from "./bus.ts";
import { DEPUTY_UNIT, dismissDeputy } from "./deputy.ts";
import { AGENT_UNIT, type Systemd } from "./systemd.ts";

const LOOK_INTERVAL_MS = 5000;
const SHARED_FOLDERS = [RUN_DIR, STATE_DIR];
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

/** Removing the package deletes them on the host, and a running container is left with the deleted ones. */
export function hasLostFolders(): boolean {
  return SHARED_FOLDERS.some((folder) => statSync(folder, { throwIfNoEntry: false })?.nlink === 0);
}

/** Throws, with the cause and the fix, unless this process now has the node. */
export async function takeNodeForPod(
  systemd: Pick<Systemd, "exists" | "isDown" | "stop">,
  clock: Clock,
): Promise<void> {
  if (await systemd.exists(AGENT_UNIT).catch(explainBus)) {
    throw new Error(
      `${AGENT_UNIT} is installed on this host, and only one agent may act on a node; ` +
        "remove the package, or keep the DaemonSet off this node with nodeSelector or affinity",
    );
  }
  // The kubelet makes them readable by everyone. A needless chmod would fail on a disk that has turned read-only.
  for (const folder of SHARED_FOLDERS) if (statSync(folder).mode & 0o077) chmodSync(folder, 0o700);
  if (!(await systemd.isDown(DEPUTY_UNIT)) && !(await dismissDeputy(systemd, clock)))
    throw new Error(`${DEPUTY_UNIT} has the node until it has finished; see its journal on the host`);
  if (!claimNode(CLAIM_FILE)) {
    throw new Error(`another agent runs on this node and holds ${CLAIM_FILE}; is the chart installed twice?`);
  }
}

function explainBus(cause: unknown): never {
  if (!statSync(BUS_SOCKET, { throwIfNoEntry: false })?.isSocket())
    throw new Error(`the host has no system bus at ${BUS_SOCKET}; install and start dbus and systemd-logind there`);
  throw new Error(
    "the system bus refuses this pod, or does not answer; under AppArmor the pod must be Unconfined, and under SELinux spc_t",
    { cause },
  );
}

/** Resolves, with the reason, once the DaemonSet's agent should give the node up. Never while it is at work. */
export async function untilDisplaced(
  systemd: Pick<Systemd, "exists">,
  clock: Clock,
  isIdle: () => boolean,
): Promise<string> {
  for (;;) {
    await clock.sleep(LOOK_INTERVAL_MS);
    const hasUnit = isIdle() && (await systemd.exists(AGENT_UNIT).catch(() => false));
    if (!isIdle()) continue;
    if (hasUnit) return `${AGENT_UNIT} has been installed`;
    if (hasLostFolders()) return "the agent's folders have been deleted on the host";
  }
}
