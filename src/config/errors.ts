import { NOTIFY_KEYS, suggestKey } from "./keys.ts";

/** Wrong usage or configuration: the program exits 2 with this message. */
export class ConfigError extends Error {
  override name = "ConfigError";
}

export type KeyPath = readonly PropertyKey[];

/** A fault at one key of the configuration. The reader of the file adds the file's name and the line. */
export class KeyError extends Error {
  readonly path: KeyPath;

  constructor(path: KeyPath, problem: string) {
    super(problem);
    this.path = path;
  }
}

/**
 * Text from the file, made fit for a message. It ends at the first gap, because YAML folds further lines into a key or
 * value with a space, and those lines may hold a token. It also ends with the scheme of an address, which may be a
 * notice's in the wrong place.
 */
export function excerpt(text: string): string {
  const start = /^ *\S{0,80}/.exec(text.slice(0, 100))?.[0].replace(/(\/\/|https?:\/*).*/i, "$1") ?? "";
  return JSON.stringify(start).slice(1, -1) + (start === text ? "" : " ...");
}

/** Below notify it ends before a key that is nothing like a known one, since that may be a part of the address. */
export function formatPath(path: KeyPath): string {
  const end = path.findIndex(
    (part, index) =>
      typeof part === "string" && path.slice(0, index).includes("notify") && !suggestKey(part, NOTIFY_KEYS),
  );
  return path
    .slice(0, end < 0 ? undefined : end)
    .map((part, index) => (typeof part === "number" ? `[${part}]` : `${index > 0 ? "." : ""}${excerpt(String(part))}`))
    .join("");
}

export function errorAt(file: string, line: number | undefined, path: KeyPath, problem: string): ConfigError {
  const place = line === undefined ? file : `${file}:${line}`;
  return new ConfigError([place, formatPath(path), problem].filter(Boolean).join(": "));
}
