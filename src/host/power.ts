/** The ways to take this host down. */
import { execFile } from "node:child_process";
import { describeError } from "../base/errors.ts";
import { describeHolders, readBlockLocks } from "./block-locks.ts";
import { busErrorName, type SystemBus } from "./bus.ts";
import { LOCK_UNIT, LOGIND, LogindView } from "./logind.ts";
import { AGENT_UNIT, shellService, Systemd } from "./systemd.ts";

export type PowerAction = "poweroff" | "reboot";

const SYSTEMCTL_PATIENCE_MS = 5000;
const SKIP_INHIBITORS = 1 << 4;

/** Every call ends within seconds. */
export interface Power {
  /** "announced": logind waits for its locks. "stopping": systemd stops the units. */
  state(): Promise<"up" | "announced" | "stopping">;
  /** Honours delay locks. From systemd 257 a block lock makes it fail, unless a rule of polkit lets root overrule that. */
  askLogind(action: PowerAction): Promise<void>;
  /** Honours no lock. */
  startTarget(action: PowerAction): Promise<void>;
  /** Has the host start the target after `afterMs`, unless the announced shutdown is cancelled first. */
  setDeadline(action: PowerAction, afterMs: number): Promise<void>;
}

/** A pod has only the bus. On the host, systemctl knows its systemd's ways, and reaches it even if the bus is dead. */
export function hostPower(bus: SystemBus, inPod: boolean): Power {
  const [systemd, logind] = [new Systemd(bus), new LogindView(bus)];
  return {
    async state() {
      if (await systemd.isSystemStopping()) return "stopping";
      return (await logind.isPreparing()) ? "announced" : "up";
    },
    askLogind: (action) =>
      (inPod ? callLogind(bus, action) : systemctl([action, "--ignore-inhibitors"])).catch(async (cause: unknown) => {
        // logind's own words are only "Access denied".
        const isDenied = /denied|authentication/i.test(describeError(cause));
        const locks = isDenied ? await readBlockLocks(logind).catch(() => []) : [];
        throw locks.length > 0 ? new Error(`shutdowns are blocked by ${describeHolders(locks)}`, { cause }) : cause;
      }),
    startTarget: (action) =>
      inPod ? systemd.start(`${action}.target`, "replace-irreversibly") : systemctl(targetArguments(action)),
    setDeadline: (action, afterMs) =>
      systemd.startTransient(`kubelet-shutdown-agent-deadline-${Date.now()}.service`, {
        ...shellService("End the shutdown's delay when its time is up", deadlineScript(action, afterMs)),
        // Otherwise the target that it starts would stop it.
        DefaultDependencies: ["b", false],
      }),
  };
}

function targetArguments(action: PowerAction): string[] {
  return ["start", "--no-block", "--job-mode=replace-irreversibly", `${action}.target`];
}

/**
 * Not a timer, which would outlive a cancel and cut a later shutdown short. An agent that still holds its lock is
 * killed, or systemd would wait for it all over again. That comes last, so that its unit starts a successor.
 */
function deadlineScript(action: PowerAction, afterMs: number): string {
  const isPreparing = `busctl get-property ${LOGIND.destination} ${LOGIND.path} ${LOGIND.interface} PreparingForShutdown`;
  const goAhead = `systemctl ${targetArguments(action).join(" ")}`;
  // To timeout, 0 means for ever.
  const seconds = (Math.max(1, afterMs) / 1000).toFixed(3);
  return [
    `timeout ${seconds} sh -c 'until ${isPreparing} | grep -q false\ndo sleep 1\ndone' && exit`,
    `systemctl is-active --quiet ${LOCK_UNIT} || exec ${goAhead}`,
    goAhead,
    `systemctl kill --signal=KILL ${AGENT_UNIT}`,
  ].join("\n");
}

async function callLogind(bus: SystemBus, action: PowerAction): Promise<void> {
  const method = action === "reboot" ? "Reboot" : "PowerOff";
  await bus.call(LOGIND, method, "b", [false]).catch((error: unknown) => {
    // From systemd 257 a block lock holds root back too. Older versions refuse the flag that overrules it.
    if (!/BlockedByInhibitorLock|AccessDenied/.test(busErrorName(error) ?? "")) throw error;
    return bus.call(LOGIND, `${method}WithFlags`, "t", [SKIP_INHIBITORS]);
  });
}

function systemctl(args: readonly string[]): Promise<void> {
  const env = { ...process.env, PATH: "/usr/bin:/bin:/usr/sbin:/sbin:" + (process.env["PATH"] ?? "/usr/local/bin") };
  const options = { env, timeout: SYSTEMCTL_PATIENCE_MS, killSignal: "SIGKILL" as const };
  return new Promise((resolve, reject) => {
    execFile("systemctl", ["--no-ask-password", ...args], options, (error, _, stderr) => {
      if (!error) return resolve();
      reject(new Error(error.killed ? "systemctl got no answer in time" : stderr.trim() || error.message));
    });
  });
}
