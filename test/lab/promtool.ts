import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { cached } from "./cache.ts";
import { attempt, findProgram, run } from "./shell.ts";

/** Says what is needed if there is no promtool and none can be fetched. */
export function missingPromtool() {
  if (findProgram("promtool") || (findProgram("apt-get") && process.getuid() === 0)) return undefined;
  return "promtool on PATH, or root on Debian or Ubuntu to fetch it";
}

/** From PATH, else from the distribution's package. That is only unpacked: installing it would start a server. */
export async function promtool() {
  const given = findProgram("promtool");
  if (given) return given;
  const missing = missingPromtool();
  if (missing) throw new Error(`The alert rules cannot be checked without ${missing}`);

  const unpacked = await cached("promtool", [process.arch], async (folder) => {
    mkdirSync(folder);
    await attempt("apt-get", ["update"]);
    // Newer releases have split it off.
    const alone = await attempt("apt-get", ["download", "promtool"], { cwd: folder });
    if (alone.status !== 0) await run("apt-get", ["download", "prometheus"], { cwd: folder });
    const deb = join(folder, readdirSync(folder)[0]);
    await run("dpkg-deb", ["--extract", deb, folder]);
    rmSync(deb);
  });
  return join(unpacked, "usr/bin/promtool");
}
