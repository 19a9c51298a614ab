import { uptime } from "node:os";
import { type Clock, poll } from "../base/clock.ts";
import { KUBELET_RUNS_FILE } from "../base/paths.ts";
import type { KubeletState } from "../model/ports.ts";
import { sharingTheNext } from "./access.ts";
import { fenceScript, KILL_FROZEN_SCRIPT, type Kubelets, lookScript, parseKubelets } from "./fence-script.ts";
import type { KubeletControl } from "./host-kubelet.ts";
import type { HostShell } from "./host-shell.ts";
import { stopInRounds } from "./stop-rounds.ts";
import { shellService, stopWithin, type Systemd, type UnitProperties } from "./systemd.ts";

export const FENCE_UNIT = "kubelet-shutdown-agent-fence.service";

/** For the fence to catch a kubelet that has just appeared. */
const CATCH_PATIENCE_MS = 1000;
const RELEASE_PATIENCE_MS = 5000;
const MS_PER_TICK = 10;

const command = (mode: string): UnitProperties[string] => ["a(sasb)", [["/bin/sh", ["/bin/sh", "-s", mode], false]]];

/**
 * However it ends, it kills the kubelets. It has no Restart=: it would outlast a soft reboot, and freeze the next boot's
 * kubelet. Its script is a part of the unit, so no removal of the agent's files can leave a kubelet frozen.
 */
const FENCE: UnitProperties = {
  ...shellService("Keep the kubelet frozen for kubelet-shutdown-agent", ""),
  ExecStart: command("hold"),
  ExecStopPost: command("release"),
  StandardInput: ["s", "data"],
  StandardInputData: ["ay", Buffer.from(fenceScript(KUBELET_RUNS_FILE))],
  SyslogIdentifier: ["s", "kubelet-shutdown-agent-fence"],
  // So it can start while the system is stopping, and outlives the supervisor.
  DefaultDependencies: ["b", false],
  OOMScoreAdjust: ["i", -999],
};

type Units = Pick<Systemd, "property" | "isDown" | "hasJob" | "start" | "stop" | "startTransient">;

export interface Supervisor {
  readonly unit: string;
  /** The runtime is its child too. */
  readonly ownsRuntime: boolean;
}

interface Reading extends KubeletState {
  readonly isFenced: boolean;
  /** The fence has yet to catch a kubelet, or to note how old it was. */
  readonly isCatching: boolean;
  readonly hasStranger: boolean;
}

/**
 * A kubelet whose supervisor must stay up, since the runtime or the way to the API would go with it, and would replace
 * one that exits. A unit on the host, the fence, keeps every kubelet frozen.
 */
export class FrozenKubelet implements KubeletControl {
  readonly startCommand: string;
  readonly #systemd: Units;
  readonly #supervisor: string;
  readonly #ownsRuntime: boolean;
  readonly #shell: HostShell;
  readonly #clock: Clock;
  readonly #read = sharingTheNext(() => this.#readNow());

  constructor(systemd: Units, { unit, ownsRuntime }: Supervisor, shell: HostShell, clock: Clock) {
    // To stop a transient unit that has gone is an error.
    const release = `(systemctl stop ${FENCE_UNIT} || ! systemctl --quiet is-active ${FENCE_UNIT})`;
    this.startCommand = `${release} && systemctl start --no-block ${unit}`;
    this.#systemd = systemd;
    this.#supervisor = unit;
    this.#ownsRuntime = ownsRuntime;
    this.#shell = shell;
    this.#clock = clock;
  }

  /** From a reading that began after the call. A kubelet that the fence has frozen at its birth counts as no start. */
  async state(): Promise<KubeletState> {
    let reading!: Reading;
    await poll(this.#clock, CATCH_PATIENCE_MS, async () => {
      reading = await this.#read();
      return !reading.isCatching;
    });
    const { stopped, startQueued, lastStartMs } = reading;
    return { stopped, startQueued, lastStartMs };
  }

  async #readNow(): Promise<Reading> {
    // The processes come first. A fence that ends kills them, and their absence would then pass for proof.
    const kubelets = parseKubelets(await this.#shell("look for the kubelet", lookScript(KUBELET_RUNS_FILE)));
    const systemd = this.#systemd;
    // Each job is asked for first, so that it cannot slip between the two answers.
    const [fenceHasJob, fenceState, hasJob, isDown, supervisorStartUs] = await Promise.all([
      systemd.hasJob(FENCE_UNIT),
      systemd.property(FENCE_UNIT, "ActiveState"),
      systemd.hasJob(this.#supervisor),
      systemd.isDown(this.#supervisor),
      systemd.property(this.#supervisor, "InactiveExitTimestampMonotonic").then(Number),
    ]);
    const { processes, hasStranger } = kubelets;
    const isFenced = fenceState === "active" && !fenceHasJob;
    const isAllFrozen = processes.every(({ threads }) => /^T+$/.test(threads));
    // Without the fence, a frozen kubelet may be resumed, and a missing one is about to be replaced.
    const isOff = processes.length === 0 && isDown && !hasJob;
    const stopped = !hasStranger && (isFenced ? isAllFrozen : isOff);
    return {
      stopped,
      // A fence is the agent's own doing, and only puts a start off.
      startQueued: isFenced || (isDown && hasJob),
      lastStartMs: await this.#lastStartMs(kubelets, supervisorStartUs, isFenced),
      isFenced,
      isCatching: isFenced && !(stopped && processes.every(({ isHeld }) => isHeld)),
      hasStranger,
    };
  }

  async #lastStartMs(kubelets: Kubelets, supervisorStartUs: number, isFenced: boolean): Promise<number | undefined> {
    // Ticks also count the time for which the host was suspended. A container's uptime may leave out more than that.
    const suspendedMs = Math.max(0, uptime() * 1000 - this.#clock.nowMs());
    const starts = [(kubelets.lastRunTicks ?? 0) * MS_PER_TICK - suspendedMs];
    if (!isFenced) starts.push(supervisorStartUs / 1000);
    // One may have come and gone, unseen, at any time before the fence.
    else if (kubelets.processes.every(({ isNewborn }) => isNewborn))
      starts.push(Number(await this.#systemd.property(FENCE_UNIT, "InactiveExitTimestampMonotonic")) / 1000);
    const lastMs = Math.max(...starts);
    return lastMs > 0 ? lastMs : undefined;
  }

  stop(ended: AbortSignal, killAfterMs?: number): Promise<void> {
    let last: Reading | undefined;
    return stopInRounds(this.#clock, ended, {
      firstPatienceMs: killAfterMs,
      act: async ({ failed }) => {
        // A thread that waits for a dead NFS server never freezes, but it can be killed. This also replaces a stuck fence.
        if (last?.isFenced && !last.hasStranger) await this.#systemd.stop(FENCE_UNIT).catch(failed);
      },
      isStopped: async ({ failed, unconfirmed }) => {
        if (ended.aborted) throw unconfirmed();
        // At every look, since the last fence may still have been on its way out.
        if (!last?.isFenced) await this.#systemd.startTransient(FENCE_UNIT, FENCE).catch(failed);
        last = await this.#read().catch(failed);
        return last !== undefined && last.isFenced && last.stopped;
      },
      unconfirmed: (cause) => {
        const stranger = "a kubelet runs whose process is not named kubelet";
        return new Error("the kubelet is not confirmed frozen", { cause: last?.hasStranger ? stranger : cause });
      },
    });
  }

  /** Only a supervisor that is off leaves the kubelet stopped. To wait for its runtime would only hold the host up. */
  keepRuntime(): Promise<void> {
    if (!this.#ownsRuntime) return Promise.resolve();
    return Promise.reject(
      new Error(`${this.#supervisor} is stopped, and its containerd with it, so no pod was touched`),
    );
  }

  /** The supervisor replaces a kubelet that was killed, within five seconds. */
  async start(): Promise<void> {
    if (!(await stopWithin(this.#systemd, this.#clock, FENCE_UNIT, RELEASE_PATIENCE_MS)))
      throw new Error(`${FENCE_UNIT} has not stopped; see its journal`);
    await this.#systemd.start(this.#supervisor);
    await this.#shell("kill a frozen kubelet", KILL_FROZEN_SCRIPT);
  }
}
