import { renameSync, rmSync, writeFileSync } from "node:fs";
import { mkdir, open, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";

/** After a power cut the file is either the old one or the new one, whole. Calls for one path must not overlap. */
export async function writeAtomically(path: string, content: string, mode: number): Promise<void> {
  const draft = `${path}.tmp`;
  await mkdir(dirname(path), { recursive: true });
  const file = await open(draft, "w", mode);
  try {
    await file.writeFile(content);
    await file.sync();
  } catch (error) {
    await rm(draft, { force: true }).catch(() => undefined);
    throw error;
  } finally {
    await file.close();
  }
  await rename(draft, path);
  const folder = await open(dirname(path), "r");
  await folder.sync().finally(() => folder.close());
}

/**
 * For a file on tmpfs that is only root's. A reader sees the old content or the new, even with several processes writing. It does without
 * the thread pool, which a hung disk can fill.
 */
export function replaceFile(path: string, content: string): void {
  const draft = `${path}.${process.pid}.tmp`;
  try {
    writeFileSync(draft, content, { mode: 0o600 });
    renameSync(draft, path);
  } catch (error) {
    rmSync(draft, { force: true });
    throw error;
  }
}
