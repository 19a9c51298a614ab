import { readdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import pLimit from "p-limit";
import type * as z from "zod";
import type { Pod } from "../plan/pod.ts";
import type { Report } from "../report/report.ts";
import type { Store } from "../shutdown/ports.ts";
import { writeAtomically } from "./atomic-file.ts";
import { FORMAT_VERSION, podsFile, shutdownFile, type ShutdownRecord } from "./formats.ts";

const KEPT_REPORTS = 20;

/** The state folder. Writes land in the order of their calls. */
export class FileStore implements Store {
  readonly #dir: string;
  readonly #inOrder = pLimit(1);

  constructor(dir: string) {
    this.#dir = dir;
  }

  readShutdown(): Promise<ShutdownRecord | undefined> {
    return this.#read("shutdown.json", shutdownFile);
  }

  writeShutdown(record: ShutdownRecord): Promise<void> {
    return this.#write("shutdown.json", record);
  }

  clearShutdown(): Promise<void> {
    return this.#inOrder(() => rm(join(this.#dir, "shutdown.json"), { force: true }));
  }

  /** Pods that were saved under another node name are not this node's. */
  async readPods(node: string): Promise<Pod[]> {
    const saved = await this.#read("pods.json", podsFile);
    return saved?.node === node ? saved.pods : [];
  }

  writePods(node: string, pods: readonly Pod[]): Promise<void> {
    return this.#write("pods.json", { node, pods });
  }

  async writeReport(report: Report): Promise<void> {
    const name = `${report.startedAt.replace(/[-:.]/g, "")}.json`;
    await this.#write(join("reports", name), report, 2);
    const folder = join(this.#dir, "reports");
    // The new one is spared by name, as it sorts first if the clock was wrong.
    const others = (await readdir(folder)).filter((file) => /^\d{8}T\d{9}Z\.json$/.test(file) && file !== name);
    await Promise.all(
      others
        .sort()
        .slice(0, 1 - KEPT_REPORTS)
        .map((file) => rm(join(folder, file))),
    );
  }

  #write(name: string, content: object, indent?: number): Promise<void> {
    const text = `${JSON.stringify({ formatVersion: FORMAT_VERSION, ...content }, undefined, indent)}\n`;
    return this.#inOrder(() => writeAtomically(join(this.#dir, name), text, 0o600));
  }

  async #read<T>(name: string, schema: z.ZodType<T>): Promise<T | undefined> {
    const path = join(this.#dir, name);
    let content: { formatVersion?: unknown } | null;
    try {
      content = JSON.parse(await readFile(path, "utf8")) as typeof content;
    } catch (cause) {
      if ((cause as NodeJS.ErrnoException).code === "ENOENT") return undefined;
      throw new Error(`${path} is damaged or unreadable`, { cause });
    }
    if (content?.formatVersion !== FORMAT_VERSION) {
      throw new Error(
        `${path} has format ${String(content?.formatVersion)}, and this version reads format ${FORMAT_VERSION}`,
      );
    }
    const result = schema.safeParse(content);
    if (!result.success) throw new Error(`${path} is damaged at ${result.error.issues[0]?.path.join(".")}`);
    return result.data;
  }
}
