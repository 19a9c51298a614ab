import { existsSync, writeFileSync } from "node:fs";
import type { Message } from "dbus-next";
import pLimit from "p-limit";
import { type Clock, poll } from "../base/clock.ts";
import { warnOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { RUN_DIR, SIGN_OF_LIFE_FILE } from "../base/paths.ts";
import { keepTrying } from "../base/retry.ts";
import type { Logind } from "../model/ports.ts";
import type { ScheduledShutdown } from "../model/status.ts";
import type { HostAccess } from "./access.ts";
import type { BusObject, SystemBus } from "./bus.ts";
import { isPodOrDeputy } from "./deputy.ts";
import { HostScripts } from "./host-scripts.ts";
import { KEEP_COPY, LOCAL_FILES, LogindFiles } from "./logind-files.ts";
import { LogindLimit } from "./logind-limit.ts";
import { ownPod } from "./own-pod.ts";
import { shellService, Systemd } from "./systemd.ts";

export const LOGIND: BusObject = {
  destination: "org.freedesktop.login1",
  path: "/org/freedesktop/login1",
  interface: "org.freedesktop.login1.Manager",
};

const WHO = "kubelet-shutdown-agent";
export const LOCK_UNIT = "kubelet-shutdown-agent-lock.service";
/** The lock's holder looks this often for a sign of life. It must outlast a restart by the watchdog. */
const LOCK_EXPIRY_SECONDS = 60;
const LAST_FOR_THE_OOM_KILLER = -999;
const RECONNECT_INTERVAL_MS = 250;
const IGNORED_LOG_INTERVAL_MS = 60_000;

/** logind keeps it for as long as a shutdown is scheduled. */
const SCHEDULE_FILE = "/run/systemd/shutdown/scheduled";

/** What can be wrong with a signal that poses as logind's. */
export const SIGNAL_FAULTS = ["sender", "body"] as const;
export type SignalFault = (typeof SIGNAL_FAULTS)[number];

export interface Inhibitor {
  /** What it holds back, as in "shutdown:sleep". */
  readonly what: string;
  readonly who: string;
  readonly mode: string;
  readonly uid: number;
  readonly pid: number;
}

/** Far cheaper than asking logind. A pod cannot see the host's /run. */
export function mayBeScheduled(): boolean {
  return ownPod() !== undefined || existsSync(SCHEDULE_FILE);
}

/** Questions to logind. None of them changes anything. */
export class LogindView {
  readonly #bus: SystemBus;
  readonly #systemd: Systemd;

  constructor(bus: SystemBus) {
    this.#bus = bus;
    this.#systemd = new Systemd(bus);
  }

  async isPreparing(): Promise<boolean> {
    return (await this.#bus.property(LOGIND, "PreparingForShutdown")) === true;
  }

  async limitMs(): Promise<number> {
    return Math.floor(Number(await this.#bus.property(LOGIND, "InhibitDelayMaxUSec")) / 1000);
  }

  /**
   * With none, the type is empty or the time is 0 or the largest there is. logind drops the "dry-" of a dry run's type,
   * so that looks like a real one.
   */
  async scheduled(): Promise<ScheduledShutdown | undefined> {
    const [type, microseconds] = (await this.#bus.property(LOGIND, "ScheduledShutdown")) as [string, bigint];
    const at = new Date(Number(microseconds) / 1000);
    return type !== "" && at.getTime() > 0 ? { type, at: at.toISOString() } : undefined;
  }

  async inhibitors(): Promise<Inhibitor[]> {
    const [locks] = (await this.#bus.call(LOGIND, "ListInhibitors")) as [
      [string, string, string, string, number, number][],
    ];
    return locks.map(([what, who, , mode, uid, pid]) => ({ what, who, mode, uid, pid }));
  }

  /** By process, not by name: anyone can take a lock under the agent's name, and a unit that is stopping holds none for long. */
  async isLocked(): Promise<boolean> {
    return (await this.lockHolder()) !== undefined;
  }

  /** The process that holds the lock. systemd is not asked again about one that is `known` from an earlier call. */
  async lockHolder(known?: number): Promise<number | undefined> {
    const holders = (await this.inhibitors()).filter(({ who }) => who === WHO);
    if (holders.some(({ pid, uid }) => pid === known && uid === 0)) return known;
    if (holders.length === 0 || (await this.#systemd.property(LOCK_UNIT, "ActiveState")) !== "active") return undefined;
    const mainPid = await this.#systemd.property(LOCK_UNIT, "MainPID", "Service");
    return holders.find(({ pid }) => pid === mainPid)?.pid;
  }
}

export class HostLogind implements Logind {
  readonly #bus: SystemBus;
  readonly #systemd: Systemd;
  readonly #view: LogindView;
  readonly #limit: LogindLimit;
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #onIgnored: (wrong: SignalFault) => void;
  /** Keeps an answer that was asked for earlier from overtaking a signal that came later. */
  readonly #inOrder = pLimit(1);
  #listener: (preparing: boolean) => void = () => undefined;
  #ownerQuery: Promise<unknown> | undefined;
  #ignoredLoggedAtMs = -Infinity;
  #reconnecting = false;
  /** Of the lock, when that was last checked. */
  #holder: number | undefined;

  constructor(bus: SystemBus, host: HostAccess, clock: Clock, log: Log, onIgnored: (wrong: SignalFault) => void) {
    this.#bus = bus;
    this.#systemd = new Systemd(bus);
    this.#view = new LogindView(bus);
    const files = new LogindFiles(host.pod ? new HostScripts(this.#systemd, clock, RUN_DIR) : LOCAL_FILES);
    this.#limit = new LogindLimit({ systemd: this.#systemd, host, files, clock, limitMs: () => this.limitMs() });
    this.#clock = clock;
    this.#log = log;
    this.#onIgnored = onIgnored;
  }

  onPreparing(listener: (preparing: boolean) => void): void {
    this.#listener = listener;
    this.#bus.subscribe({
      // It names no sender, so that forgeries get here to be counted.
      rule: `type=signal,interface=${LOGIND.interface},member=PrepareForShutdown`,
      onSignal: (signal) => {
        if (signal.interface === LOGIND.interface && signal.member === "PrepareForShutdown") this.#accept(signal);
      },
      onLoss: () => void this.#reconnect(),
    });
  }

  /** Any local user can send a signal of this name. A flood of them shares one question to the bus. */
  #accept({ sender, signature, body }: Message): void {
    if (signature !== "b") return this.#ignore("body", sender);
    const owner = (this.#ownerQuery ??= this.#bus
      .ownerOf(LOGIND.destination)
      .catch(warnOf(this.#log, "The sender of a PrepareForShutdown signal could not be checked"))
      .finally(() => (this.#ownerQuery = undefined)));
    void this.#inOrder(async () => {
      if (sender === (await owner)) this.#listener(body[0] === true);
      else this.#ignore("sender", sender);
    });
  }

  #ignore(wrong: SignalFault, sender: string): void {
    this.#onIgnored(wrong);
    if (this.#clock.nowMs() - this.#ignoredLoggedAtMs < IGNORED_LOG_INTERVAL_MS) return;
    this.#ignoredLoggedAtMs = this.#clock.nowMs();
    this.#log.warn({ sender, wrong }, "Ignored a PrepareForShutdown signal that is not logind's");
  }

  /** Subscribes again, and learns of a shutdown that was announced in between. */
  async #reconnect(): Promise<void> {
    if (this.#reconnecting) return;
    this.#reconnecting = true;
    this.#log.warn({}, "Lost the system bus; connecting again");
    await this.#clock.sleep(RECONNECT_INTERVAL_MS);
    await keepTrying(this.#clock, RECONNECT_INTERVAL_MS, undefined, () => this.refresh());
    this.#reconnecting = false;
    this.#log.info({}, "The system bus is back");
  }

  refresh(): Promise<void> {
    try {
      writeFileSync(SIGN_OF_LIFE_FILE, "");
    } catch (error) {
      warnOf(this.#log, "The lock was not renewed, so it will lapse and be taken anew")(error);
    }
    return this.#inOrder(async () => this.#listener(await this.#view.isPreparing()));
  }

  isPreparing(): Promise<boolean> {
    return this.#view.isPreparing();
  }

  isSystemStopping(): Promise<boolean> {
    return this.#systemd.isSystemStopping();
  }

  limitMs(): Promise<number> {
    return this.#view.limitMs();
  }

  raiseLimit(wantedMs: number): Promise<number> {
    return this.#limit.raise(wantedMs);
  }

  uncoverLimit(): Promise<string | undefined> {
    return this.#limit.uncover();
  }

  canUse(limitMs: number): Promise<boolean> {
    return this.#limit.canUse(limitMs);
  }

  restoreLimit(): Promise<void> {
    return this.#limit.restore();
  }

  /**
   * The lock is a file descriptor, which Node cannot receive. A unit of its own holds it, and so it also outlives a
   * crash of the agent, which matters: logind grants no new lock once a shutdown has begun.
   */
  async lock(): Promise<void> {
    this.#holder = await this.#view.lockHolder(this.#holder);
    if (this.#holder !== undefined) return;
    await this.unlock();
    await poll(this.#clock, 1000, async () => !(await this.#systemd.exists(LOCK_UNIT)));
    // An agent that is gone for good would otherwise delay every shutdown by logind's whole limit.
    // The deputy hands its lock on to a pod.
    const copy = isPodOrDeputy() ? `${KEEP_COPY}\n` : "";
    const hold = `${copy}while sleep ${LOCK_EXPIRY_SECONDS} && rm ${SIGN_OF_LIFE_FILE}\ndo :\ndone`;
    const inhibit = `exec systemd-inhibit --what=shutdown --mode=delay --who=${WHO} --why="Stopping the pods in order" sh -c '${hold}'`;
    await this.#systemd.startTransient(LOCK_UNIT, {
      ...shellService(`Shutdown lock of ${WHO}`, inhibit),
      OOMScoreAdjust: ["i", LAST_FOR_THE_OOM_KILLER],
    });
    if (!(await poll(this.#clock, 3000, () => this.#view.isLocked()))) {
      throw new Error(`logind did not grant the lock; see journalctl -u ${LOCK_UNIT}`);
    }
  }

  unlock(): Promise<void> {
    this.#holder = undefined;
    return this.#systemd.stop(LOCK_UNIT);
  }
}
