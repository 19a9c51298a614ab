/**
 * A daemon-reload forgets EXTEND_TIMEOUT_USEC: systemd then counts TimeoutStopSec from the start of the stop, and would
 * kill an agent that is still stopping pods. So the same time is also put where a reload, and only a reload, reads it.
 */
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmdirSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";

export const STOP_TIMEOUT_FILE = "zz-still-stopping.conf";

export class StopTimeout {
  readonly #folder: string;
  readonly #file: string;

  constructor(unit: string, unitDir = "/run/systemd/system") {
    this.#folder = join(unitDir, `${unit}.d`);
    this.#file = join(this.#folder, STOP_TIMEOUT_FILE);
  }

  /** `ms` counts from the start of the stop. */
  set(ms: number): void {
    mkdirSync(this.#folder, { recursive: true });
    writeFileSync(`${this.#file}.tmp`, `[Service]\nTimeoutStopSec=${Math.ceil(ms / 1000)}\n`);
    renameSync(`${this.#file}.tmp`, this.#file);
  }

  clear(): void {
    if (!existsSync(this.#file)) return;
    rmSync(this.#file);
    if (readdirSync(this.#folder).length === 0) rmdirSync(this.#folder);
  }
}

/** The agent's unit that this process runs in, if any. */
export function ownUnit(cgroups = readFileSync("/proc/self/cgroup", "utf8")): string | undefined {
  return /\/(kubelet-shutdown-agent[\w-]*\.service)$/m.exec(cgroups)?.[1];
}
