/** The agent's drop-in for logind's InhibitDelayMaxSec. It makes no limit lower that logind can use. */
import { isDeepStrictEqual } from "node:util";
import { type Clock, poll } from "../base/clock.ts";
import type { HostAccess } from "./access.ts";
import {
  type ConfigFiles,
  DEFAULT_LIMIT_MS,
  ENDLESS_MS,
  hiddenLimit,
  isUnusable,
  LIMIT_DROP_IN,
  type LimitSetting,
  type LogindConfig,
  LONGEST_LIMIT_MS,
  outranksAll,
  readLogindConfig,
} from "./logind-config.ts";
import type { LogindFiles } from "./logind-files.ts";
import { SIGHUP, type Systemd } from "./systemd.ts";

const LOGIND_UNIT = "systemd-logind.service";
const RELOAD_PATIENCE_MS = 1000;

export interface LimitSite {
  readonly systemd: Pick<Systemd, "kill" | "version">;
  readonly host: Pick<HostAccess, "files" | "write" | "remove">;
  readonly files: Pick<LogindFiles, "now" | "lately" | "forget">;
  readonly clock: Clock;
  /** The one in force. */
  limitMs(): Promise<number>;
}

export class LogindLimit {
  readonly #site: LimitSite;
  #version: number | undefined;
  /** A limit that logind did not take from its file, as it cannot follow a link into /home, say. */
  #unheeded: LimitSetting | undefined;
  /** The drop-in has changed, and logind has yet to be told. */
  #owesReload = false;

  constructor(site: LimitSite) {
    this.#site = site;
  }

  /**
   * Returns the limit in force afterwards. logind reloads only when its files give more than that, so the limit never
   * dips: they are read here, and never tried out.
   */
  async raise(wantedMs: number): Promise<number> {
    const { host, files, systemd, clock } = this.#site;
    const config = await this.#parse(await files.now());
    const { own, others, systemdVersion } = config;
    const usable = (ms: number): number => (isUnusable(ms, systemdVersion) ? 0 : ms);
    const inForceMs = async (): Promise<number> => usable(await this.#site.limitMs());
    const [ownMs, othersMs] = [own?.ms ?? 0, others?.ms ?? DEFAULT_LIMIT_MS];
    const wins = outranksAll(config);
    const othersServe = wins && usable(othersMs) > ownMs && othersMs >= wantedMs;
    const neededMs = Math.max(
      ownMs,
      Math.ceil(wantedMs / 1000) * 1000,
      isUnusable(othersMs, systemdVersion) ? LONGEST_LIMIT_MS : 0,
    );

    this.#owesReload = true;
    if (othersServe && own) await host.remove(LIMIT_DROP_IN);
    if (!othersServe && neededMs > ownMs) await host.write(LIMIT_DROP_IN, dropInFor(neededMs));
    const onDiskMs = Math.min(wins && !othersServe ? neededMs : usable(othersMs), ENDLESS_MS);
    if (onDiskMs > (await inForceMs())) {
      await systemd.kill(LOGIND_UNIT, SIGHUP);
      const isTaken = await poll(clock, RELOAD_PATIENCE_MS, async () => (await inForceMs()) >= onDiskMs);
      if (!isTaken && othersServe && others) {
        this.#unheeded = others;
        return this.raise(neededMs);
      }
    }
    this.#owesReload = false;
    return this.#site.limitMs();
  }

  async canUse(limitMs: number): Promise<boolean> {
    return limitMs < ENDLESS_MS || !isUnusable(limitMs, await this.#systemdVersion());
  }

  /** Gives way to a higher limit that the drop-in hides, and returns its file. Otherwise it asks nothing of the host. */
  async uncover(): Promise<string | undefined> {
    const hidden = hiddenLimit(await this.#parse(await this.#site.files.lately()));
    if (!hidden && !this.#owesReload) return undefined;
    const limitMs = await this.raise(0);
    return hidden && limitMs >= Math.min(hidden.ms, ENDLESS_MS) ? hidden.file : undefined;
  }

  async restore(): Promise<void> {
    const { host, files, systemd } = this.#site;
    files.forget();
    if ((await host.files.read(LIMIT_DROP_IN)) === undefined) return;
    await host.remove(LIMIT_DROP_IN);
    await systemd.kill(LOGIND_UNIT, SIGHUP);
  }

  async #systemdVersion(): Promise<number> {
    return (this.#version ??= await this.#site.systemd.version());
  }

  async #parse(files: ConfigFiles): Promise<LogindConfig> {
    const config = await readLogindConfig(files, await this.#systemdVersion());
    return isDeepStrictEqual(config.others, this.#unheeded) ? { ...config, others: undefined } : config;
  }
}

function dropInFor(ms: number): string {
  return `# Written by kubelet-shutdown-agent.\n[Login]\nInhibitDelayMaxSec=${ms / 1000}\n`;
}
