import { existsSync } from "node:fs";
import { missingBinaries } from "./binaries.ts";
import { missingCgroupSupport } from "./cgroups.ts";
import { attempt, findProgram, run } from "./shell.ts";

const PACKAGE_OF = {
  mmdebstrap: "mmdebstrap",
  ip: "iproute2",
  openssl: "openssl",
  losetup: "mount",
  "mkfs.ext4": "e2fsprogs",
  unshare: "util-linux",
  nsenter: "util-linux",
  setpriv: "util-linux",
};

/** What this machine lacks and the lab cannot install by itself. Empty when the lab can run. */
export async function missingPrerequisites() {
  if (process.platform !== "linux") return [`Linux (this is ${process.platform}); a Debian virtual machine will do`];
  const missing = [...missingBinaries()];
  if (!findProgram("apt-get")) missing.push("apt-get and dpkg, to build the nodes: use a Debian or Ubuntu host");
  if (process.getuid() !== 0) return ['root, for namespaces and mounts: sudo env "PATH=$PATH" npm ...', ...missing];

  const namespaces = await attempt("unshare", ["--net", "--pid", "--fork", "--mount", "--mount-proc", "true"]);
  if (namespaces.status !== 0) {
    missing.push(
      `the right to create namespaces, which a container has only if privileged (${namespaces.stderr.trim()})`,
    );
  }
  if (!existsSync("/dev/loop-control")) missing.push("loop devices, for the lab's disks: modprobe loop");
  return [...missing, ...missingCgroupSupport()];
}

export function describeMissing(missing) {
  return ["The lab cannot run here. It needs:", ...missing.map((item) => `  - ${item}`)].join("\n");
}

/** `packageOf` maps each program to its Debian package. */
export async function installHostTools(progress, packageOf = PACKAGE_OF) {
  const absent = Object.entries(packageOf).filter(([program]) => !findProgram(program));
  const packages = [...new Set(absent.map(([, name]) => name))];
  if (packages.length === 0) return;
  progress(`Installing ${packages.join(", ")} with apt-get`);
  // One unreachable third-party source fails the update, yet the distribution's own lists still arrive.
  await attempt("apt-get", ["update"]);
  await run("apt-get", ["install", "-y", "--no-install-recommends", ...packages], {
    env: { ...process.env, DEBIAN_FRONTEND: "noninteractive" },
  });
}
