/** Other people's tools that the recipes are tried with. A lab reaches no mirror, so they are fetched beforehand. */
import { cpSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fromCondaForge } from "./binaries.ts";
import { cached } from "./cache.ts";
import { run } from "./shell.ts";

/** A folder with the packages, and with those that they need and a node lacks. */
export function packagesForNode(rootfs, names, progress) {
  return cached("packages", { rootfs, names }, async (folder) => {
    progress(`Fetching ${names.join(", ")} for the nodes (once)`);
    for (const part of ["lists", "archives"]) mkdirSync(join(folder, part, "partial"), { recursive: true });
    const options = Object.entries({
      "Dir::Etc::sourcelist": join(rootfs, "etc/apt/sources.list"),
      "Dir::Etc::sourceparts": join(rootfs, "etc/apt/sources.list.d"),
      "Dir::State::status": join(rootfs, "var/lib/dpkg/status"),
      "Dir::State::lists": join(folder, "lists"),
      "Dir::Cache": folder,
    }).flatMap(([key, value]) => ["-o", `${key}=${value}`]);
    await run("apt-get", [...options, "update"]);
    await run("apt-get", [...options, "install", "--download-only", "--yes", "--no-install-recommends", ...names]);
    rmSync(join(folder, "lists"), { recursive: true });
  });
}

/** conda-forge would pick its newest, on which an older Ansible breaks. */
const PYTHON = "python=3.12";

export async function fetchOperatorTools(rootfs, progress) {
  const version = process.env.KSA_LAB_ANSIBLE || "2.19.3";
  return {
    ansible: await fromCondaForge("ansible", [`ansible-core=${version}`, PYTHON, "openssh"], progress),
    sshServer: await packagesForNode(rootfs, ["openssh-server", "python3", "sudo"], progress),
    unattendedUpgrades: await packagesForNode(rootfs, ["unattended-upgrades"], progress),
  };
}

/** Takes one of those folders of packages. */
export async function installOn(node, packages) {
  cpSync(join(packages, "archives"), join(node.root, "opt/packages"), { recursive: true });
  await node.sh("apt-get install --yes --no-install-recommends /opt/packages/*.deb; rm -r /opt/packages");
}
