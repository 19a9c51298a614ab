/** The unit that returns the node to service for an agent that is dead for good. It runs `cleanup` until that works. */
import { join } from "shlex";
import type { Clock } from "../base/clock.ts";
import { CLAIM_FILE } from "../base/paths.ts";
import { stopWithin, type Systemd } from "./systemd.ts";

const STAND_IN_UNIT = "kubelet-shutdown-agent-return.service";
const PROPERTIES = [
  "Restart=on-failure",
  "RestartSec=30",
  "IgnoreOnIsolate=yes",
  "SyslogIdentifier=kubelet-shutdown-agent",
];
const DISMISSAL_PATIENCE_MS = 2000;

/** A shell command that fails if an agent lives, or if the unit is there already. `program` starts the agent's program. */
export function standInCommand(program: readonly string[]): string {
  const options = ["--quiet", "--collect", `--unit=${STAND_IN_UNIT}`, "--description=Return the node to service"];
  const start = [
    "systemd-run",
    ...options,
    ...PROPERTIES.map((property) => `--property=${property}`),
    ...program,
    "cleanup",
  ];
  return `flock --nonblock ${CLAIM_FILE} true && ${join(start)}`;
}

/** Never rejects. */
export async function dismissStandIn(systemd: Pick<Systemd, "stop" | "isDown">, clock: Clock): Promise<void> {
  await stopWithin(systemd, clock, STAND_IN_UNIT, DISMISSAL_PATIENCE_MS).catch(() => undefined);
}
