import { readFileSync } from "node:fs";
import { cached } from "./cache.ts";
import { run } from "./shell.ts";

const PACKAGES = [
  ...["systemd", "systemd-sysv", "dbus", "procps"],
  ...["containerd", "runc", "containernetworking-plugins", "iptables", "iproute2", "busybox-static"],
  ...["nut-server", "nut-client"],
];

/** The release that KSA_LAB_SUITE names, else the host's own, from the sources that the host's apt is set up with. */
async function aptSources() {
  const hostSuite = /^VERSION_CODENAME="?(\w+)/m.exec(readFileSync("/etc/os-release", "utf8"))?.[1];
  const suite = process.env.KSA_LAB_SUITE || hostSuite;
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

/** The file system that every node starts as a copy of. */
export async function baseRootfs(progress) {
  const { suite, sources } = await aptSources();
  return cached("rootfs", { suite, PACKAGES }, async (folder) => {
    progress(`Building a ${suite} node with mmdebstrap (once, about a minute)`);
    await run("mmdebstrap", ["--variant=minbase", `--include=${PACKAGES.join(",")}`, suite, folder, ...sources], {
      timeout: 0,
    });
  });
}
