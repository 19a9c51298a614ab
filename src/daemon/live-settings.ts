import pLimit from "p-limit";
import { warnOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import {
  DEPUTY_CONFIG_FILE,
  DEPUTY_SETTINGS_FILE,
  LAST_GOOD_SETTINGS_FILE,
  POD_LAST_GOOD_SETTINGS_FILE,
  SETTINGS_FILE,
} from "../base/paths.ts";
import { ConfigError } from "../config/errors.ts";
import { type Change, changeBetween, SettingsInForce } from "../config/in-force.ts";
import { type LoadedSettings, loadSettings, type Overrides } from "../config/load.ts";
import { RefusedInAnnotation } from "../config/pod-spec.ts";
import type { Settings } from "../config/settings.ts";
import { isDeputy } from "../host/deputy.ts";
import { ownPod, POD_SETTINGS_FILE } from "../host/own-pod.ts";

const INHERITED = "inherited";

/** What takes the new settings on. It throws to refuse them. */
export interface Reloadable {
  /** Whether they suit this host. */
  vet(settings: Settings): Promise<unknown>;
  /** Must take them on, or throw, before it first waits. */
  apply(settings: Settings): Promise<void>;
  restart(): void;
}

/** Each form of the agent has files of its own. */
export function settingsInForce(): SettingsInForce {
  if (isDeputy()) return new SettingsInForce(DEPUTY_SETTINGS_FILE, DEPUTY_CONFIG_FILE);
  return ownPod()
    ? new SettingsInForce(POD_SETTINGS_FILE, POD_LAST_GOOD_SETTINGS_FILE)
    : new SettingsInForce(SETTINGS_FILE, LAST_GOOD_SETTINGS_FILE);
}

/** The running agent's settings, through reloads, crashes and boots. */
export class Configuration {
  readonly #overrides: Overrides;
  readonly #log: Log;
  readonly #inForce: SettingsInForce;
  readonly #inOrder = pLimit(1);
  #settings: Settings;
  #source = "defaults";
  #fault: ConfigError | undefined;

  /** Throws a ConfigError if the file is wrong and no earlier agent has left its settings. */
  constructor(overrides: Overrides, inForce: SettingsInForce, log: Log) {
    this.#overrides = overrides;
    this.#log = log;
    this.#inForce = inForce;
    try {
      const { settings, file } = this.#load();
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

  /** What was wrong with the file when it was last read. */
  get fault(): ConfigError | undefined {
    return this.#fault;
  }

  /** Answers a ConfigError with the last good settings, or a pod's without its refused keys. Throws if there are none, or these were they. */
  fallBack(error: unknown): Settings {
    if (!(error instanceof ConfigError)) throw error;
    if (this.#source === INHERITED) throw this.#fault ?? error;
    const inherited =
      this.#inForce.lastGood(this.#overrides) ?? (error instanceof RefusedInAnnotation ? error.rest : undefined);
    if (!inherited) throw error;
    this.#log.error({ error: error.message }, "The configuration is wrong, so the last good settings stand in");
    this.#fault = error;
    this.#source = INHERITED;
    return (this.#settings = inherited);
  }

  /** Only for the process that has claimed the node. Never rejects. */
  commit(): Promise<void> {
    return this.#inForce
      .save(this.#settings)
      .catch(
        warnOf(
          this.#log,
          "Could not save a copy of the settings, so a restart with a wrong configuration cannot fall back on them",
        ),
      );
  }

  /** If it throws, the settings have not changed. */
  reload(agent: Reloadable): Promise<Change> {
    return this.#inOrder(() => this.#reload(agent));
  }

  #load(): LoadedSettings {
    const loaded = loadSettings(this.#overrides);
    for (const warning of loaded.warnings) this.#log.warn({}, warning);
    return loaded;
  }

  async #reload(agent: Reloadable): Promise<Change> {
    try {
      const { settings } = this.#load();
      await agent.vet(settings);
      const change = changeBetween(this.#settings, settings);
      if (change.restarts) agent.restart();
      else if (change.changed.length > 0) await agent.apply(settings);
      if (!change.restarts) this.#settings = settings;
      this.#fault = undefined;
      void this.commit();
      this.#log.info({ changed: change.changed.join() || "nothing", restarts: change.restarts }, "Reloaded");
      return change;
    } catch (error) {
      if (error instanceof ConfigError) this.#fault = error;
      warnOf(this.#log, "The configuration was not reloaded; the agent goes on with the settings that it had")(error);
      throw error;
    }
  }
}
