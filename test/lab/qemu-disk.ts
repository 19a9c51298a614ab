/** The disk of a QEMU machine. What can be done from outside is, since emulation takes ten times as long. */
import { copyFileSync, readdirSync, readFileSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { HUB_ADDRESS } from "./network.ts";
import { installHostTools } from "./prerequisites.ts";
import { writeInto } from "./provision.ts";
import { nodeRootfs } from "./rootfs.ts";
import { attempt, run } from "./shell.ts";

/** What a machine needs beyond a node's packages. Without initramfs-tools, /run would not be noexec. */
const MACHINE_PACKAGES = [
  ...["linux-image-cloud-amd64", "initramfs-tools", "zstd", "udev"],
  ...["apparmor", "openssh-server", "e2fsprogs"],
];

/** The lab's parts for a machine with this release of Debian. Other work on this machine must not starve it. */
export async function machineParts(progress, suite) {
  await installHostTools(progress, { "qemu-system-x86_64": "qemu-system-x86", ssh: "openssh-client" });
  return { rootfs: await nodeRootfs(progress, { suite, add: MACHINE_PACKAGES }), cpuShare: 12 };
}

const UNITS = "/etc/systemd/system";
const HARDWARE_UNITS = /^systemd-(udev|sysctl|modules-load)/;

/** It is up before anything that a test judges, and systemd stops neither it nor the network. */
const accessUnit = (address) => `[Unit]
Description=The lab's way in
DefaultDependencies=no
Before=sysinit.target

[Service]
RuntimeDirectory=sshd
ExecStartPre=sh -ec 'ip link set eth0 up; ip address add ${address}/24 dev eth0; ip route add default via ${HUB_ADDRESS}'
ExecStart=/usr/sbin/sshd -D -f /etc/ssh/lab.conf
`;

const SSHD_CONFIG = `HostKey /etc/ssh/ssh_host_ed25519_key
AuthorizedKeysFile /etc/ssh/lab.pub
PasswordAuthentication no
MaxSessions 100
LogLevel ERROR
`;

/** Gives a provisioned node back what a node in namespaces must do without, and lets the owner of `publicKey` in. */
export async function fitForMachine(root, { address, publicKey }) {
  const units = join(root, UNITS);
  for (const unit of readdirSync(units).filter((name) => HARDWARE_UNITS.test(name))) rmSync(join(units, unit));
  // Debian's own takes over, with its OOM score.
  rmSync(join(units, "containerd.service"));
  const config = readFileSync(join(root, "etc/containerd/config.toml"), "utf8");
  writeInto(
    root,
    "/etc/containerd/config.toml",
    config.replace(/^ *(restrict_oom_score_adj|disable_apparmor) .*/gm, ""),
  );
  writeInto(root, "/etc/sysctl.d/kubernetes.conf", "net.ipv4.ip_forward = 1\n");
  // The runtime loads the one profile that matters. Debian's hundred others take long to compile.
  const profiles = readdirSync(join(root, "etc/apparmor.d"), { withFileTypes: true });
  for (const { name } of profiles.filter((entry) => entry.isFile())) rmSync(join(root, "etc/apparmor.d", name));

  for (const name of ["ssh", "tpm2", "factory-reset"])
    writeInto(root, `/etc/systemd/system-generators/systemd-${name}-generator`, "");
  // Spares the first boot the work that follows an upgrade.
  await run("chroot", [root, "/usr/lib/systemd/systemd-update-done"]);

  await run("chroot", [root, "usermod", "--shell=/bin/sh", "root"]);
  rmSync(join(units, "multi-user.target.wants/ssh.service"));
  writeInto(root, "/etc/ssh/lab.conf", SSHD_CONFIG);
  writeInto(root, "/etc/ssh/lab.pub", publicKey);
  writeInto(root, `${UNITS}/lab-access.service`, accessUnit(address));
  symlinkSync(`${UNITS}/lab-access.service`, join(units, "sysinit.target.wants/lab-access.service"));
}

export const bootFiles = (rootfs) => ({
  kernel: join(rootfs, readlinkSync(join(rootfs, "vmlinuz"))),
  initrd: join(rootfs, readlinkSync(join(rootfs, "initrd.img"))),
});

export function makeDisk(disk, fromFolder) {
  return run("mkfs.ext4", ["-q", "-E", "assume_storage_prezeroed=1", "-d", fromFolder, disk, "4G"]);
}

/** The mounted disk's own containerd does it, on the real processor and with no network. */
export async function importImages(root, archives) {
  archives.forEach((archive, index) => copyFileSync(archive, join(root, `opt/import-${index}.tar`)));
  const script = `
    mount -t tmpfs run /run
    printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n' >/run/import.toml
    containerd --config /run/import.toml --log-level error &
    until [ -S /run/containerd/containerd.sock ]; do kill -0 $!; sleep 0.1; done
    for archive in /opt/import-*.tar; do ctr --namespace k8s.io images import $archive; rm $archive; done
    kill $!; wait`;
  await run("unshare", ["--net", "--mount", "--pid", "--fork", `--root=${root}`, "--mount-proc", "sh", "-ec", script]);
}

/** What is wrong with the disk of a machine that is off. Ask before it is mounted, which replays its journal. */
export async function faultsOfDisk(disk) {
  const superblock = await run("dumpe2fs", ["-h", disk]);
  if (superblock.includes("needs_recovery")) return ["it was still mounted for writing"];
  const { status, stdout } = await attempt("e2fsck", ["-f", "-n", disk]);
  return status === 0 ? [] : [stdout];
}
