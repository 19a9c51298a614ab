import { existsSync } from "node:fs";
import type { Message } from "dbus-next";
import pLimit from "p-limit";
import type { Clock } from "../shutdown/clock.ts";
import { warnOf } from "../shutdown/errors.ts";
import type { Log, Logind } from "../shutdown/ports.ts";
import { writeAtomically } from "../state/atomic-file.ts";
import type { BusObject, SystemBus } from "./bus.ts";
import { poll } from "./poll.ts";
import { shellService, SIGHUP, Systemd } from "./systemd.ts";

export const LOGIND: BusObject = {
  destination: "org.freedesktop.login1",
  path: "/org/freedesktop/login1",
  interface: "org.freedesktop.login1.Manager",
};

const WHO = "kubelet-shutdown-agent";
const LOCK_UNIT = "kubelet-shutdown-agent-lock.service";
/** Drop-ins apply in the order of their names, and Ubuntu's own begins with a "u". */
const LIMIT_DROP_IN = "/run/systemd/logind.conf.d/zz-kubelet-shutdown-agent.conf";

export class HostLogind implements Logind {
  readonly #bus: SystemBus;
  readonly #systemd: Systemd;
  readonly #clock: Clock;
  readonly #log: Log;
  /** Keeps an answer that was asked for earlier from overtaking a signal that came later. */
  readonly #inOrder = pLimit(1);
  #listener: (preparing: boolean) => void = () => undefined;

  constructor(bus: SystemBus, clock: Clock, log: Log) {
    this.#bus = bus;
    this.#systemd = new Systemd(bus);
    this.#clock = clock;
    this.#log = log;
  }

  onPreparing(listener: (preparing: boolean) => void): void {
    this.#listener = listener;
    const rule = `type=signal,sender=${LOGIND.destination},interface=${LOGIND.interface},member=PrepareForShutdown`;
    this.#bus.subscribe(rule, (signal) => {
      if (signal.interface !== LOGIND.interface || signal.member !== "PrepareForShutdown") return;
      this.#inOrder(() => this.#accept(signal)).catch(
        warnOf(this.#log, "The sender of a PrepareForShutdown signal could not be checked"),
      );
    });
  }

  /** Any local user can send a signal of this name. */
  async #accept({ sender, signature, body }: Message): Promise<void> {
    if (signature === "b" && sender === (await this.#bus.ownerOf(LOGIND.destination))) this.#listener(body[0] === true);
    else this.#log.warn({ sender }, "Ignored a PrepareForShutdown signal that is not logind's");
  }

  refresh(): Promise<void> {
    return this.#inOrder(async () =>
      this.#listener((await this.#bus.property(LOGIND, "PreparingForShutdown")) === true),
    );
  }

  async limitMs(): Promise<number> {
    return Math.floor(Number(await this.#bus.property(LOGIND, "InhibitDelayMaxUSec")) / 1000);
  }

  async raiseLimit(wantedMs: number): Promise<number> {
    // A higher limit that is on disk but not loaded yet would be lowered by the drop-in.
    if (!existsSync(LIMIT_DROP_IN) && (await this.#reload(wantedMs, 100))) return this.limitMs();
    const content = `# Written by ${WHO}.\n[Login]\nInhibitDelayMaxSec=${Math.ceil(wantedMs / 1000)}\n`;
    await writeAtomically(LIMIT_DROP_IN, content, 0o644);
    await this.#reload(wantedMs, 1000);
    return this.limitMs();
  }

  async #reload(wantedMs: number, patienceMs: number): Promise<boolean> {
    await this.#systemd.kill("systemd-logind.service", SIGHUP);
    return poll(this.#clock, patienceMs, async () => (await this.limitMs()) >= wantedMs);
  }

  /**
   * The lock is a file descriptor, which Node cannot receive. A unit of its own holds it, and so it also outlives a
   * crash of the agent, which matters: logind grants no new lock once a shutdown has begun.
   */
  async lock(): Promise<void> {
    if (await this.#isLocked()) return;
    await this.unlock();
    await poll(this.#clock, 1000, async () => !(await this.#systemd.exists(LOCK_UNIT)));
    const inhibit = `exec systemd-inhibit --what=shutdown --mode=delay --who=${WHO} --why="Stopping the pods in order" sleep infinity`;
    await this.#systemd.startTransient(LOCK_UNIT, shellService(`Shutdown lock of ${WHO}`, inhibit));
    if (!(await poll(this.#clock, 3000, () => this.#isLocked()))) {
      throw new Error(`logind did not grant the lock; see journalctl -u ${LOCK_UNIT}`);
    }
  }

  unlock(): Promise<void> {
    return this.#systemd.stop(LOCK_UNIT);
  }

  /** By process, not by name: anyone can take a lock under the agent's name, and a unit that is stopping holds none for long. */
  async #isLocked(): Promise<boolean> {
    const [locks] = (await this.#bus.call(LOGIND, "ListInhibitors")) as [
      [string, string, string, string, number, number][],
    ];
    const holders = locks.filter(([, who]) => who === WHO).map(([, , , , , pid]) => pid);
    if (holders.length === 0 || (await this.#systemd.property(LOCK_UNIT, "ActiveState")) !== "active") return false;
    return holders.includes((await this.#systemd.property(LOCK_UNIT, "MainPID", "Service")) as number);
  }
}
