/** A lab reaches no mirror, so what a file of this folder needs is fetched beforehand, and only if that file runs. */
import { join, normalize } from "node:path";
import { debian11Rootfs, debian13Rootfs, debianTestingRootfs } from "../lab/debian-hosts.ts";
import { fetchLabParts } from "../lab/enter.ts";
import { fetchKubeadmParts } from "../lab/kubeadm-images.ts";
import { packagesForNode } from "../lab/operator-tools.ts";
import { installHostTools } from "../lab/prerequisites.ts";
import { machineParts } from "../lab/qemu-disk.ts";

/**
 * A file's name → a function of `progress` and the usual `{ binaries, rootfs }`. What it gives, which must be plain
 * data, is laid over the lab's parts, and so becomes `node.lab`. A file with no entry has the usual node.
 */
const PARTS = {
  "debian-11": async (progress) => ({ rootfs: await debian11Rootfs(progress) }),
  "debian-13": async (progress) => ({ rootfs: await debian13Rootfs(progress) }),
  "debian-testing": async (progress) => ({ rootfs: await debianTestingRootfs(progress), needsCgroupV2: true }),
  "shutdown-commands": async (progress) => ({ rootfs: await debianTestingRootfs(progress), needsCgroupV2: true }),
  "block-locks": async (progress) => {
    const rootfs = await debian13Rootfs(progress);
    return { rootfs, polkit: await packagesForNode(rootfs, ["polkitd"], progress) };
  },
  kubeadm: fetchKubeadmParts,
  "kubeadm-control-plane": fetchKubeadmParts,
  qemu: (progress) => machineParts(progress, process.env.KSA_LAB_SUITE || "trixie"),
};

/** These differ from the usual node only in their parts, so any real-node file can run on them. */
export const PLAIN_HOSTS = Object.keys(PARTS).filter((name) => name.startsWith("debian-"));

async function usualParts(progress) {
  await installHostTools(progress);
  return fetchLabParts(progress);
}

export const fetchPartsOf = async (name, progress) => PARTS[name](progress, await usualParts(progress));

const fileOf = (name) => join(import.meta.dirname, `${name}.test.ts`).toLowerCase();

/** `filters` choose files as they do for Vitest. */
export async function fetchHostParts(filters, progress) {
  const usual = await usualParts(progress);
  const isChosen = (name) =>
    filters.length === 0 || filters.some((filter) => fileOf(name).includes(normalize(filter).toLowerCase()));
  const parts = {};
  for (const name of Object.keys(PARTS).filter(isChosen)) parts[name] = await PARTS[name](progress, usual);
  return parts;
}
