/**
 * logind's files, for an agent that looks at them every few seconds. In a pod each read of the host is a transient unit,
 * and a node's inotify instances are often used up. So the lock's holder, a shell on the host, keeps a copy of them.
 */
import { existsSync, lstatSync, readdirSync, readFileSync, rmSync, type Stats, statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { RUN_DIR } from "../base/paths.ts";
import { hostFiles, SYSTEMD_FOLDERS } from "./files.ts";
import type { HostScripts } from "./host-scripts.ts";
import type { ConfigFiles } from "./logind-config.ts";

const COPY_FILE = `${RUN_DIR}/logind-files`;
const COPY_INTERVAL_SECONDS = 10;
const STALE_MS = 3 * COPY_INTERVAL_SECONDS * 1000;

/** Prints each file under a line with its name, an empty one too. It fails for those that are not there. */
export function printCommand(folders = SYSTEMD_FOLDERS): string {
  const paths = folders.flatMap((folder) => [`${folder}/logind.conf`, `${folder}/logind.conf.d/*.conf`]);
  return `tail -v -n +1 ${paths.join(" ")} 2>/dev/null`;
}

/** A line for the script of the lock's holder. It has no quote, $ or semicolon. */
export const KEEP_COPY = `while ${printCommand()} >${COPY_FILE}\nsleep ${COPY_INTERVAL_SECONDS}\ndo :\ndone &`;

export function parseCopy(text: string): ConfigFiles {
  const [, ...parts] = text.split(/(?:^|\n)==> (\/.*\.conf) <==\n/);
  const texts = new Map(parts.flatMap((path, at) => (at % 2 === 0 ? [[path, parts[at + 1] ?? ""] as const] : [])));
  return {
    read: (path) => Promise.resolve(texts.get(path)),
    list: (folder) =>
      Promise.resolve([...texts.keys()].filter((path) => dirname(path) === folder).map((path) => basename(path))),
  };
}

/**
 * For an agent on the host. Through Node's threads, and with an error for each that is absent, looking at these small files
 * would cost an idle agent several times as much. A link takes that way all the same: it may lead to a mount that hangs.
 */
export const LOCAL_FILES: ConfigFiles = {
  read(path) {
    const entry = entryAt(path);
    return entry && !entry.isFile() ? hostFiles().read(path) : Promise.resolve(entry && readFileSync(path, "utf8"));
  },
  list(folder) {
    const entry = entryAt(folder);
    return entry && !entry.isDirectory() ? hostFiles().list(folder) : Promise.resolve(entry ? readdirSync(folder) : []);
  },
};

function entryAt(path: string): Stats | undefined {
  return existsSync(`${dirname(path)}/`) ? lstatSync(path, { throwIfNoEntry: false }) : undefined;
}

export class LogindFiles {
  readonly #source: ConfigFiles | Pick<HostScripts, "run">;
  readonly #copyFile: string;

  /** `source` is the host's files, or for a pod the way to ask for them. */
  constructor(source: ConfigFiles | Pick<HostScripts, "run">, copyFile = COPY_FILE) {
    this.#source = source;
    this.#copyFile = copyFile;
  }

  async now(): Promise<ConfigFiles> {
    if ("read" in this.#source) return this.#source;
    return parseCopy(await this.#source.run("read logind's files", `${printCommand()} || true`));
  }

  /** Seconds old, and perhaps cut short, so only a hint. The holder of an older agent's lock keeps no copy. */
  async lately(): Promise<ConfigFiles> {
    if ("read" in this.#source) return this.#source;
    const ageMs = Date.now() - (statSync(this.#copyFile, { throwIfNoEntry: false })?.mtimeMs ?? 0);
    return ageMs < STALE_MS ? parseCopy(readFileSync(this.#copyFile, "utf8")) : this.now();
  }

  forget(): void {
    rmSync(this.#copyFile, { force: true });
  }
}
