import { createHash } from "node:crypto";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";

export const cacheDir = resolve(process.env.KSA_LAB_CACHE || "/var/cache/kubelet-shutdown-agent-lab");

/** Returns a folder that `build` has filled for this recipe. A build that was cut short is begun again. */
export async function cached(name, recipe, build) {
  const digest = createHash("sha256").update(JSON.stringify(recipe)).digest("hex").slice(0, 12);
  const folder = join(cacheDir, `${name}-${digest}`);
  const stamp = `${folder}.complete`;
  if (existsSync(stamp) && existsSync(folder)) return folder;
  mkdirSync(cacheDir, { recursive: true });
  rmSync(stamp, { force: true });
  rmSync(folder, { recursive: true, force: true });
  await build(folder);
  writeFileSync(stamp, "");
  return folder;
}
