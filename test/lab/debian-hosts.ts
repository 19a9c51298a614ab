/** The file systems of nodes with an older or a newer Debian than the lab's usual one. */
import { copyFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { cached } from "./cache.ts";
import { nodeRootfs } from "./rootfs.ts";
import { run } from "./shell.ts";

const RUNTIME = ["/usr/bin/containerd", "/usr/bin/containerd-shim-runc-v2", "/usr/bin/ctr", "/usr/sbin/runc"];
/** Other names for the loader and the C library. They are as long, so a program can be changed in place. */
const RENAMED = { "/ld-linux": "/ld-deb12", "libc.so.6": "c-12.so.6" };
const renamed = (text) => Object.entries(RENAMED).reduce((text, [from, to]) => text.replace(from, to), text);

/**
 * Debian 11's containerd is too old for the kubelet, so this has Debian 12's. Only that gets Debian 12's glibc: the
 * agent has to make do with the older one. (patchelf would break these Go programs.)
 */
export async function debian11Rootfs(progress) {
  const older = await nodeRootfs(progress, { suite: "bullseye" });
  const newer = await nodeRootfs(progress, { suite: "bookworm" });
  return cached("rootfs", { older, newer, RUNTIME, RENAMED }, async (folder) => {
    await run("cp", ["--archive", "--link", older, folder]);
    const [libc, loader] = (await run("chroot", [newer, "ldd", "/bin/true"])).match(/\/\S+/g);
    const copies = { [libc]: join("/usr/lib", renamed(basename(libc))), [loader]: renamed(loader) };
    for (const [link, copy] of Object.entries(copies)) {
      copyFileSync(join(newer, (await run("chroot", [newer, "realpath", link])).trim()), join(folder, copy));
    }
    for (const program of RUNTIME) {
      // It is a hard link, and a write to it would change the original too.
      rmSync(join(folder, program));
      const bytes = renamed(readFileSync(join(newer, program), "latin1"));
      writeFileSync(join(folder, program), bytes, { encoding: "latin1", mode: 0o755 });
    }
  });
}

export const debian13Rootfs = (progress) =>
  nodeRootfs(progress, { suite: "trixie", add: ["dbus-broker"], drop: ["dbus"] });

/** `jq` is for runc-without-limits.sh. */
export const debianTestingRootfs = (progress) => nodeRootfs(progress, { suite: "testing", add: ["jq"] });
