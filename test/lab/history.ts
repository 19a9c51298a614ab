/** Earlier versions of the agent, built from the repository's history. */
import { copyFileSync, mkdirSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../packaging/bundle.ts";
import { cached } from "./cache.ts";
import { run } from "./shell.ts";

export const RELEASE_0_2_0 = "30434af";

/** With today's libraries, since a lab has no network. */
async function buildOf(commit, kind) {
  const folder = await cached("release", [commit, process.version, kind], async (outDir) => {
    const [source, archive] = [join(outDir, "source"), join(outDir, "source/source.tar")];
    mkdirSync(source, { recursive: true });
    await run("git", ["archive", `--output=${archive}`, commit], { cwd: ROOT }).catch((cause) => {
      throw new Error(`This checkout lacks commit ${commit}; run git fetch --unshallow`, { cause });
    });
    await run("tar", ["--extract", `--file=${archive}`], { cwd: source });
    symlinkSync(join(ROOT, "node_modules"), join(source, "node_modules"));
    await run(process.execPath, ["--import", "tsx", `scripts/package-${kind}.ts`], { cwd: source });
    const built = readdirSync(join(source, "dist")).find((name) => /\.(deb|tar)$/.test(name));
    copyFileSync(join(source, "dist", built), join(outDir, built));
    rmSync(source, { recursive: true });
  });
  return join(folder, readdirSync(folder)[0]);
}

/** Settles what `installAgent` installs on the node: the package of `commit`, or without one, the working tree's. */
export async function providePackage(node, commit?) {
  copyFileSync(commit ? await buildOf(commit, "deb") : node.lab.deb, join(node.root, "opt/agent.deb"));
}

/** Gives a node that has the working tree's image that of `commit` too, with the commit as its tag. */
export async function provideImage(node, commit) {
  copyFileSync(await buildOf(commit, "image"), join(node.root, "opt/earlier.oci.tar"));
  await node.sh(`
    export CONTAINERD_NAMESPACE=k8s.io
    name=$(ctr images import /opt/earlier.oci.tar | grep -o 'localhost/[^ ]*' | head -n 1)
    ctr images tag --force "$name" localhost/kubelet-shutdown-agent:${commit}
    ctr images import /opt/agent.oci.tar`);
}
