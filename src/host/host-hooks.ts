import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { join as joinWords } from "shlex";
import { type Clock, poll } from "../base/clock.ts";
import type { HookEnd, HookRun, Hooks } from "../model/hook-runs.ts";
import { HOOK_PATH } from "../plan/hooks.ts";
import { SCRIPT_UNIT } from "./host-scripts.ts";
import { shellService, SIGKILL, type Systemd, type UnitProperties } from "./systemd.ts";

const KEPT_OUTPUT_BYTES = 2000;
/** For a process that SIGKILL does not end, and for the note of how the hook ended. */
const STOP_PATIENCE_MS = 2000;
/** The output is whole once nothing holds its pipe open, and a hook can hand that to another service. */
const OUTPUT_PATIENCE_MS = 1000;

/** Either unit may come first. */
const MAKE_PIPE = "mkfifo pipe 2>/dev/null";
/** Opening the pipe frees a reader that still waits for a hook which never got that far. */
const NOTE_END = `echo "$SERVICE_RESULT $EXIT_CODE $EXIT_STATUS" >end.part && mv end.part end\ntrue <>pipe\n`;

type Units = Pick<Systemd, "startTransient" | "stop" | "isDown" | "hasJob">;

/**
 * Runs each hook as a transient unit: outside the agent's sandbox or pod, in a control group that ends with it, and
 * under a time limit that holds without the agent. A second unit keeps the end of its output, so that a hook which is
 * killed still leaves that, and one which never stops writing cannot fill /run.
 */
export class HostHooks implements Hooks {
  readonly #systemd: Units;
  readonly #clock: Clock;
  readonly #folder: string;

  /** `folder` is on tmpfs, only root's, and has the same path here and on the host. */
  constructor(systemd: Units, clock: Clock, folder: string) {
    this.#systemd = systemd;
    this.#clock = clock;
    this.#folder = folder;
  }

  async start({ id, command, input, environment, timeoutMs }: HookRun): Promise<void> {
    const folder = join(this.#folder, id);
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    const earlier = readdirSync(this.#folder);
    mkdirSync(folder, { mode: 0o700 });
    for (const other of earlier) this.#clearAway(other);

    // In files, because systemd would rewrite parts of a command line.
    writeFileSync(join(folder, "input"), input);
    writeFileSync(join(folder, "run"), `${MAKE_PIPE}\nexec <input >pipe 2>&1\ncd /\nexec ${joinWords([...command])}\n`);
    writeFileSync(join(folder, "note-end"), NOTE_END);
    const inFolder = (script: string): string => `cd ${folder} || exit\n${script}`;
    const keepOutput = `${MAKE_PIPE}\ntail -c ${KEPT_OUTPUT_BYTES} <pipe >output.part && mv output.part output`;
    const variables = Object.entries({ PATH: HOOK_PATH, ...environment }).map(([name, value]) => `${name}=${value}`);
    const outputUnit = `kubelet-shutdown-agent-output-${id}.service`;
    await this.#systemd.startTransient(
      unitOf(id),
      {
        ...limitedService("Hook of kubelet-shutdown-agent", inFolder("exec sh run"), timeoutMs),
        ExecStopPost: ["a(sasb)", [["/bin/sh", ["/bin/sh", "-c", inFolder("exec sh note-end")], true]]],
        Wants: ["as", [outputUnit]],
        // This sets HOME, where kubectl and its kin look for their settings.
        User: ["s", "root"],
        Environment: ["as", variables],
        IgnoreSIGPIPE: ["b", false],
      },
      { [outputUnit]: limitedService("Output of a hook", inFolder(keepOutput), timeoutMs + 2 * STOP_PATIENCE_MS) },
    );
  }

  async awaitEnd(id: string, signal: AbortSignal): Promise<HookEnd | undefined> {
    const has = (name: string): boolean => existsSync(join(this.#folder, id, name));
    const read = (name: string): string => (has(name) ? readFileSync(join(this.#folder, id, name), "utf8") : "");
    let isGone = false;
    await poll(this.#clock, Infinity, async () => has("end") || signal.aborted || (isGone = await this.#isGone(id)));
    if (!has("end") && !isGone) return undefined;
    await poll(this.#clock, OUTPUT_PATIENCE_MS, () => Promise.resolve(has("output") || !has("run") || signal.aborted));
    return { ...parseEnd(read("end")), output: read("output") };
  }

  kill(id: string): Promise<void> {
    return this.#systemd.stop(unitOf(id));
  }

  /** In doubt it runs. A start that is queued is asked for first, as it turns into a running unit. */
  async #isGone(id: string): Promise<boolean> {
    try {
      return !(await this.#systemd.hasJob(unitOf(id))) && (await this.#systemd.isDown(unitOf(id)));
    } catch {
      return false;
    }
  }

  #clearAway(id: string): void {
    const folder = join(this.#folder, id);
    if (!existsSync(join(folder, "end"))) this.kill(id).catch(() => undefined);
    rmSync(folder, { recursive: true, force: true, maxRetries: 2, retryDelay: 0 });
  }
}

function unitOf(id: string): string {
  return `kubelet-shutdown-agent-hook-${id}.service`;
}

function limitedService(description: string, script: string, limitMs: number): UnitProperties {
  return {
    ...shellService(description, script),
    ...SCRIPT_UNIT,
    RuntimeMaxUSec: ["t", Math.ceil(limitMs) * 1000],
    KillSignal: ["i", SIGKILL],
    TimeoutStopUSec: ["t", STOP_PATIENCE_MS * 1000],
  };
}

/** systemd's own verdict counts last: it takes a death by SIGTERM for a success, and a stuck child for a time-out. */
export function parseEnd(note: string): Omit<HookEnd, "output"> {
  const [verdict, how, status] = note.trim().split(" ");
  if (how === "exited") return { result: status === "0" ? "ok" : "failed", exitCode: Number(status) };
  if (verdict === "timeout") return { result: "timeout" };
  return status === undefined ? { result: "interrupted" } : { result: "failed", signal: `SIG${status}` };
}
