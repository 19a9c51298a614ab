import { readFileSync } from "node:fs";
import { cached } from "./cache.ts";
import { run } from "./shell.ts";

const PACKAGES = [
  ...["systemd", "systemd-sysv", "dbus", "procps"],
  ...["containerd", "runc", "containernetworking-plugins", "iptables", "iproute2", "busybox-static"],
  ...["nut-server", "nut-client"],
];

/** The wanted release, else the host's own, from the sources that the host's apt is set up with. */
export async function aptSources(wanted) {
  const hostSuite = /^VERSION_CODENAME="?(\w+)/m.exec(readFileSync("/etc/os-release", "utf8"))?.[1];
  const suite = wanted || hostSuite;
  const format = "$(IDENTIFIER) $(REPO_URI) $(RELEASE) $(COMPONENT)";
  const targets = (await run("apt-get", ["indextargets", "--no-release-info", "--format", format]))
    .split("\n")
    .map((line) => line.split(" "))
    .filter(([kind, , , component]) => kind === "Packages" && ["main", "universe"].includes(component));
  const sources = targets
    .filter(([, , release]) => release === hostSuite || release === `${hostSuite}-updates`)
    .map(([, uri, release, component]) => `deb ${uri} ${release.replace(hostSuite, suite)} ${component}`);
  const mirror = process.env.KSA_LAB_MIRROR;
  if (!mirror && sources.length === 0) {
    throw new Error(`apt has no source for ${hostSuite}; set KSA_LAB_MIRROR to a mirror of ${suite}`);
  }
  return { suite, sources: mirror ? [mirror] : [...new Set(sources)] };
}

/** mmdebstrap ignores the host's apt settings. This one says whether the host's mirror may lag, and so goes with it. */
async function mirrorFlags() {
  const setting = (await run("apt-config", ["dump", "Acquire::Check-Valid-Until"])).trim();
  return setting ? [`--aptopt=${setting}`] : [];
}

/** Debian 11's installer merges /usr, and mmdebstrap does so only for later releases. */
const FLAGS_OF = { bullseye: ["--setup-hook=/usr/share/mmdebstrap/hooks/merged-usr/setup00.sh"] };

/** The file system that a node starts as a copy of, with the usual packages but for `add` and `drop`. */
export async function nodeRootfs(progress, { suite: wanted = process.env.KSA_LAB_SUITE, add = [], drop = [] } = {}) {
  const { suite, sources } = await aptSources(wanted);
  const packages = [...PACKAGES.filter((name) => !drop.includes(name)), ...add];
  return cached("rootfs", { suite, PACKAGES: packages }, async (folder) => {
    progress(`Building a ${suite} node with mmdebstrap (once, about a minute)`);
    const flags = ["--variant=minbase", `--include=${packages.join(",")}`, ...(FLAGS_OF[suite] ?? [])];
    await run("mmdebstrap", [...flags, ...(await mirrorFlags()), suite, folder, ...sources], { timeout: 0 });
  });
}
