/** How a running kured would reboot this host. Its arguments may hold a chat address, so none of them is passed on. */
import { flagValue } from "../../base/flag-value.ts";
import type { Probes } from "../probes.ts";
import { type ShutdownCommand, shutdownCommandsIn } from "./shutdown-commands.ts";

/** One in another PID namespace, as in a cluster nested in this node, cannot reach this host's systemd. */
const FIND_KURED = `
for name in $(grep -lsx kured /proc/[0-9]*/comm); do
  process=\${name%/comm}
  if [ "$process/ns/pid" -ef /proc/self/ns/pid ]; then echo "$process"; fi
done`;

const DEFAULT_COMMAND = "/bin/systemctl reboot";
const SIGRTMIN = 34;
const DEFAULT_SIGNAL = SIGRTMIN + 5;
/** systemd starts a shutdown target for these: SIGINT, and halt, poweroff, reboot, kexec and soft-reboot. */
const ORDERLY_SIGNALS = [2, ...[3, 4, 5, 6, 7].map((offset) => SIGRTMIN + offset)];
/** The same five at once, with no unit stopped. */
const IMMEDIATE_SIGNALS = [13, 14, 15, 16, 17].map((offset) => SIGRTMIN + offset);

export interface KuredReboot {
  readonly method: "command" | "signal";
  /** Empty if it is nothing that is known to shut a host down. */
  readonly commands: readonly ShutdownCommand[];
}

/** One for each kured that runs here. The process has its flags and variables resolved, which its pod's spec has not. */
export async function readKured(
  { shell, files }: Pick<Probes, "shell" | "files">,
  systemdVersion: () => Promise<number>,
): Promise<KuredReboot[]> {
  const found: KuredReboot[] = [];
  for (const folder of (await shell("look for kured", FIND_KURED)).match(/\S+/g) ?? []) {
    const [argv, environment] = [await files.read(`${folder}/cmdline`), await files.read(`${folder}/environ`)];
    if (argv) found.push(rebootOf(argv.split("\0"), environment?.split("\0") ?? [], await systemdVersion()));
  }
  return found;
}

function rebootOf(argv: readonly string[], environment: readonly string[], systemdVersion: number): KuredReboot {
  // In kured a variable outranks its flag.
  const setting = (name: string): string | undefined => {
    const prefix = `KURED_REBOOT_${name.toUpperCase()}=`;
    const variable = environment.find((entry) => entry.startsWith(prefix));
    return variable?.slice(prefix.length) ?? flagValue(argv, `reboot-${name}`);
  };
  if (setting("method") !== "signal")
    return { method: "command", commands: shutdownCommandsIn(setting("command") ?? DEFAULT_COMMAND, systemdVersion) };

  const signal = Number(setting("signal") ?? DEFAULT_SIGNAL);
  const name = `signal ${signal} to systemd`;
  if (IMMEDIATE_SIGNALS.includes(signal)) return { method: "signal", commands: [{ name, passage: "forced" }] };
  return { method: "signal", commands: ORDERLY_SIGNALS.includes(signal) ? [{ name, passage: "bypass" }] : [] };
}
