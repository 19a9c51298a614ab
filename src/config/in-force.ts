import { existsSync, renameSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { replaceFile } from "../base/atomic-file.ts";
import { loadSettings, type Overrides } from "./load.ts";
import type { Settings } from "./settings.ts";
import { toFileForm } from "./show.ts";

/** A process sets its connections up from these once. */
const STARTUP_KEYS = [
  ...["observeOnly", "listen"],
  ...["nodeName", "kubeconfig", "kubeletUnit", "kubeletRootDir", "runtimeEndpoint"],
];

export interface Change {
  /** The keys that differ. */
  readonly changed: readonly string[];
  /** One of them takes a new process. */
  readonly restarts: boolean;
}

export function changeBetween(before: Settings, after: Settings): Change {
  const [old, next] = [toFileForm(before), toFileForm(after)];
  const changed = Object.keys(next).filter((key) => !isDeepStrictEqual(old[key], next[key]));
  return { changed, restarts: changed.some((key) => STARTUP_KEYS.includes(key)) };
}

/**
 * The settings that an agent runs with, on file. Someone may have broken the configuration
 * since, and the successor of an agent that crashed, perhaps in mid-shutdown, must still be able to start.
 */
export class SettingsInForce {
  readonly #file: string;

  constructor(file: string) {
    this.#file = file;
  }

  save(settings: Settings): void {
    replaceFile(this.#file, JSON.stringify(toFileForm(settings)));
  }

  /** Undefined unless the last agent crashed. */
  inherit(overrides: Overrides): Settings | undefined {
    return readIfThere(this.#file, overrides);
  }

  /** Those of this boot's last agent, however it ended. */
  last(overrides: Overrides): Settings | undefined {
    return this.inherit(overrides) ?? readIfThere(`${this.#file}.last`, overrides);
  }

  /** For an exit in order. */
  retire(): void {
    if (existsSync(this.#file)) renameSync(this.#file, `${this.#file}.last`);
  }
}

function readIfThere(config: string, overrides: Overrides): Settings | undefined {
  return existsSync(config) ? loadSettings({ ...overrides, config }).settings : undefined;
}
