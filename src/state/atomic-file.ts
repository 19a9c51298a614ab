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
