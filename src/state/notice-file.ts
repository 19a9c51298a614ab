import { rmSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import pLimit from "p-limit";
import { replaceFile, writeAtomically } from "../base/atomic-file.ts";
import { FORMAT_VERSION } from "../model/formats.ts";
import { type KeptNotices, noticesFile } from "../model/notice.ts";
import { readStored } from "./stored-file.ts";

const NAME = "notices.json";

/**
 * Kept twice: on disk for the next boot, and in memory for the next process, which must not repeat a notice because the
 * disk is slow or full. It does not queue with the state folder's other writes, so it holds up no record or report.
 */
export class NoticeFile {
  readonly #inMemory: string;
  readonly #onDisk: string;
  readonly #inOrder = pLimit(1);

  constructor(runDir: string, stateDir: string) {
    this.#inMemory = join(runDir, NAME);
    this.#onDisk = join(stateDir, NAME);
  }

  async read(): Promise<KeptNotices | undefined> {
    return (await readStored(this.#inMemory, noticesFile)) ?? readStored(this.#onDisk, noticesFile);
  }

  /** The copy in memory is written at once; the promise is the disk's. */
  async write(kept: KeptNotices): Promise<void> {
    const text = `${JSON.stringify({ formatVersion: FORMAT_VERSION, ...kept })}\n`;
    try {
      replaceFile(this.#inMemory, text);
    } catch {
      // An older copy would hide the disk's.
      rmSync(this.#inMemory, { force: true });
    }
    await this.#inOrder(() => writeAtomically(this.#onDisk, text, 0o600));
  }

  async remove(): Promise<void> {
    rmSync(this.#inMemory, { force: true });
    await this.#inOrder(() => rm(this.#onDisk, { force: true }));
  }
}
