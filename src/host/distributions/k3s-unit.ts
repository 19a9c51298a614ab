import { childAbort } from "../../base/abort.ts";
import { type Clock, poll } from "../../base/clock.ts";
import type { KubeletState } from "../../model/ports.ts";
import type { HostFiles } from "../files.ts";
import type { KubeletControl } from "../host-kubelet.ts";
import { isKubeletListening } from "../kubelet-socket.ts";
import { KubeletUnit } from "../kubelet-unit.ts";
import { stopInRounds } from "../stop-rounds.ts";
import { SIGKILL, type Systemd } from "../systemd.ts";
import type { K3sContainerd } from "./k3s-containerd.ts";

const CONTAINERD_PATIENCE_MS = 2000;
const WATCH_INTERVAL_MS = 500;

/** Stops the kubelet by stopping all of k3s, and keeps a runtime there for as long as the shutdown needs one. */
export class K3sUnit implements KubeletControl {
  readonly startCommand: string;
  readonly #systemd: Systemd;
  readonly #name: string;
  readonly #unit: KubeletUnit;
  readonly #clock: Clock;
  readonly #files: HostFiles;
  readonly #containerd: K3sContainerd | undefined;
  #watch: AbortController | undefined;
  #reading: Promise<KubeletState> | undefined;

  /** Without `containerd`, the runtime is a service of its own, and stays. */
  constructor(systemd: Systemd, unit: string, clock: Clock, files: HostFiles, containerd?: K3sContainerd) {
    this.#systemd = systemd;
    this.#name = unit;
    this.#unit = new KubeletUnit(systemd, unit, clock);
    this.#clock = clock;
    this.#files = files;
    this.#containerd = containerd;
    this.startCommand = this.#unit.startCommand;
  }

  async prepare(): Promise<void> {
    await this.#containerd?.notePrograms();
  }

  /** Callers share a reading that is under way, as they do in KubeletUnit. */
  state(): Promise<KubeletState> {
    return (this.#reading ??= this.#read().finally(() => (this.#reading = undefined)));
  }

  async #read(): Promise<KubeletState> {
    const state = await this.#unit.state();
    if (!state.stopped) return state;
    const [hasStranger, mainStartUs] = await Promise.all([
      // k3s is often run by hand, with its unit stopped.
      isKubeletListening(this.#files),
      // systemd counts the pause before a restart as a start of the unit, and the kill in `stop` may begin one.
      this.#systemd.property(this.#name, "ExecMainStartTimestampMonotonic", "Service").then(Number),
    ]);
    return { ...state, stopped: !hasStranger, lastStartMs: mainStartUs / 1000 || state.lastStartMs };
  }

  async stop(ended: AbortSignal, patienceMs = CONTAINERD_PATIENCE_MS): Promise<void> {
    await this.#kill(ended);
    await this.#runContainerd(ended, patienceMs, () => this.#systemd.isSystemStopping());
  }

  /** An admin's stop of k3s leaves the pods running with no runtime. Nothing starts k3s afterwards to end this one. */
  keepRuntime(ended: AbortSignal): Promise<void> {
    return this.#runContainerd(ended, CONTAINERD_PATIENCE_MS, () => Promise.resolve(true));
  }

  /** systemd stops the agent's containerd first. */
  start(): Promise<void> {
    this.#watch?.abort();
    return this.#unit.start();
  }

  /** The kill comes first: on SIGTERM k3s may take the pod network down, which the pods need to stop well. */
  #kill(ended: AbortSignal): Promise<void> {
    return stopInRounds(this.#clock, ended, {
      act: async ({ failed }) => {
        // It fails where there is no process.
        await this.#systemd.kill(this.#name, SIGKILL).catch(failed);
        // While the system is stopping, a stop in its turn would wait for the agent. Units that require k3s stay, too.
        if (!ended.aborted) await this.#systemd.stop(this.#name, "ignore-dependencies").catch(failed);
      },
      isStopped: async ({ failed }) => (await this.state().catch(failed))?.stopped === true,
      unconfirmed: (cause) => new Error(`${this.#name} is not confirmed stopped`, { cause }),
      diagnose: async () => {
        const hasStranger = (await this.#unit.state()).stopped && (await isKubeletListening(this.#files));
        if (!hasStranger) return undefined;
        return new Error(
          `${this.#name} has stopped, but a kubelet still runs outside it, as when k3s was started by hand; ` +
            "end that one, and run k3s through its unit",
        );
      },
    });
  }

  /** Never rejects: the kubelet has stopped all the same, and calls to the runtime wait for it and report its absence. */
  async #runContainerd(ended: AbortSignal, patienceMs: number, isLastUse: () => Promise<boolean>): Promise<void> {
    const containerd = this.#containerd;
    if (!containerd || ended.aborted) return;
    this.#watch?.abort();
    const { signal } = (this.#watch = childAbort(ended));
    void this.#keepStarted(containerd, signal)
      .then(async () => ended.aborted && (await isLastUse()) && containerd.stop())
      // The next start of k3s ends it, or the system's last signal.
      .catch(() => undefined);
    await poll(this.#clock, patienceMs, async () => signal.aborted || containerd.isReady().catch(() => false));
  }

  /** It may crash. And whatever starts k3s ends it, and may stop k3s again before the shutdown has noticed. */
  async #keepStarted(containerd: K3sContainerd, signal: AbortSignal): Promise<void> {
    const look = async (): Promise<void> => {
      // Beside a k3s that runs, it would keep that one's containerd from starting.
      if ((await containerd.isDown()) && (await this.state()).stopped && !signal.aborted) await containerd.start();
    };
    while (!signal.aborted) {
      await look().catch(() => undefined);
      await this.#clock.sleep(WATCH_INTERVAL_MS, signal);
    }
  }
}
