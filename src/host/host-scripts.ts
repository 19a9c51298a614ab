import { randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Clock, poll } from "../base/clock.ts";
import { shellService, type Systemd, type UnitProperties } from "./systemd.ts";

const PATIENCE_MS = 5000;
const LOG_NOTICE = 5;

export const SCRIPT_UNIT: UnitProperties = {
  // Without the default dependencies it may also start while the system is stopping.
  DefaultDependencies: ["b", false],
  LogLevelMax: ["i", LOG_NOTICE],
};

/**
 * Runs shell scripts on the host, each as a transient unit. That is how a process that has a mount namespace of its
 * own, or no capabilities, gets at what only the host can see or do.
 */
export class HostScripts {
  readonly #systemd: Pick<Systemd, "startTransient">;
  readonly #clock: Clock;
  readonly #folder: string;

  /** `folder` is on tmpfs, only root's, and has the same path here and on the host. */
  constructor(systemd: Pick<Systemd, "startTransient">, clock: Clock, folder: string) {
    this.#systemd = systemd;
    this.#clock = clock;
    this.#folder = folder;
  }

  /** Returns the script's output, and throws if it fails. It has five seconds, or else until `signal`. */
  async run(purpose: string, script: string, signal?: AbortSignal): Promise<string> {
    const id = `errand-${randomBytes(6).toString("hex")}`;
    const folder = join(this.#folder, id);
    const read = (name: string): string => readFileSync(join(folder, name), "utf8");
    const hasEnded = (): boolean => Boolean(statSync(join(folder, "status"), { throwIfNoEntry: false })?.size);
    try {
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      // In a file, because systemd would rewrite parts of a command line.
      writeFileSync(join(folder, "script"), script);
      const command = `cd ${folder} || exit\nsh -e script >out 2>error && echo done >status || echo failed >status`;
      await this.#systemd.startTransient(`kubelet-shutdown-agent-${id}.service`, {
        ...shellService("Errand for kubelet-shutdown-agent", command),
        ...SCRIPT_UNIT,
        ...(!signal && { RuntimeMaxUSec: ["t", PATIENCE_MS * 1000] }),
      });
      await poll(this.#clock, signal ? Infinity : PATIENCE_MS, () => Promise.resolve(signal?.aborted || hasEnded()));
      if (!hasEnded()) throw new Error("it did not end in time");
      if (read("status") !== "done\n") throw new Error(read("error").trim() || "it failed with no error message");
      return read("out");
    } catch (cause) {
      throw new Error(`the host could not ${purpose}`, { cause });
    } finally {
      rmSync(folder, { recursive: true, force: true, maxRetries: 2, retryDelay: 0 });
    }
  }
}
