import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildDeb } from "../../packaging/deb/build-deb.ts";
import { buildImage } from "../../packaging/image/build-image.ts";
import { kubernetesBinaries } from "./binaries.ts";
import { cacheDir } from "./cache.ts";
import { helmProgram } from "./helm.ts";
import { imageArchive } from "./images.ts";
import { removeCgroupsOnceEmpty, spawnInNamespaces } from "./namespaces.ts";
import { fetchOperatorTools } from "./operator-tools.ts";
import { describeMissing, installHostTools, missingPrerequisites } from "./prerequisites.ts";
import { nodeRootfs } from "./rootfs.ts";
import { run } from "./shell.ts";

const runsDir = join(cacheDir, "runs");

async function removeRun(id) {
  await removeCgroupsOnceEmpty(id);
  rmSync(join(runsDir, id), { recursive: true, force: true });
}

/** A launcher that was killed takes its processes along, but cannot remove its files and cgroups. */
async function removeAbandonedRuns() {
  for (const id of readdirSync(runsDir)) {
    if (id === String(process.pid) || !existsSync(`/proc/${id}`)) await removeRun(id);
  }
}

/** The same package for about half the cost of each installation. */
async function uncompressed(deb, dir) {
  const [files, plain] = [join(dir, "unpacked"), join(dir, "plain.deb")];
  await run("dpkg-deb", ["--raw-extract", deb, files]);
  await run("dpkg-deb", ["-Znone", "--build", files, plain]);
  return plain;
}

/** Fills the cache with the two parts that take longest. It needs the host's tools. */
export async function fetchLabParts(progress) {
  return { binaries: await kubernetesBinaries(progress), rootfs: await nodeRootfs(progress) };
}

/** Fetches and builds what labs need, and hands it to `launch`. Returns the exit status of the launched process. */
export async function withLabParts(launch, progress, { withChart = false, withOperatorTools = false } = {}) {
  await installHostTools(progress);
  const { binaries, rootfs } = await fetchLabParts(progress);
  const images = await imageArchive(rootfs);
  const operatorTools = withOperatorTools ? await fetchOperatorTools(rootfs, progress) : undefined;

  const id = String(process.pid);
  const dir = join(runsDir, id);
  mkdirSync(runsDir, { recursive: true });
  await removeAbandonedRuns();
  mkdirSync(dir, { mode: 0o700 });
  try {
    progress("Building the package");
    const deb = await buildDeb({ outDir: dir });
    const plainDeb = await uncompressed(deb, dir);
    const chart = withChart && { helm: await helmProgram(progress), image: await buildImage({ outDir: dir }) };
    const child = launch({ id, dir, binaries, rootfs, images, deb, plainDeb, operatorTools, ...chart });
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => child.kill("SIGKILL"));
    const [status] = await once(child, "exit");
    return status ?? 1;
  } finally {
    await removeRun(id);
  }
}

/** Runs a TypeScript program in a lab's namespaces, or says what this machine lacks. Returns the exit status. */
export async function runInLab(scriptUrl, progress, { args = [], withChart = false } = {}) {
  const missing = await missingPrerequisites();
  if (missing.length > 0) {
    console.error(describeMissing(missing));
    return 1;
  }
  const command = [process.execPath, "--import", "tsx", fileURLToPath(scriptUrl), ...args];
  return withLabParts((lab) => spawnInNamespaces(lab, command), progress, { withChart });
}
