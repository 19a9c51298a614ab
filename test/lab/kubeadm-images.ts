/** The images that kubeadm's manifests name. A lab reaches no registry, so they are built from the real programs. */
import { copyFileSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { fromCondaForge } from "./binaries.ts";
import { cached } from "./cache.ts";
import { packImage } from "./images.ts";
import { aptSources } from "./rootfs.ts";
import { findProgram, run } from "./shell.ts";

export const REGISTRY = "lab.invalid";
/** kubeadm picks etcd's flags by this tag. Its probes need 3.5.11, which rules out conda-forge's and Debian 12's. */
export const ETCD = { suite: "trixie", tag: "3.5.16" };
export const COREDNS_VERSION = "1.8.4";

const IPTABLES = ["iptables", "ip6tables"].flatMap((name) => [name, `${name}-save`, `${name}-restore`]);

/** `program` is copied to /usr/local/bin, over what Debian's `packages` and their dependencies hold. */
async function image(name, tag, { program = "", packages = [], entrypoint = undefined }, progress) {
  const folder = await cached(`image-${name}`, { tag, program, packages, entrypoint, ETCD }, async (folder) => {
    progress(`Building the image of ${name} (once)`);
    const layer = join(folder, "layer");
    mkdirSync(layer, { recursive: true });
    if (packages.length > 0) {
      const { suite, sources } = await aptSources(ETCD.suite);
      const flags = ["--variant=extract", `--include=base-files,${packages.join()}`];
      await run("mmdebstrap", [...flags, suite, layer, ...sources], { timeout: 0 });
    }
    const bin = join(layer, "usr/local/bin");
    mkdirSync(bin, { recursive: true });
    if (program) copyFileSync(program, join(bin, name));
    // The package's scripts, which did not run, would have made these.
    for (const alias of packages.includes("iptables") ? IPTABLES : [])
      symlinkSync("/usr/sbin/xtables-nft-multi", join(bin, alias));
    await packImage(folder, [`${REGISTRY}/${name}:${tag}`], {
      Env: ["PATH=/usr/local/bin:/usr/sbin:/usr/bin"],
      Entrypoint: entrypoint,
    });
    for (const part of ["layer", "layer.tar"]) rmSync(join(folder, part), { recursive: true });
  });
  return join(folder, "images.tar");
}

/** kubeadm, its version, and the archives that each node needs and those that only the control plane does. */
export async function fetchKubeadmParts(progress, { binaries }) {
  const folder = dirname(binaries.kubelet);
  const [kubeadm, proxy] = ["kubeadm", "kube-proxy"].map((name) => findProgram(name, [folder]));
  if (!kubeadm || !proxy) throw new Error(`The kubeadm host needs kubeadm and kube-proxy in ${folder}, as its kubelet`);
  const version = (await run(kubeadm, ["version", "--output=short"])).trim();
  const coredns = join(await fromCondaForge("coredns", [`coredns=${COREDNS_VERSION}`], progress), "bin/coredns");

  const everyNode = [
    await image("kube-proxy", version, { program: proxy, packages: ["iptables"] }, progress),
    await image("coredns", COREDNS_VERSION, { program: coredns, entrypoint: ["coredns"] }, progress),
  ];
  const controlPlane = [await image("etcd", ETCD.tag, { packages: ["etcd-server"] }, progress)];
  for (const name of ["kube-apiserver", "kube-controller-manager", "kube-scheduler"])
    controlPlane.push(await image(name, version, { program: binaries[name], packages: ["libc6"] }, progress));
  return { kubeadm: { program: kubeadm, version, images: { everyNode, controlPlane } } };
}
