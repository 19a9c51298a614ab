import pLimit from "p-limit";
import { warnOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { ConfigError } from "../config/errors.ts";
import { type Change, changeBetween, SettingsInForce } from "../config/in-force.ts";
import { loadSettings, type Overrides } from "../config/load.ts";
import type { Settings } from "../config/settings.ts";

/** What takes the new settings on. It throws to refuse them. */
export interface Reloadable {
  /** Whether they suit this host. */
  vet(settings: Settings): Promise<unknown>;
  /** Must take them on, or throw, before it first waits. */
  apply(settings: Settings): Promise<void>;
  restart(): void;
}

/** The running agent's settings, through reloads and crashes. */
export class Configuration {
  readonly #overrides: Overrides;
  readonly #log: Log;
  readonly #inForce: SettingsInForce;
  readonly #inOrder = pLimit(1);
  #settings: Settings;
  #source = "defaults";
  #fault: ConfigError | undefined;

  /** Throws a ConfigError if the file is wrong and no crashed agent has left its settings in `inForceFile`. */
  constructor(overrides: Overrides, inForceFile: string, log: Log) {
    this.#overrides = overrides;
    this.#log = log;
    this.#inForce = new SettingsInForce(inForceFile);
    try {
      const { settings, file } = loadSettings(overrides);
      this.#settings = settings;
      this.#source = file ?? "defaults";
    } catch (error) {
      this.#settings = this.fallBack(error);
    }
  }

  get settings(): Settings {
    return this.#settings;
  }

  get source(): string {
    return this.#source;
  }

  /** What is wrong with the file, if the settings were inherited. */
  get fault(): ConfigError | undefined {
    return this.#fault;
  }

  /** Answers a ConfigError with the settings of an agent that crashed. Throws it again if there are none, or these were they. */
  fallBack(error: unknown): Settings {
    const inherited = error instanceof ConfigError && !this.#fault && this.#inForce.inherit(this.#overrides);
    if (!inherited) throw error;
    warnOf(this.#log, "The configuration is wrong, so the one in force before the crash stays")(error);
    this.#fault = error;
    this.#source = "inherited";
    return (this.#settings = inherited);
  }

  /** Only for the process that has claimed the node, as is `close`. */
  commit(): void {
    try {
      this.#inForce.save(this.#settings);
    } catch (error) {
      warnOf(this.#log, "The settings were not saved for a successor")(error);
    }
  }

  close(): void {
    this.#inForce.retire();
  }

  /** If it throws, nothing has changed. */
  reload(agent: Reloadable): Promise<Change> {
    return this.#inOrder(() => this.#reload(agent));
  }

  async #reload(agent: Reloadable): Promise<Change> {
    try {
      const { settings } = loadSettings(this.#overrides);
      await agent.vet(settings);
      const change = changeBetween(this.#settings, settings);
      if (change.restarts) agent.restart();
      else if (change.changed.length > 0) await agent.apply(settings);
      if (!change.restarts) this.#settings = settings;
      this.commit();
      this.#log.info({ changed: change.changed.join() || "nothing", restarts: change.restarts }, "Reloaded");
      return change;
    } catch (error) {
      warnOf(this.#log, "Not reloaded; the configuration in force stays")(error);
      throw error;
    }
  }
}
