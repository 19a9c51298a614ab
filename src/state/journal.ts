import { appendFileSync, existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { warnOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { FORMAT_VERSION, type JournalEntry, journalEntry } from "../model/formats.ts";
import type { Journal } from "../model/ports.ts";

/**
 * One JSON object a line, in a file that belongs on tmpfs: the calls are synchronous, which only memory makes safe.
 * Each entry is one write, and begins with its line break, so that one which was cut short spoils no other.
 */
export class FileJournal implements Journal {
  readonly #path: string;
  readonly #log: Log;
  #failing = false;

  constructor(path: string, log: Log) {
    this.#path = path;
    this.#log = log;
  }

  read(): JournalEntry[] {
    let lines: string[] = [];
    try {
      lines = readFileSync(this.#path, "utf8").split("\n").filter(Boolean);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ENOENT") warnOf(this.#log, "The journal cannot be read")(error);
    }
    const entries = lines.flatMap((line) => parseEntry(line) ?? []);
    const damaged = lines.length - entries.length;
    if (damaged > 0) this.#log.warn({ file: this.#path, lines: damaged }, "Passed over damaged lines of the journal");
    return entries;
  }

  append(entry: JournalEntry): void {
    this.#attempt(() => {
      if (!existsSync(this.#path)) mkdirSync(dirname(this.#path), { recursive: true, mode: 0o700 });
      appendFileSync(this.#path, `\n${JSON.stringify({ formatVersion: FORMAT_VERSION, ...entry })}`, { mode: 0o600 });
    });
  }

  clear(): void {
    this.#attempt(() => rmSync(this.#path, { force: true }));
  }

  #attempt(write: () => void): void {
    try {
      write();
      this.#failing = false;
    } catch (error) {
      if (!this.#failing) warnOf(this.#log, "The journal cannot be written; after a crash a hook may run twice")(error);
      this.#failing = true;
    }
  }
}

function parseEntry(line: string): JournalEntry | undefined {
  try {
    const content = JSON.parse(line) as { formatVersion?: unknown };
    return content.formatVersion === FORMAT_VERSION ? journalEntry.parse(content) : undefined;
  } catch {
    return undefined;
  }
}
